"""Storage, which views share, and the body of a tensor: a layout over storage."""

import itertools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from acl.core import FULL_ALIGNMENT, AclError, Array, InvalidStateError, TensorDescriptor, byte_range, warn
from acl.runtime import _process
from acl.runtime._copies import await_uploads, download, upload
from acl.runtime._pool import Block, Pool
from acl.runtime._status import Check
from acl.runtime._stream import Stream
from acl.runtime._window import Window

next_serial = itertools.count().__next__


class Storage:
    """The memory of one tensor and its views. Its block goes back to the pool when the last of them goes.

    It has a `window` while it is mapped, and for good if it is an import that a run has to borrow.
    """

    # What the finalizer finds if Ctrl-C cuts __init__ short.
    check: Check | None = None  # says whether a fault spoilt the contents
    window: Window | None = None
    _pool: Pool | None = None

    def __init__(self, block: Block, pool: Pool | None = None, window: Window | None = None) -> None:
        self.block = block
        self.usage = block.usage
        self.serial = next_serial()
        self.window = window
        self.maps = 0
        self.version = 0  # changes whenever acl writes, maps or unmaps it
        self.check = None
        self.read_only = False
        self.is_constant = False
        self.exposed = pool is None or window is not None  # others can change it behind our back
        self._pool = pool

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.check is not None and self.exposed and not finalizing() and not self.check.was_reported:
            try:  # others can still read the memory
                self.check.verify()
            except AclError as error:
                warn(f"a tensor over shared memory was dropped, and its contents are wrong: {error}")
        if finalizing():
            return
        window, self.window = self.window, None  # a mapped tensor in the same garbage cycle must not use it
        if window is not None and not _process.forked:
            with suppress(AclError):
                window.release()
        if self._pool is not None:
            self._pool.give_back(self.block, not self.exposed)

    @property
    def is_tracked(self) -> bool:
        """Whether every change to the contents shows in `version`."""
        return not (self.exposed or self.maps)

    def verify(self) -> None:
        """Raise the fault that spoilt the contents, if one did. Call it after waiting for them."""
        if (check := self.check) is not None:
            check.verify()

    def upload(self, stream: Stream, data: Array, start: int) -> None:
        """Write bytes to the buffer, and wait until `data` is free again."""
        if data.size:
            await_uploads([upload(stream, self.block, data, start, blocking=True)])

    @contextmanager
    def uploading(self, stream: Stream, data: Array) -> Iterator[None]:
        """Write bytes to the buffer's start, and wait only at the end. Leave `data` alone until then."""
        events = [upload(stream, self.block, data, 0)] if data.size else []
        try:
            yield
        finally:
            await_uploads(events)

    def download(self, stream: Stream, data: Array, start: int, wait: bool = True) -> object:
        """Without `wait`, keep the result until the stream has been waited for."""
        return download(stream, self.block, data, start, wait)


class Body:
    """A tensor's layout and place, shared by its handle and by the packs that it is in.

    It lies from `start` to `end` in its block, and from `low` to `high` on the line of `Block.origin`.
    """

    __slots__ = (
        "alignment",
        "descriptor",
        "end",
        "high",
        "low",
        "offset",
        "place",
        "signature",
        "start",
        "storage",
    )
    storage: Storage

    def __init__(self, descriptor: TensorDescriptor, storage: Storage | None = None, offset: int = 0) -> None:
        self.descriptor = descriptor
        self.offset = offset  # of element 0, in bytes
        self.place: object = None  # equal for bodies that a kernel would be given in just the same way
        self.signature: object = None  # equal for bodies that the same kernel would serve
        if storage is not None:
            self.attach(storage, offset)

    def attach(self, storage: Storage, offset: int) -> None:
        low, high = byte_range(self.descriptor)
        self.storage, self.offset, self.start, self.end = storage, offset, offset + low, offset + high
        self.low, self.high = storage.block.origin + self.start, storage.block.origin + self.end
        self.alignment = math.gcd(storage.block.origin + offset, FULL_ALIGNMENT)
        self.signature = self.descriptor._key, self.alignment
        self.place = storage.block.serial, offset, self.descriptor._key

    def require_memory(self, name: str) -> None:
        if self.place is None:
            raise InvalidStateError(f"{name} has no memory; allocate it or import some")


class lent:
    """A block that enqueues kernels on tensors that the host may see. It says whether to wait for them."""

    def __init__(self, stream: Stream, bodies: Sequence[Body], written: Sequence[Body]) -> None:
        self._stream, self._bodies, self._written = stream, bodies, written
        self._windows: list[Window] = []

    def __enter__(self) -> bool:
        used: dict[Window, list[Body]] = {}
        waits = False
        for body in self._bodies:
            if (window := body.storage.window) is not None:
                used.setdefault(window, []).append(body)
                waits = waits or window.waits or body.storage.maps > 0
        try:
            for window, bodies in used.items():
                self._windows.append(window)
                window.lend(self._stream, bodies)
        except BaseException:
            self._take_back(())
            raise
        return waits

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._take_back(self._written if error is None else ())

    def _take_back(self, written: Sequence[Body]) -> None:
        """All of them, even if one fails. Outputs come first, as the wait for one ends every upload."""
        try:
            while self._windows:
                window = self._windows.pop()
                window.take_back(self._stream, [body for body in written if body.storage.window is window])
        finally:
            if self._windows:
                self._take_back(())
