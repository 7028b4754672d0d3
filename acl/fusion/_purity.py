"""What Python code can read: the names in its bytecode, and which library code depends on nothing else."""

import builtins
import dis
import sys
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

# Their functions depend only on their arguments, apart from NumPy's in IMPURE_IN_NUMPY.
_PURE_PACKAGES = frozenset(
    {"abc", "acl", "bisect", "builtins", "cmath", "collections", "copy", "dataclasses", "enum", "fractions"}
    | {
        "functools",
        "heapq",
        "itertools",
        "math",
        "ml_dtypes",
        "numbers",
        "numpy",
        "operator",
        "types",
        "typing",
    }
)
IMPURE_IN_NUMPY = frozenset(
    {"fromfile", "genfromtxt", "load", "loadtxt", "memmap", "random", "save", "savetxt", "savez", "tofile"}
)
_IMPURE_BUILTINS = frozenset(
    {"__import__", "breakpoint", "eval", "exec", "globals", "id", "input", "open", "print"}
)
# With one of these, code can reach an attribute that it does not name.
REFLECTIVE = frozenset(
    {"__dict__", "__getattribute__", "asdict", "astuple", "attrgetter", "delattr", "dir"}
    | {"getattr", "hasattr", "methodcaller", "setattr", "vars"}
)


class Names(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    imports: frozenset[str]


@lru_cache(4096)
def names_in(code: CodeType) -> Names:
    """Those that the code, or a function inside it, reads or writes."""
    variables, attributes, imports = found = set[str](), set[str](), set[str]()
    for each in dis.get_instructions(code):
        if each.opcode in dis.hasname:
            if each.opname == "IMPORT_NAME":
                imports.add(each.argval)
            else:
                (variables if each.opname.endswith(("_GLOBAL", "_NAME")) else attributes).add(each.argval)
        elif each.opname == "MATCH_CLASS":  # it names attributes only as constants
            attributes.add("__dict__")
    for inner in (names_in(each) for each in code.co_consts if isinstance(each, CodeType)):
        for names, more in zip(found, inner, strict=True):
            names.update(more)
    return Names(*map(frozenset, found))


def is_pure_package(module: object) -> bool:
    """`module` is a module's name."""
    if not isinstance(module, str) or module.startswith("numpy.random"):
        return False
    return module.partition(".")[0].lstrip("_") in _PURE_PACKAGES


def is_pure(module: object, name: object) -> bool:
    """Whether the library function or class of that name gives the same result whenever it is called."""
    impure = _IMPURE_BUILTINS if module == builtins.__name__ else IMPURE_IN_NUMPY
    return is_pure_package(module) and name not in impure


def is_standard(module: object) -> bool:
    """Whether it is in the standard library, whose state is not worth following."""
    return isinstance(module, str) and module.partition(".")[0] in sys.stdlib_module_names
