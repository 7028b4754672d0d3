"""All that a function can read beside its tensor arguments, as a list of tests that is quick to run again.

The walk starts at the function and at the objects among its arguments. It follows globals, closures,
defaults, containers, and the attributes whose names appear in any code that it has met. Each step fetches a
value from an earlier one and tests it: a number by value, a tensor by layout, an object by type. So a trace
serves any surroundings that look alike, and holds on to none of them.

Where the walk meets something whose state it cannot see, such as a clock or a generator, the surroundings are
`opaque`, and the function has to be called every time.
"""

import builtins
import functools
import math
import operator
import sys
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from enum import Enum
from fractions import Fraction
from types import (
    BuiltinFunctionType,
    EllipsisType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from acl.core import DataType, TensorDescriptor
from acl.fusion import _purity
from acl.fusion._guard import Code, Guard
from acl.fusion._workload import TensorInfo
from acl.runtime import ClTensor, QuantizedTensor

MOST_VALUES, MOST_ARRAY_BYTES = 20_000, 1 << 16  # past these, calling the function costs less than testing

_ATOMS = {NoneType, EllipsisType, bool, int, float, complex, str, bytes, range, Fraction}
_ATOMS |= {DataType, TensorDescriptor}
_SEQUENCES, _SETS = (tuple, list, deque), (set, frozenset)
_OPEN_TYPES = {object, dict, OrderedDict, defaultdict, SimpleNamespace, *_SEQUENCES, *_SETS}
_PARTS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    slice: ("start", "stop", "step"),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
}
_NATIVE = MethodDescriptorType, WrapperDescriptorType, BuiltinFunctionType
_CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})
_NEVER_CALLED = {"__del__", "__init_subclass__", "__repr__", "__replace__", "__getstate__", "__setstate__"}
_MISSING = object()


class Wrapper:
    """A callable of acl's that stands for the user's `_function`."""

    _function: Callable[..., Any]
    _is_ours = False  # the function is acl's own, and reads only its arguments


def is_atom(value: Any) -> bool:
    """Whether it is plain, unchanging data."""
    return type(value) in _ATOMS or isinstance(value, np.number | np.bool_ | np.dtype)


def atom_key(value: Any) -> object:
    """Equal for atoms that no code can tell apart: 1 is not 1.0, 0.0 is not -0.0, and NaN is NaN."""
    if isinstance(value, float | np.floating):
        return (type(value), "nan") if value != value else (type(value), value, math.copysign(1, value))
    return type(value), value


class Surroundings:
    """`read` takes roots, and gives the tensors found from them, or None if they would lead to another trace.

    `tensors` has the position of each in that list, by the id of its body.
    """

    def __init__(self, roots: Sequence[object]) -> None:
        walk = _Walk(roots)
        self.read = walk.guard.function(list(walk.tensors.values()))
        self.tensors = {body: position for position, body in enumerate(walk.tensors)}
        self.traced, self.opaque = walk.traced, walk.opaque


class _Walk:
    def __init__(self, roots: Sequence[object]) -> None:
        self.guard = Guard()
        self.objects: list[int] = []  # those that `is` can tell apart
        self.tensors: dict[int, int] = {}  # by the id of each one's body
        self.traced: list[tuple[str, TensorInfo]] = []  # each with a name for its place
        self.opaque = ""  # names what the walk could not follow
        self._values: list[Any] = [roots]
        self._labels = [""]
        self._seen: dict[int, int] = {}
        self._due: deque[int] = deque()
        self._names: set[str] = set()
        self._holders: dict[int, set[str]] = {}  # objects with attributes, and the names that are done
        self._constructed: set[int] = set()
        self._count = 0

        for place, root in enumerate(roots):
            self._add(0, _item(place), type(root).__name__ if place else "")
        while self._due and self._count <= MOST_VALUES:
            while self._due and self._count <= MOST_VALUES:
                self._enter(self._due.popleft())
            for place in list(self._holders):
                self._add_attributes(place)
        if self._count > MOST_VALUES:
            self.opaque = f"more than {MOST_VALUES:,} values"
        for place, done in self._holders.items():
            if absent := frozenset(self._names - done):  # one that appears later could hide another
                self.guard.require(place, _lacks(self._values[place], absent))
        self.guard.require_distinct(self.objects)
        if self._names & _purity.IMPURE_IN_NUMPY and any(each is np for each in self._values):
            self.opaque = self.opaque or f"numpy.{min(self._names & _purity.IMPURE_IN_NUMPY)}"

    def _add(self, source: int, fetch: Code, label: str, callable_class: bool = True) -> None:
        """A step. `callable_class` is false for a class that is met only as the type of something."""
        value, place = fetch(self._values[source]), len(self._values)
        self._values.append(value)
        self._labels.append(label)
        self._count += 1
        self.guard.fetch(source, fetch)
        if isinstance(value, type) and callable_class:
            self._constructed.add(id(value))
        if value is _MISSING or is_atom(value):
            self.guard.require(place, Code("{x} is {0} or {1}({0}, {x})", value, _same_atom))
        elif (first := self._seen.setdefault(id(value), place)) != place:
            self.guard.require_same(first, place)
        elif (test := self._test(place, value)) is not None:
            self.guard.require(place, test)

    def _test(self, place: int, value: Any) -> Code | None:
        """What must stay as it is of the value itself. Its parts come later, in `_enter`."""
        kind = type(value)
        if kind in (ClTensor, QuantizedTensor):
            if not value.closed:
                self.tensors[id(value._body)] = place
            return Code("type({x}) is {0} and {1}({x}) == {2}", kind, _layout, _layout(value))
        if kind is np.ndarray and not value.dtype.hasobject and value.nbytes <= MOST_ARRAY_BYTES:
            return _call(_same_array, _contents(value))
        if kind is TensorInfo:
            self.traced.append((self._labels[place], value))
        elif (followed := _is_followed(value)) is not None:
            if not followed:
                return _is(value)
            if kind in _SEQUENCES and len(value) <= MOST_VALUES and all(map(is_atom, value)):
                self._count += len(value)
                return _same_sequence(value)
            self._due.append(place)
            if kind is FunctionType:
                self.objects.append(place)
                return Code("type({x}) is {0} and {x}.__code__ is {1}", FunctionType, value.__code__)
            if isinstance(value, type | ModuleType | Enum):
                return _is(value)
            if kind not in _PARTS and kind not in (dict, *_SEQUENCES):
                self.objects.append(place)
            if kind in _SEQUENCES:
                return Code("type({x}) is {0} and len({x}) == {1}", kind, len(value))
            return Code("type({x}) is {0}()", weakref.ref(kind))
        self.opaque = self.opaque or f"{self._labels[place]}, a {kind.__name__}"
        return None

    def _enter(self, place: int) -> None:
        value, label = self._values[place], self._labels[place]
        kind = type(value)
        if kind in _PARTS:
            for name in _PARTS[kind]:
                self._add(place, Code(f"{{x}}.{name}"), label)
        elif kind in _SEQUENCES:
            for at in range(min(len(value), MOST_VALUES + 1)):
                self._add(place, _item(at), f"{label}[{at}]")
        elif isinstance(value, type):
            self._holders[place] = set()
            for at, base in enumerate(value.__bases__):
                if _is_followed(base):
                    self._add(place, Code("{x}.__bases__[{0}]", at), label, id(value) in self._constructed)
        else:
            if kind is FunctionType:
                self._enter_function(place, value)
            elif isinstance(value, Wrapper):
                self._add(place, Code("{x}._function"), label)
            elif kind not in _OPEN_TYPES and kind is not ModuleType:
                self._add(place, Code("type({x})"), label, callable_class=False)
            if isinstance(value, dict):
                base = OrderedDict if isinstance(value, OrderedDict) else dict
                self._add(place, Code("[*{0}({x})]", base.keys), label)
                self._add(place, Code("[*{0}({x})]", base.values), label)
            elif container := next((each for each in (*_SEQUENCES, *_SETS) if isinstance(value, each)), None):
                self._add(place, Code("[*{0}({x})]", container.__iter__), label)
            if kind not in _OPEN_TYPES or kind is SimpleNamespace:
                self._holders[place] = set()

    def _enter_function(self, place: int, function: FunctionType) -> None:
        code = function.__code__
        names = _purity.names_in(code)
        self._names |= names.attributes | names.globals & (_purity.REFLECTIVE | {"type"})
        for name in sorted(names.globals):
            self._add(place, Code("{x}.__globals__.get({0}, {1})", name, _MISSING), name)
            if self._values[-1] is _MISSING and not _purity.is_pure(builtins.__name__, name):
                self.opaque = self.opaque or f"{name}()"
        for at, name in enumerate(code.co_freevars):
            self._add(place, _call(_cell, at), name, callable_class=name != "__class__")
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._add(place, Code(f"{{x}}.{name}"), "a default")
        for name in sorted(names.imports):
            if not _purity.is_pure_package(name):
                self.opaque = self.opaque or f"an import of {name}"
            self._add(place, Code("{0}.get({1}, {2})", sys.modules, name.partition(".")[0], _MISSING), name)

    def _add_attributes(self, place: int) -> None:
        holder, done = self._values[place], self._holders[place]
        present = _namespace(holder)
        wanted = self._names & present.keys()
        if not self._names.isdisjoint(_purity.REFLECTIVE):
            wanted |= {name for name in present if isinstance(name, str) and not name.startswith("__")}
            if "" not in done:
                done.add("")
                self._add(place, _call(_attribute_names), "")
        if isinstance(holder, type):  # Python calls its special methods with no name in the code
            special = {name for name, each in present.items() if name[:2] == "__" and callable(each)}
            made = id(holder) in self._constructed or not self._names.isdisjoint(("type", "__class__"))
            wanted |= special - _NEVER_CALLED - (frozenset() if made else _CONSTRUCTORS)
        for name in sorted(wanted - done):
            done.add(name)
            self._add(place, _attribute(holder, name), f"{self._labels[place]}.{name}".lstrip("."))


def _is_followed(value: Any) -> bool | None:
    """True if its parts matter, False if it is enough that it stays the same object, None if it is opaque."""
    kind = type(value)
    if kind in _PARTS or kind in _OPEN_TYPES:
        return True
    if isinstance(value, Wrapper):
        return not value._is_ours
    if kind is ModuleType:
        name = value.__name__
        return False if _purity.is_pure_package(name) else None if _purity.is_standard(name) else True
    if kind is BuiltinFunctionType and not isinstance(value.__self__, ModuleType | type | None):
        return None  # a method of some object in C
    if kind is FunctionType:  # its own __module__ may be that of a function which it wraps
        module = value.__globals__.get("__name__")
        if _purity.is_pure_package(module):
            return bool(value.__closure__) if _purity.is_pure(module, value.__name__) else None
        return None if _purity.is_standard(module) else True
    if isinstance(value, type | BuiltinFunctionType):
        if _purity.is_pure(value.__module__, value.__name__):
            return False
        return True if isinstance(value, type) and _is_python(value) else None
    if isinstance(value, Enum):
        return not _purity.is_pure_package(kind.__module__)
    if kind.__module__.partition(".")[0] == "acl" or kind.__name__ in _CONSTANT_KINDS:
        return False
    return True if _is_python(kind) else None


# Objects of libraries that do not change, though their types are written in C.
_CONSTANT_KINDS = {"ufunc", "_ArrayFunctionDispatcher", "IndexExpression", "_tuplegetter", "UnionType"}
_CONSTANT_KINDS |= {"member_descriptor", "getset_descriptor", "method_descriptor", "wrapper_descriptor"}


def _is_python(kind: type) -> bool:
    """Whether all the state of its objects is in their attributes and elements."""
    return all(
        each in _OPEN_TYPES
        or each.__module__ in ("abc", "collections.abc", "typing", "enum")
        or not (
            _purity.is_standard(each.__module__) or any(isinstance(x, _NATIVE) for x in vars(each).values())
        )
        for each in kind.__mro__
    ) or issubclass(kind, Enum | BaseException)


def _namespace(holder: Any) -> Any:
    """The attributes of an object itself, found without running any of the user's code."""
    if isinstance(holder, type):
        return vars(holder)
    found = getattr(holder, "__dict__", {}) if type(holder).__dictoffset__ else {}
    if hasattr(type(holder), "__slots__"):
        found = dict(found)
        for name, slot in (item for each in type(holder).__mro__ for item in vars(each).items()):
            if type(slot) is MemberDescriptorType:
                try:
                    found[name] = slot.__get__(holder)
                except AttributeError:
                    continue
    return found


def _call(function: Callable[..., Any], *arguments: object) -> Code:
    return Code("{0}({x})", functools.partial(function, *arguments))


def _item(at: int) -> Code:
    return Code("{x}[{0}]", at)


def _on_namespace(holder: Any, template: str, *constants: object) -> Code:
    """`template` follows the namespace of an object of the holder's type."""
    if type(holder).__dictoffset__ and not hasattr(type(holder), "__slots__"):
        return Code("{x}.__dict__" + template, *constants)
    return Code(f"{{{len(constants)}}}({{x}})" + template, *constants, _namespace)


def _attribute(holder: Any, name: str) -> Code:
    return _on_namespace(holder, ".get({0}, {1})", name, _MISSING)


def _lacks(holder: Any, names: frozenset[str]) -> Code:
    return _on_namespace(holder, ".keys().isdisjoint({0})", names)


def _attribute_names(holder: Any) -> list[Any]:
    return [name for name in _namespace(holder) if name != "__slotnames__"]


def _cell(at: int, function: FunctionType) -> Any:
    try:
        return function.__closure__[at].cell_contents  # type: ignore[index]
    except ValueError:  # the variable has no value yet
        return _MISSING


def _is(expected: Any) -> Code:
    try:
        return Code("{x} is {0}() is not None", weakref.ref(expected))
    except TypeError:
        return Code("{x} is {0}", expected)


def _same_atom(expected: Any, value: Any) -> bool:
    return value is expected or (type(value) is type(expected) and atom_key(value) == atom_key(expected))


def _same_sequence(atoms: Any) -> Code:
    test = "type({x}) is {0} and len({x}) == {1} and (all(map({2}, {4}, {x})) or all(map({3}, {4}, {x})))"
    return Code(test, type(atoms), len(atoms), operator.is_, _same_atom, tuple(atoms))


def _layout(tensor: ClTensor) -> object:
    if (body := tensor._body) is None:
        return None
    return body.descriptor._key, body.place is not None and body.storage.is_constant


def _contents(array: Any) -> object:
    return array.shape, array.dtype, array.tobytes()


def _same_array(expected: object, value: Any) -> bool:
    return type(value) is np.ndarray and value.nbytes <= MOST_ARRAY_BYTES and _contents(value) == expected
