"""OpenCL buffers, and the pool that reuses them."""

import itertools
import threading
from collections import deque
from contextlib import suppress

import pyopencl as cl

from acl.cl import _process
from acl.cl._api import driver
from acl.cl._host import address_of, allocate_bytes
from acl.cl._stream import Usage
from acl.core._device import DeviceInfo
from acl.core._dtypes import Array
from acl.core._errors import AclError, OutOfMemoryError
from acl.core._objects import Allocator

_MOST_IDLE_HOST_BYTES = 512 << 20
_MOST_IDLE_BLOCKS = 1024
_serials = itertools.count()


class Block:
    """A buffer. With `host`, kernels work directly in that host memory.

    Its `usage` stays with it through the pool, so a new owner's work waits for the last one's.
    """

    def __init__(self, buffer: cl.MemoryObjectHolder, host: Array | None = None, usage: Usage | None = None):
        self.buffer = buffer
        self.host = host
        self.usage = usage or Usage()
        self.size: int = buffer.size
        self.serial = next(_serials)
        self.argument = buffer.int_ptr.to_bytes(8, "little")
        # Blocks can share bytes only if they are in one space. Host memory is space 0.
        self.space, self.start = (buffer.int_ptr, 0) if host is None else (0, address_of(host))

    def __del__(self) -> None:
        # The driver keeps a buffer for its queued work, but knows nothing of who owns the memory under it.
        if self.host is not None and _process is not None and not _process.forked:
            with suppress(AclError):
                self.usage.await_all()


def block_over(context: cl.Context, host: Array, usage: Usage | None = None) -> Block:
    access = cl.mem_flags.READ_WRITE if host.flags.writeable else cl.mem_flags.READ_ONLY
    with driver(f"share {host.size:,} bytes of host memory"):
        return Block(cl.Buffer(context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=host), host, usage)


class Pool:
    """Keeps freed blocks by size class, up to a limit, and drops the oldest first."""

    def __init__(self, context: cl.Context, info: DeviceInfo, in_host: bool, allocator: Allocator | None):
        self.used_bytes = 0
        self.idle_bytes = 0
        self._context, self._info, self._in_host, self._allocator = context, info, in_host, allocator
        self._limit = info.global_memory // 8
        if in_host:  # the user's allocator sees each tensor come and go
            self._limit = 0 if allocator else min(self._limit, _MOST_IDLE_HOST_BYTES)
        self._idle: dict[int, dict[Block, None]] = {}
        self._ages: dict[Block, None] = {}
        self._returned: deque[tuple[Block, bool]] = deque()
        self._lock = threading.Lock()

    def check(self, size: int) -> None:
        if size > self._info.max_allocation:
            raise OutOfMemoryError(
                f"cannot allocate {size:,} bytes: {self._info.name} allows "
                f"{self._info.max_allocation:,} in one buffer"
            )

    def take(self, size: int) -> Block:
        _process.refuse_after_fork()
        self.check(size)
        step = max(256, 1 << max(0, size.bit_length() - 4))  # wastes at most an eighth
        size = min(-(-max(size, 1) // step) * step, self._info.max_allocation)
        with self._lock:
            self._settle(self._limit)
            if self._idle.get(size):
                block = next(reversed(self._idle[size]))
                self._forget(block)
            else:
                block = self._create(size)
            self.used_bytes += size
        return block

    def give_back(self, block: Block, reusable: bool) -> None:
        """Called by finalizers, at any moment and in any thread, so it never waits for the lock."""
        self._returned.append((block, reusable))
        del block
        if not _process.forked and self._lock.acquire(blocking=False):
            try:
                self._settle(self._limit)
            finally:
                self._lock.release()

    def trim(self) -> None:
        with self._lock:
            self._settle(0)

    def close(self) -> None:
        self._limit = 0
        if not _process.forked and self._lock.acquire(blocking=False):
            self._settle(0)
            self._lock.release()

    def _create(self, size: int) -> Block:
        room = self._info.global_memory - self.used_bytes - size
        if room < 0:
            raise OutOfMemoryError(
                f"cannot allocate {size:,} bytes: {self._info.name} has {self._info.global_memory:,}, "
                f"and {self.used_bytes:,} are in use"
            )
        self._settle(room)
        if self._in_host:
            return block_over(self._context, allocate_bytes(size, self._allocator))
        with driver(f"allocate {size:,} of its {self._info.global_memory:,} bytes"):
            return Block(cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size))

    def _settle(self, limit: int) -> None:
        while self._returned:
            block, reusable = self._returned.popleft()
            self.used_bytes -= block.size
            if reusable and block.size <= limit:
                self._idle.setdefault(block.size, {})[block] = self._ages[block] = None
                self.idle_bytes += block.size
        while self.idle_bytes > limit or len(self._ages) > _MOST_IDLE_BLOCKS:
            self._forget(next(iter(self._ages)))

    def _forget(self, block: Block) -> None:
        del self._idle[block.size][block], self._ages[block]
        self.idle_bytes -= block.size
