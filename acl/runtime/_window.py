"""Windows: how the host sees a buffer that is mapped or imported, and how kernels get it meanwhile.

The host may touch the regions that are open. That of an import is open for good. A run borrows the memory
for its kernels, and gives it back. Call every method under the engine's lock.
"""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np
import pyopencl as cl

from acl.core import Array, TensorDescriptor
from acl.runtime._api import enqueue_map, enqueue_unmap
from acl.runtime._copies import await_uploads
from acl.runtime._host import address_of, allocate_bytes, as_array
from acl.runtime._pool import Block
from acl.runtime._regions import Region
from acl.runtime._stream import Stream


class Placed(Protocol):
    descriptor: TensorDescriptor
    offset: int
    start: int
    end: int


class Window:
    """For memory that the host and kernels see alike with no help. `host` has the layout of the buffer."""

    waits = False  # each run does, whether the tensor is mapped or not
    is_lasting = False  # it is open for good, so the host may keep its address
    can_last = True
    hides_buffer = False  # kernels that acl does not launch cannot use the buffer

    def __init__(self, block: Block, host: Array) -> None:
        self.block, self.host = block, host
        self.regions: list[Region] = []

    @classmethod
    def over(cls, block: Block, host: Array) -> Self:
        """For an import."""
        window = cls(block, host)
        window.regions, window.is_lasting = [Region(0, host.size)], True
        return window

    @property
    def is_idle(self) -> bool:
        """Whether runs could do without it now."""
        return not self.regions

    def open(self, stream: Stream, region: Region) -> None:
        """Call it after waiting for the work on the memory."""
        self.regions.append(region)

    def close(self, stream: Stream, region: Region, changed: bool) -> None:
        self.regions.remove(region)

    def lend(self, stream: Stream, used: Sequence[Placed]) -> None:
        """Before kernels are enqueued on these tensors. Call `take_back` after, even if either step fails."""

    def take_back(self, stream: Stream, written: Sequence[Placed]) -> None:
        pass

    def release(self) -> None:
        """The memory's last tensor has gone. This is called without the lock."""


class Mirror(Window):
    """A copy, whose open regions hold the true contents. A run uploads and downloads its part of them."""

    waits = hides_buffer = True
    _uploads: tuple[cl.Event, ...] = ()

    def open(self, stream: Stream, region: Region) -> None:
        if not (others := [each for each in self.regions if each.meets(region)]):
            region.download(stream, self.block, self.host)
        elif not any(each.covers(region) for each in others):  # they may have changes, or be getting some
            fetched, is_new = allocate_bytes(self.host.size, None), np.zeros(self.host.size, bool)
            region.download(stream, self.block, fetched)
            region.within(is_new)[...] = True
            for each in others:
                each.within(is_new)[...] = False
            np.copyto(region.within(self.host), region.within(fetched), where=region.within(is_new))
        self.regions.append(region)

    def close(self, stream: Stream, region: Region, changed: bool) -> None:
        self.regions.remove(region)
        if changed and region.width and not any(each.covers(region) for each in self.regions):
            await_uploads([region.upload(stream, self.block, self.host)])

    def lend(self, stream: Stream, used: Sequence[Placed]) -> None:
        due = set(map(_span, used))
        if not self.is_lasting:  # else all of it is open
            due = {part for span in due for part in self._open_parts(span)}
        for region in due:
            if region.width:
                self._uploads += (region.upload(stream, self.block, self.host),)

    def take_back(self, stream: Stream, written: Sequence[Placed]) -> None:
        uploads, self._uploads = self._uploads, ()
        try:
            self._fetch(stream, written)
        finally:
            await_uploads(uploads)

    def _open_parts(self, span: Region) -> list[Region]:
        """Open regions that hold all that is open of the span."""
        others = [each for each in self.regions if each.meets(span)]
        return [span] if any(each.covers(span) for each in others) else others

    def _fetch(self, stream: Stream, written: Sequence[Placed]) -> None:
        for body in written:
            span = _span(body)
            if not (self.is_lasting or any(map(span.meets, self.regions))):
                continue
            if span.width == body.descriptor.nbytes:
                span.download(stream, self.block, self.host)
            else:  # the gaps are not ours to write: another thread may be using them
                span.download(stream, self.block, fetched := allocate_bytes(span.end, None))
                source, target = (as_array(x, body.descriptor, body.offset) for x in (fetched, self.host))
                target[...] = source


class Mapping(Window):
    """The driver's own maps of a buffer over `host`. They copy nothing, but keep the caches right.

    Maps for writing may not overlap, and no kernel may run on a buffer that has one. `aside` is a stream for
    the host's maps alone, so that they wait for no unrelated work.
    """

    hides_buffer = True

    def __init__(self, block: Block, host: Array, aside: Stream, writable: bool) -> None:
        super().__init__(block, host)
        self._aside, self._writable = aside, writable
        self._pieces: list[Region] = []  # what the driver has mapped
        self._lent: list[Region] = []

    @classmethod
    def of_import(cls, block: Block, host: Array, aside: Stream) -> "Mapping":
        """It is mapped for writing even if the tensor is read-only, since the owner may change it."""
        mapping = cls(block, host, aside, True)
        mapping.regions, mapping.is_lasting = [Region(0, host.size)], True
        mapping._map(aside, mapping.regions)
        aside.finish()
        return mapping

    def open(self, stream: Stream, region: Region) -> None:
        start, missing = region.start, []
        for piece in (*sorted(filter(region.meets, self._pieces)), Region(region.end, 0)):
            if start < piece.start:
                missing.append(Region(start, piece.start - start))
            start = piece.end
        if missing:
            self.block.usage.await_all()  # another thread may have added some since the caller waited
            self._map(self._aside, missing)
            self._aside.finish()
        self.regions.append(region)

    def close(self, stream: Stream, region: Region, changed: bool) -> None:
        self.regions.remove(region)
        self._drop([piece for piece in self._pieces if not any(map(piece.meets, self.regions))])

    def lend(self, stream: Stream, used: Sequence[Placed]) -> None:
        self.block.usage.write(stream)  # even for a reader: another must not run while it is mapped again
        self._lent = list(self._pieces)
        self._unmap(stream, self._lent)

    def take_back(self, stream: Stream, written: Sequence[Placed]) -> None:
        pieces, self._lent = self._lent, []
        self._map(stream, [piece for piece in pieces if piece not in self._pieces])

    def release(self) -> None:
        self._drop(list(self._pieces))

    def _drop(self, pieces: Sequence[Region]) -> None:
        if pieces:
            self.block.usage.await_all()
            self._unmap(self._aside, pieces)
            self._aside.finish()

    def _map(self, stream: Stream, pieces: Sequence[Region]) -> None:
        buffer, address = self.block.buffer, address_of(self.host)
        for piece in pieces:
            enqueue_map(stream.queue, buffer, address, piece.start, piece.width, self._writable)
            self._pieces.append(piece)

    def _unmap(self, stream: Stream, pieces: Sequence[Region]) -> None:
        for piece in pieces:
            enqueue_unmap(stream.queue, self.block.buffer, address_of(self.host) + piece.start)
            self._pieces.remove(piece)


def _span(body: Placed) -> Region:
    return Region(body.start, body.end - body.start)
