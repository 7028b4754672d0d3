"""Tensors over a Linux dma-buf, such as a camera's frame.

The driver imports it if it can. Otherwise kernels get it through our own map of it. Whenever the CPU touches
that map, for the host, a copy or a CPU's kernels, Linux is told before and after, to keep the caches right.
"""

import errno
import fcntl
import mmap
import os
import stat
import weakref
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from acl.core import DeviceError, InvalidArgumentError, TensorDescriptor, byte_range, logger
from acl.runtime._engine import Engine
from acl.runtime._exchange import host_storage, require_inside
from acl.runtime._external import arm_dma_buffer, hand_over, khr_dma_buffer
from acl.runtime._pool import Block, block_over
from acl.runtime._regions import Region
from acl.runtime._storage import Body, Storage
from acl.runtime._stream import Stream
from acl.runtime._window import Mirror, Placed, Window

_IOCTL_SYNC = 0x40086200
_SEALS_ON_WRITES = 0x8 | 0x10  # F_SEAL_WRITE and F_SEAL_FUTURE_WRITE
_READ, _WRITE, _START, _END = 1, 2, 0, 4


class _File:
    """A file descriptor of our own, and a map of all that is behind it."""

    def __init__(self, given: int) -> None:
        self.fd = os.dup(given)
        weakref.finalize(self, os.close, self.fd).atexit = False
        facts = os.fstat(self.fd)
        if stat.S_IFMT(facts.st_mode) not in (0, stat.S_IFREG):
            raise OSError(errno.EINVAL, "it is a device, a pipe, a socket or a folder")
        writable = fcntl.fcntl(self.fd, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR
        with suppress(OSError):  # only a memfd has seals
            writable &= not fcntl.fcntl(self.fd, fcntl.F_GET_SEALS) & _SEALS_ON_WRITES
        self._access = _READ | _WRITE * writable
        self.is_dma_buf = self._can_sync()
        # Before Linux 5.3, all dma-bufs have one inode, which has no size.
        self.identity = facts.st_dev << 64 | facts.st_ino if facts.st_size else None
        if not (size := facts.st_size or (self.is_dma_buf and os.lseek(self.fd, 0, os.SEEK_END))):
            raise OSError(errno.EINVAL, "it is empty")
        access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
        self.host = np.frombuffer(mmap.mmap(self.fd, size, access=access), np.uint8)

    def sync(self, step: int) -> None:
        try:
            self._sync(step | self._access)
        except OSError as error:
            raise DeviceError(f"cannot synchronise the dma-buf with the CPU: {error.strerror}") from None

    def _can_sync(self) -> bool:
        try:
            self._sync(_START | _READ)
        except OSError as error:
            if error.errno != errno.ENOTTY:
                raise
            return False
        self._sync(_END | _READ)
        return True

    def _sync(self, flags: int) -> None:
        while True:
            with suppress(InterruptedError, BlockingIOError):  # it waits for devices, and asks to be repeated
                fcntl.ioctl(self.fd, _IOCTL_SYNC, np.uint64(flags).tobytes())
                return


class _DmaWindow(Window):
    hides_buffer, can_last = True, False

    def __init__(self, block: Block, file: _File) -> None:
        super().__init__(block, file.host)
        self._file = file

    @property
    def is_idle(self) -> bool:
        return False

    def open(self, stream: Stream, region: Region) -> None:
        if not self.regions:
            self._file.sync(_START)
        self.regions.append(region)

    def close(self, stream: Stream, region: Region, changed: bool) -> None:
        self.regions.remove(region)
        if not self.regions:
            self._file.sync(_END)

    def release(self) -> None:
        self.block.usage.await_all()  # while the file is still open
        if self.regions:
            self._file.sync(_END)


class _Imported(_DmaWindow):
    """The device works in the dma-buf itself."""

    def __init__(self, block: Block, file: _File, acquires: bool) -> None:
        super().__init__(block, file)
        self._acquires, self._is_acquired = acquires, False

    def lend(self, stream: Stream, used: Sequence[Placed]) -> None:
        if self.regions:
            self._file.sync(_END)
        self.block.usage.write(stream)  # even for a reader: two queues cannot both acquire it
        if self._acquires:
            hand_over(stream, self.block.buffer, "Acquire")
            self._is_acquired = True

    def take_back(self, stream: Stream, written: Sequence[Placed]) -> None:
        if self._is_acquired:
            self._is_acquired = False
            hand_over(stream, self.block.buffer, "Release")
        if self.regions:
            stream.finish()
            self._file.sync(_START)


class _ThroughCpu(_DmaWindow):
    """`inner` gives kernels our map, or a copy of it."""

    waits = True

    def __init__(self, inner: Window, file: _File) -> None:
        super().__init__(inner.block, file)
        self._inner = inner

    def lend(self, stream: Stream, used: Sequence[Placed]) -> None:
        if not self.regions:
            self._file.sync(_START)
        self._inner.lend(stream, used)

    def take_back(self, stream: Stream, written: Sequence[Placed]) -> None:
        try:
            self._inner.take_back(stream, written)
            stream.finish()
        finally:
            if not self.regions:
                self._file.sync(_END)


def import_dma_buf(engine: Engine, fd: int, descriptor: TensorDescriptor, offset: int) -> Body:
    try:
        file = _File(fd)
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InvalidArgumentError(
            f"cannot import the file descriptor {fd}: {reason}; expected a dma-buf or a memfd"
        ) from None
    require_inside(descriptor, offset, file.host.size, "the dma-buf")
    if byte_range(descriptor) == (0, 0):
        return engine.body(descriptor)
    engine.pool.check(file.host.size)
    storage = _storage(engine, file) if file.is_dma_buf else host_storage(engine, file.host)
    storage.read_only, storage.exposed = not file.host.flags.writeable, True
    if storage.block.borrowed and file.identity is not None:  # so that two imports of it are seen to overlap
        storage.block.origin = file.identity << 128
    return Body(descriptor, storage, offset)


def _storage(engine: Engine, file: _File) -> Storage:
    for make in (arm_dma_buffer, khr_dma_buffer):
        if (buffer := make(engine, file.fd, file.host)) is not None:
            block = Block(buffer, usage=engine.host_usage, borrowed=True)
            return Storage(block, window=_Imported(block, file, make is khr_dma_buffer))
    # Only a CPU may work in the map. To a GPU, such pages are not ordinary memory.
    if engine.shared_alignment:
        block = block_over(engine.context, file.host, engine.host_usage)
        block.host = None  # the host goes through the window
        return Storage(block, window=_ThroughCpu(Window(block, file.host), file))
    logger.info("%s cannot import this dma-buf, so each run copies what it uses", engine.info.name)
    block = engine.pool.take(file.host.size)
    return Storage(block, engine.pool, _ThroughCpu(Mirror.over(block, file.host), file))
