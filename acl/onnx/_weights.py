"""Constants on the device: uploaded once, and shared by all the plans of a session."""

from dataclasses import dataclass
from weakref import WeakValueDictionary

from acl.cl import _exchange, _transfer
from acl.cl._engine import Engine
from acl.cl._storage import Body
from acl.core._descriptor import TensorDescriptor
from acl.core._dtypes import Array, DataType
from acl.core._recipe import FULL_ALIGNMENT


@dataclass(eq=False)
class Weight:
    array: Array  # held so that no other array takes its address
    body: Body


def identity(array: Array, dtype: DataType) -> object:
    """Equal for all the views that see the same memory in the same way."""
    return array.ctypes.data, array.shape, array.strides, array.dtype, dtype


class Weights:
    """Each lives as long as some plan holds it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._known: WeakValueDictionary[object, Weight] = WeakValueDictionary()

    @property
    def shared_bytes(self) -> int:
        return sum(each.array.nbytes for each in self._known.values() if each.body.storage.exposed)

    def get(self, array: Array, dtype: DataType) -> Weight:
        key = identity(array, dtype)
        if (weight := self._known.get(key)) is None:
            weight = self._known[key] = Weight(array, self._upload(array, dtype))
            weight.body.storage.read_only = weight.body.storage.is_constant = True
        return weight

    def _upload(self, array: Array, dtype: DataType) -> Body:
        engine, descriptor = self._engine, TensorDescriptor(array.shape, dtype)
        if (
            engine.shared_alignment
            and array.ctypes.data % max(engine.shared_alignment, FULL_ALIGNMENT) == 0
            and array.flags.c_contiguous
            and array.dtype == dtype.numpy
        ):
            body = Body(descriptor)
            _exchange.attach_host(engine, body, array.ctypes.data, array, writable=False)
        else:
            _transfer.write(engine, body := engine.body(descriptor), array)
        return body
