"""OpenCL buffers, and the pool that reuses them."""

import itertools
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import pyopencl as cl

from acl.core import FULL_ALIGNMENT, AclError, Allocator, Array, DeviceInfo, OutOfMemoryError
from acl.runtime import _process
from acl.runtime._api import driver
from acl.runtime._host import address_of, allocate_bytes
from acl.runtime._sharing import Sharing
from acl.runtime._stream import Usage

_MOST_IDLE_HOST_BYTES = 512 << 20
_MOST_IDLE_BLOCKS = 1024
_serials = itertools.count()


class Block:
    """A buffer. With `host`, kernels work directly in that host memory. With `pages`, a GPU does.

    Its `usage` stays with it through the pool, so a new owner's work waits for the last one's.
    It is `borrowed` if the memory has an owner besides the driver, who may reuse it once the block is gone.
    """

    borrowed = False  # for the finalizer, if Ctrl-C cuts __init__ short

    def __init__(
        self,
        buffer: cl.MemoryObjectHolder,
        host: Array | None = None,
        usage: Usage | None = None,
        *,
        pages: Array | None = None,
        borrowed: bool = False,
    ) -> None:
        self.buffer, self.host, self.pages = buffer, host, pages
        self.usage = usage or Usage()
        memory = pages if host is None else host
        self.borrowed = borrowed or memory is not None
        self.size: int = buffer.size
        self.serial = next(_serials)
        self.argument = buffer.int_ptr.to_bytes(8, "little")
        # One line for all memory, to find overlaps on: host addresses, then a stretch for each other buffer.
        self.origin = buffer.int_ptr << 64 if memory is None else address_of(memory)

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if _process is not None and _process.forked:
            _process.abandon(self.buffer)
        elif _process is not None and self.borrowed:  # the driver keeps only the buffer for its queued work
            with suppress(Exception if finalizing() else AclError):  # late in an exit, modules are emptied
                self.usage.await_all()


def block_over(context: cl.Context, host: Array, usage: Usage | None = None, by_maps: bool = False) -> Block:
    access = cl.mem_flags.READ_WRITE if host.flags.writeable else cl.mem_flags.READ_ONLY
    with driver(f"share {host.size:,} bytes of host memory"):
        buffer = cl.Buffer(context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=host)
        return Block(buffer, None, usage, pages=host) if by_maps else Block(buffer, host, usage)


class Pool:
    """Keeps freed blocks by size class, up to a limit, and drops the oldest first."""

    def __init__(
        self, context: cl.Context, info: DeviceInfo, sharing: Sharing, allocator: Allocator | None
    ) -> None:
        self.used_bytes = 0
        self.idle_bytes = 0
        self._context, self._info, self._allocator = context, info, allocator
        self._sharing = sharing
        self._limit = info.global_memory // 8
        if sharing.alignment or sharing.needs_maps:
            self._limit = min(self._limit, _MOST_IDLE_HOST_BYTES)
            if allocator and not sharing.needs_maps:  # the user's allocator sees each tensor come and go
                self._limit = 0
        self._idle: dict[int, dict[Block, None]] = {}
        self._ages: dict[Block, None] = {}
        # The cycle collector would finalize a block along with its storage, and never again after its reuse.
        self._lent: dict[Block, None] = {}
        self._returned: deque[tuple[Block, bool]] = deque()
        self._lock = threading.Lock()
        self._try_lock = partial(self._lock.acquire, False)

    def check(self, size: int) -> None:
        if size > self._info.max_allocation:
            raise OutOfMemoryError(
                f"cannot allocate {size:,} bytes: {self._info.name} allows "
                f"{self._info.max_allocation:,} in one buffer"
            )

    def take(self, size: int, exactly: bool = False) -> Block:
        """`exactly` is for memory that will be held for long, so gains nothing from a class of sizes."""
        _process.refuse_after_fork()
        self.check(size)
        step = 256 if exactly else max(256, 1 << max(0, size.bit_length() - 4))  # wastes at most an eighth
        size = min(-(-max(size, 1) // step) * step, self._info.max_allocation)
        with self._lock:
            self._settle(self._limit)
            if self._idle.get(size):
                block = next(reversed(self._idle[size]))
                self._forget(block)
            else:
                block = self._create(size)
            self._lent[block] = None
            self.used_bytes += size
        return block

    def give_back(self, block: Block, reusable: bool) -> None:
        """Called by finalizers, at any moment and in any thread, so it never waits for the lock."""
        self._returned.append((block, reusable))
        self._settle_unless_busy()

    def trim(self) -> None:
        _process.refuse_after_fork()
        with self._lock:
            self._settle(0)

    def close(self) -> None:
        self._limit = 0
        self._settle_unless_busy()

    def _settle_unless_busy(self) -> None:
        if _process.forked:
            return
        # Ctrl-C is raised as a call returns, which would be before the `try`, but not as an iterator does.
        for _ in iter(self._try_lock, False):
            try:
                self._settle(self._limit)
            finally:
                self._lock.release()
            if not self._returned:  # or another thread gave one back, and found the lock taken
                break

    def _create(self, size: int) -> Block:
        room = self._info.global_memory - self.used_bytes - size
        if room < 0:
            raise OutOfMemoryError(
                f"cannot allocate {size:,} bytes: {self._info.name} has {self._info.global_memory:,}, "
                f"and {self.used_bytes:,} are in use"
            )
        self._settle(min(room, self._limit))
        sharing = self._sharing
        if sharing.alignment and not sharing.needs_maps:
            alignment = max(sharing.alignment, FULL_ALIGNMENT)
            return block_over(self._context, allocate_bytes(size, self._allocator, alignment))
        with driver(f"allocate {size:,} of its {self._info.global_memory:,} bytes"):
            if sharing.needs_maps and self._allocator is None:  # else a map must give the allocator's memory
                return block_over(self._context, sharing.pages(self._context, size), by_maps=True)
            return Block(cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size))

    def _settle(self, limit: int) -> None:
        while self._returned:
            block, reusable = self._returned[0]
            del self._returned[0], self._lent[block]  # with no call, so Ctrl-C cannot come before the count
            self.used_bytes -= block.size
            if reusable and block.size <= limit:
                self._idle.setdefault(block.size, {})[block] = self._ages[block] = None
                self.idle_bytes += block.size
        while self.idle_bytes > limit or len(self._ages) > _MOST_IDLE_BLOCKS:
            self._forget(next(iter(self._ages)))

    def _forget(self, block: Block) -> None:
        del self._idle[block.size][block], self._ages[block]
        self.idle_bytes -= block.size
