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

from acl.cl._tensor import ClTensor
from acl.core._descriptor import TensorDescriptor
from acl.core._dtypes import DataType
from acl.fusion import _purity
from acl.fusion._workload import TensorInfo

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

Fetch = Callable[[Any], Any]
Test = Callable[[Any], bool]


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
    """`tensors` has the place of each tensor among the values that `read` gives."""

    def __init__(self, roots: Sequence[object]) -> None:
        walk = _Walk(roots)
        self._steps, self._objects, self._twins = walk.steps, walk.objects, walk.twins
        self.tensors, self.traced, self.opaque = walk.tensors, walk.traced, walk.opaque

    def read(self, roots: Sequence[object]) -> list[Any] | None:
        """The values as they are now, or None if they would lead to another trace."""
        values = [roots]
        for source, fetch, test in self._steps:
            if not test(value := fetch(values[source])):
                return None
            values.append(value)
        for first, second in self._twins:
            if values[first] is not values[second]:
                return None
        if len(self._objects) > 1 and len({id(values[each]) for each in self._objects}) < len(self._objects):
            return None
        return values


class _Walk:
    def __init__(self, roots: Sequence[object]) -> None:
        self.steps: list[tuple[int, Fetch, Test]] = []
        self.objects: list[int] = []  # those that `is` can tell apart
        self.twins: list[tuple[int, int]] = []  # two ways to one object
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
            self._add(0, operator.itemgetter(place), type(root).__name__ if place else "")
        while self._due and self._count <= MOST_VALUES:
            while self._due and self._count <= MOST_VALUES:
                self._enter(self._due.popleft())
            for place in list(self._holders):
                self._add_attributes(place)
        if self._count > MOST_VALUES:
            self.opaque = f"more than {MOST_VALUES:,} values"
        for place, done in self._holders.items():
            if absent := frozenset(self._names - done):  # one that appears later could hide another
                self.steps.append((place, _namespace, functools.partial(_lacks, absent)))
        if self._names & _purity.IMPURE_IN_NUMPY and any(each is np for each in self._values):
            self.opaque = self.opaque or f"numpy.{min(self._names & _purity.IMPURE_IN_NUMPY)}"

    def _add(self, source: int, fetch: Fetch, label: str, callable_class: bool = True) -> None:
        """A step. `callable_class` is false for a class that is met only as the type of something."""
        value, place = fetch(self._values[source]), len(self._values)
        self._values.append(value)
        self._labels.append(label)
        self._count += 1
        if isinstance(value, type) and callable_class:
            self._constructed.add(id(value))
        if value is _MISSING or is_atom(value):
            self.steps.append((source, fetch, functools.partial(_same_atom, value)))
        elif (first := self._seen.setdefault(id(value), place)) != place:
            self.steps.append((source, fetch, _anything))
            self.twins.append((first, place))
        else:
            self.steps.append((source, fetch, self._test(place, value)))

    def _test(self, place: int, value: Any) -> Test:
        """What must stay as it is of the value itself. Its parts come later, in `_enter`."""
        kind = type(value)
        if kind is ClTensor:
            if not value.closed:
                self.tensors[id(value._body)] = place
            return functools.partial(_same_layout, _layout(value))
        if kind is np.ndarray and not value.dtype.hasobject and value.nbytes <= MOST_ARRAY_BYTES:
            return functools.partial(_same_array, _contents(value))
        if kind is TensorInfo:
            self.traced.append((self._labels[place], value))
        elif (followed := _is_followed(value)) is not None:
            if not followed:
                return _is(value)
            if kind in _SEQUENCES and len(value) <= MOST_VALUES and all(map(is_atom, value)):
                self._count += len(value)
                return functools.partial(_same_atoms, kind, tuple(value))
            self._due.append(place)
            if kind is FunctionType:
                self.objects.append(place)
                return functools.partial(_same_code, value.__code__)
            if isinstance(value, type | ModuleType | Enum):
                return _is(value)
            if kind not in _PARTS and kind not in (dict, *_SEQUENCES):
                self.objects.append(place)
            size = len(value) if kind in _SEQUENCES else None
            return functools.partial(_same_kind, weakref.ref(kind), size)
        self.opaque = self.opaque or f"{self._labels[place]}, a {kind.__name__}"
        return _anything

    def _enter(self, place: int) -> None:
        value, label = self._values[place], self._labels[place]
        kind = type(value)
        if kind in _PARTS:
            for name in _PARTS[kind]:
                self._add(place, operator.attrgetter(name), label)
        elif kind in _SEQUENCES:
            for at in range(min(len(value), MOST_VALUES + 1)):
                self._add(place, operator.itemgetter(at), f"{label}[{at}]")
        elif isinstance(value, type):
            self._holders[place] = set()
            for at, base in enumerate(value.__bases__):
                if _is_followed(base):
                    self._add(place, functools.partial(_base, at), label, id(value) in self._constructed)
        else:
            if kind is FunctionType:
                self._enter_function(place, value)
            elif isinstance(value, Wrapper):
                self._add(place, operator.attrgetter("_function"), label)
            elif kind not in _OPEN_TYPES and kind is not ModuleType:
                self._add(place, type, label, callable_class=False)
            if isinstance(value, dict):
                self._add(place, _keys, label)
                self._add(place, _items, label)
            elif container := next((each for each in (*_SEQUENCES, *_SETS) if isinstance(value, each)), None):
                self._add(place, functools.partial(_elements, container), label)
            if kind not in _OPEN_TYPES or kind is SimpleNamespace:
                self._holders[place] = set()

    def _enter_function(self, place: int, function: FunctionType) -> None:
        code = function.__code__
        names = _purity.names_in(code)
        self._names |= names.attributes | names.globals & (_purity.REFLECTIVE | {"type"})
        for name in sorted(names.globals):
            self._add(place, functools.partial(_global, name), name)
            if self._values[-1] is _MISSING and not _purity.is_pure(builtins.__name__, name):
                self.opaque = self.opaque or f"{name}()"
        for at, name in enumerate(code.co_freevars):
            self._add(place, functools.partial(_cell, at), name, callable_class=name != "__class__")
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._add(place, operator.attrgetter(name), "a default")
        for name in sorted(names.imports):
            if not _purity.is_pure_package(name):
                self.opaque = self.opaque or f"an import of {name}"
            self._add(place, functools.partial(_module, name.partition(".")[0]), name)

    def _add_attributes(self, place: int) -> None:
        holder, done = self._values[place], self._holders[place]
        present = _namespace(holder)
        wanted = self._names & present.keys()
        if not self._names.isdisjoint(_purity.REFLECTIVE):
            wanted |= {name for name in present if isinstance(name, str) and not name.startswith("__")}
            if "" not in done:
                done.add("")
                self._add(place, _attribute_names, "")
        if isinstance(holder, type):  # Python calls its special methods with no name in the code
            special = {name for name, each in present.items() if name[:2] == "__" and callable(each)}
            made = id(holder) in self._constructed or not self._names.isdisjoint(("type", "__class__"))
            wanted |= special - _NEVER_CALLED - (frozenset() if made else _CONSTRUCTORS)
        for name in sorted(wanted - done):
            done.add(name)
            self._add(place, functools.partial(_attribute, name), f"{self._labels[place]}.{name}".lstrip("."))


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


def _attribute(name: str, holder: Any) -> Any:
    return _namespace(holder).get(name, _MISSING)


def _attribute_names(holder: Any) -> list[Any]:
    return [name for name in _namespace(holder) if name != "__slotnames__"]


def _global(name: str, function: FunctionType) -> Any:
    return function.__globals__.get(name, _MISSING)


def _cell(at: int, function: FunctionType) -> Any:
    try:
        return function.__closure__[at].cell_contents  # type: ignore[index]
    except ValueError:  # the variable has no value yet
        return _MISSING


def _module(name: str, _: object) -> Any:
    return sys.modules.get(name, _MISSING)


def _base(at: int, kind: type) -> type:
    return kind.__bases__[at]


def _keys(mapping: dict[Any, Any]) -> list[Any]:
    return list((OrderedDict if isinstance(mapping, OrderedDict) else dict).keys(mapping))


def _items(mapping: dict[Any, Any]) -> list[Any]:
    return list((OrderedDict if isinstance(mapping, OrderedDict) else dict).values(mapping))


def _elements(base: Any, container: Any) -> list[Any]:
    return list(base.__iter__(container))


def _anything(value: Any) -> bool:
    return True


def _is(expected: Any) -> Test:
    try:
        reference = weakref.ref(expected)
    except TypeError:
        return functools.partial(operator.is_, expected)
    return lambda value: value is reference() is not None


def _lacks(names: frozenset[str], namespace: Any) -> bool:
    return bool(namespace.keys().isdisjoint(names))


def _same_atom(expected: Any, value: Any) -> bool:
    return value is expected or (type(value) is type(expected) and atom_key(value) == atom_key(expected))


def _same_atoms(kind: Any, expected: tuple[Any, ...], value: Any) -> bool:
    return type(value) is kind and len(value) == len(expected) and all(map(_same_atom, expected, value))


def _same_kind(kind: Callable[[], Any], size: int | None, value: Any) -> bool:
    return type(value) is kind() and (size is None or len(value) == size)


def _same_code(code: object, value: Any) -> bool:
    return type(value) is FunctionType and value.__code__ is code


def _layout(tensor: ClTensor) -> object:
    if (body := tensor._body) is None:
        return None
    return body.descriptor._key, body.place is not None and body.storage.is_constant


def _same_layout(expected: object, value: Any) -> bool:
    return type(value) is ClTensor and _layout(value) == expected


def _contents(array: Any) -> object:
    return array.shape, array.dtype, array.tobytes()


def _same_array(expected: object, value: Any) -> bool:
    return type(value) is np.ndarray and value.nbytes <= MOST_ARRAY_BYTES and _contents(value) == expected
