"""Region: the bytes of a buffer that a view needs, in a form that a driver copies with one command."""

from typing import NamedTuple

import numpy as np
import pyopencl as cl

from acl.core import Array, TensorDescriptor, byte_range
from acl.runtime._copies import Rows, download, upload
from acl.runtime._pool import Block
from acl.runtime._sharing import CACHE_LINE
from acl.runtime._stream import Stream


class Region(NamedTuple):
    """`rows` runs of `width` bytes, `pitch` apart."""

    start: int
    width: int
    rows: int = 1
    pitch: int = 0

    @classmethod
    def of(cls, descriptor: TensorDescriptor, offset: int) -> "Region":
        """It leaves out the view's widest gaps, unless those are too narrow to save anything."""
        low, high = byte_range(descriptor)
        if high - low <= descriptor.nbytes:
            return cls(offset + low, high - low)
        axes = zip(map(abs, descriptor.strides), descriptor.shape, strict=True)
        rows, pitch = 1, 0
        for step, extent in sorted((each for each in axes if each[0] and each[1] > 1), reverse=True):
            if pitch not in (0, step * extent):
                break
            width = high - low - (rows * extent - 1) * step
            if step - width < CACHE_LINE or (offset + low) % step + width > step:  # rows may not wrap
                break
            rows, pitch = rows * extent, step
        return cls(offset + low, high - low - (rows - 1) * pitch, rows, pitch)

    @property
    def end(self) -> int:
        return self.start + (self.rows - 1) * self.pitch + self.width

    def meets(self, other: "Region") -> bool:
        """False if they surely have no byte in common."""
        return self.start < other.end and other.start < self.end

    def covers(self, other: "Region") -> bool:
        """True only if it surely has every byte of the other."""
        return self == other or (self.rows == 1 and self.start <= other.start and other.end <= self.end)

    def within(self, memory: Array) -> Array:
        return np.ndarray((self.rows, self.width), memory.dtype, memory, self.start, (self.pitch, 1))

    def upload(self, stream: Stream, block: Block, host: Array) -> cl.Event:
        """From the same place in `host`. Give the result to `await_uploads` before that changes or goes."""
        return upload(stream, block, host[self.start : self.end], self.start, rows=self._rows)

    def download(self, stream: Stream, block: Block, host: Array) -> None:
        """To the same place in `host`. It waits."""
        download(stream, block, host[self.start : self.end], self.start, rows=self._rows)

    @property
    def _rows(self) -> Rows | None:
        return None if self.rows == 1 else (self.width, self.rows, self.pitch)
