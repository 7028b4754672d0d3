"""Everything that programs may rely on, a line for each thing.

After adding to it, run: python -m tests.interface.surface > tests/interface/pinned.txt
"""

import dataclasses
import enum
import importlib
import inspect
import re

import typer

from acl.cli import _app
from bindings.builder._headers import Headers
from bindings.builder._library import INCLUDE, SHIM

MODULES = [
    *("acl", "acl.cli", "acl.configs", "acl.export", "acl.fusion", "acl.llm", "acl.onnx"),
    *("acl.onnx.backend", "acl.onnx.provider", "acl.ops", "acl.tuning", "acl.writer", "mlgo", "mlgo.fit"),
]
PRIVATE_C_TYPES = {"AclEntries", "_cl_mem"}
# Users are handed these and never make them, so their constructors may change.
HANDED_OUT = {
    *("Allocator", "ClContext", "ClQueue", "ClTensor", "CompiledFunction", "CpuContext", "Device"),
    *("FusedFunction", "IContext", "IOperator", "IQueue", "ITensor", "ModelOperator", "Operation"),
    *("ClEvent", "PreparedModel", "Summary", "TensorArgument", "TensorInfo", "TensorPack", "Tile"),
}
SPECIAL = re.compile("__(init|call|enter|exit|len|iter|getitem|contains|matmul|array|dlpack.*|add|mul)__")
PUBLIC = {name for module in MODULES for name in importlib.import_module(module).__all__}


def signature(function):
    """Without annotations, which callers do not depend on, and with only plain defaults spelled out."""

    def bare(parameter):
        default = parameter.default
        if isinstance(default, enum.Enum):
            default = default.name
        elif default is not parameter.empty and not isinstance(default, str | float | int | tuple | None):
            default = ...
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = [
        bare(each) for each in inspect.signature(function).parameters.values() if each.name != "self"
    ]
    return str(inspect.Signature(parameters))


def is_ours(kind):
    return kind.__module__.split(".")[0] in ("acl", "mlgo")


def members(name, kind):
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{key} = {each.value!r}" for key, each in kind.__members__.items())
        return
    bases = [
        each.__name__ for each in kind.__mro__[1:] if each.__name__ in PUBLIC or issubclass(each, Exception)
    ]
    yield from (f"{name} is a {base}" for base in bases)
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{each.name}" for each in dataclasses.fields(kind) if each.name[0] != "_")
    for key in {key for base in kind.__mro__ if is_ours(base) for key in vars(base)}:
        value = getattr(kind, key)
        is_method = inspect.isfunction(value) or inspect.ismethod(value)
        if key[0] != "_":
            yield f"{name}.{key}{signature(value) if is_method else ''}"
        elif SPECIAL.fullmatch(key) and is_method and not (key == "__init__" and kind.__name__ in HANDED_OUT):
            yield f"{name}.{key}{signature(value) if key in ('__init__', '__call__') else ''}"


def python():
    for module in map(importlib.import_module, MODULES):
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            if inspect.isclass(value):
                yield from (name, *members(name, value))
            else:
                yield name + (
                    signature(value) if callable(value) and not hasattr(value, "__origin__") else ""
                )


def commands(command, words):
    yield words
    for each in command.params:
        if each.param_type_name == "option":
            yield from (f"{words} {flag}" for flag in each.opts + each.secondary_opts)
        else:
            yield f"{words} <{each.name}>"
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{words} {name}")


def c():
    from acl._bindings._ffi import ffi

    yield from (f"{each.result} {each.name}({each.parameters})" for each in Headers(INCLUDE, SHIM).functions)
    for name in {name for names in ffi.list_types()[:2] for name in names} - PRIVATE_C_TYPES:
        try:
            kind = ffi.typeof(name)
        except ffi.error:
            continue
        if kind.kind == "enum":
            yield from (f"{name}: {key} = {value}" for key, value in kind.relements.items())
        elif kind.kind == "struct":
            yield from (f"{name}.{key}: {at.type.cname} at {at.offset}" for key, at in kind.fields or ())


def surface():
    parts = {"python": python(), "command": commands(typer.main.get_command(_app), "acl"), "c": c()}
    return [f"{part}: {line}" for part, lines in parts.items() for line in sorted(set(lines))]


if __name__ == "__main__":
    print("\n".join(surface()))
