"""A tensor as C sees it: memory that has a start, with element 0 `boffset` bytes in."""

import pyopencl as cl

from acl import ClTensor, InvalidStateError
from acl.core import Array, Closeable, ExchangeError, byte_range
from acl.runtime import Region, address_of


class Tensor(Closeable):
    def __init__(self, tensor: ClTensor, boffset: int, buffer: cl.MemoryObjectHolder | None = None) -> None:
        self.tensor, self.boffset = tensor, boffset
        self._buffer = buffer  # the host's own: for a sub-buffer, the tensor knows only the parent
        self._imported = 0
        self._views: list[Array] = []

    @property
    def closed(self) -> bool:
        return self.tensor.closed

    def close(self) -> None:
        self._views, self._buffer = [], None
        self.tensor.close()

    @property
    def memory_size(self) -> int:
        return self.boffset + byte_range(self.tensor.descriptor)[1] if self.tensor.size else 0

    def map(self) -> int:
        if not self.tensor.is_allocated:
            return 0
        body = self.tensor._memory()
        start = max(0, body.offset - self.boffset) if self.tensor.size else body.end
        view = self.tensor._map(Region(start, body.end - start))  # C is lent the gaps too
        self._views.append(view)
        return self._imported or address_of(self._views[0]) - (self.boffset if view.size else 0)

    def unmap(self) -> None:
        del self._views[-1:]
        self.tensor.unmap()

    def import_memory(self, address: int) -> None:
        self.tensor._declared_offset = self.boffset
        self.tensor.import_memory(address)
        self._imported, self._buffer = address, None

    def lend_buffer(self) -> int:
        if not self.tensor.is_allocated:
            return 0
        if self._imported and self.tensor.offset != self.boffset:
            raise InvalidStateError("the buffer over this imported memory leaves out its first bytes")
        try:
            buffer = self.tensor.cl_mem
        except ExchangeError as error:
            raise InvalidStateError(str(error)) from None
        return (self._buffer or buffer).int_ptr
