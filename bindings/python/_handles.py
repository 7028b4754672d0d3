"""Handles: serial numbers that stand for objects, and are never used twice."""

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Protocol, TypeVar

from acl import ClEvent, ClQueue, InvalidArgumentError, IOperator, TensorPack
from acl.core import Child
from acl.runtime import Context

from ._ffi import Pointer, Texts, required
from ._tensor import Tensor

if TYPE_CHECKING:
    from acl.llm import Model
    from acl.onnx import Session
    from acl.onnx.provider import Provider

    from ._sketch import Sketch


class _Closes(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=_Closes)

# Above every address that a process can have, and aligned as a pointer would be.
_FIRST, _STEP = 0x00AC << 48, 16
_serials = itertools.count(_FIRST, _STEP)

_tables: list["Table[_Closes]"] = []


class Table(dict[int, T], Generic[T]):
    """The live objects of one kind. Looking up any other handle raises InvalidArgumentError."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind
        self._texts: dict[int, Texts] = {}
        _tables.append(self)  # type: ignore[arg-type]

    def __missing__(self, handle: int) -> NoReturn:
        if not handle:
            problem = "is null"
        elif other := next((table for table in _tables if handle in table), None):
            problem = f"is that of an {other.kind}"
        elif _FIRST <= handle < next(_serials) and handle % _STEP == 0:
            problem = "was destroyed"
        else:
            problem = f"{handle:#x} was not made by this library"
        raise InvalidArgumentError(f"the {self.kind} handle {problem}")

    def create(self, out: Pointer, make: Callable[[], T]) -> None:
        """Write to `out` the handle of a new object."""
        required(f"the place for the new {self.kind}", out)
        made, handle = make(), next(_serials)
        self[handle] = made
        out[0] = handle

    def destroy(self, handle: int) -> None:
        found = self.pop(handle, None)  # one step, so that one of two racing calls wins
        if found is None:
            self.__missing__(handle)
        self._texts.pop(handle, None)
        found.close()

    def texts(self, handle: int) -> Texts:
        """Strings that last until the handle is destroyed."""
        return self._texts.setdefault(handle, Texts())


contexts: Table[Context] = Table("AclContext")
queues: Table[ClQueue] = Table("AclQueue")
events: Table[ClEvent] = Table("AclEvent")
tensors: Table[Tensor] = Table("AclTensor")
packs: Table[TensorPack] = Table("AclTensorPack")
operators: Table[IOperator] = Table("AclOperator")
sketches: Table["Sketch"] = Table("AclSketch")
models: Table["Session"] = Table("AclModel")
language_models: Table["Model"] = Table("AclLanguageModel")
providers: Table["Provider"] = Table("AclParts")


def live_contexts() -> set[Context]:
    """Those with a handle, and those that were destroyed but have a child with one."""
    children: list[Child[Any]] = [each.tensor for each in list(tensors.values())]
    children += [*queues.values(), *packs.values(), *operators.values(), *models.values(), *events.values()]
    own = [each.context for each in list(providers.values())]
    own += [each.context for each in list(language_models.values())]
    return {*contexts.values(), *own, *filter(None, (child._context for child in children))}
