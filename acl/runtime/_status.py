"""The status word: how a fault that only a kernel can see reaches whoever reads the result.

Each run that can fault gets a word of its own, in a table that belongs to its stream. A kernel that meets a
fault writes the fault's code there. The host reads the table as part of a wait that it makes anyway.

A `Check` stands for one such run. It stays with the memory that the run wrote, and passes to all that is
computed from that, so the error reaches the thread that reads a spoilt result and no other.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyopencl as cl

from acl.core import Array, Fault, RangeError, TensorIndexError
from acl.runtime._api import driver, enqueue_map, enqueue_unmap
from acl.runtime._host import address_of
from acl.runtime._process import Drainable
from acl.runtime._sharing import Sharing

WORDS = 4096  # more than the runs that a stream lets queue up


@dataclass(eq=False)
class Failure:
    fault: Fault
    reported: bool = False

    def report(self) -> None:
        self.reported = True
        raise (TensorIndexError if self.fault.kind == "index" else RangeError)(self.fault.message)


class Check:
    """Whether a run, or one of the `earlier` ones whose results it used, met a fault."""

    __slots__ = ("earlier", "failure", "faults", "slot", "stream")

    def __init__(self, stream: Drainable, slot: int, faults: Sequence[Fault], earlier: Sequence["Check"]):
        self.stream: Drainable | None = stream  # until its word has been read
        self.slot, self.faults, self.earlier = slot, faults, earlier
        self.failure: Failure | None = None

    @property
    def passed(self) -> bool:
        return self.stream is None and not self.earlier and self.failure is None

    @property
    def was_reported(self) -> bool:
        return self.failure is not None and self.failure.reported

    def verify(self) -> None:
        """Raise the fault, if there was one. It waits only if the caller has not."""
        while self.stream is not None or self.earlier:
            for each in (self, *self.earlier):
                if (stream := each.stream) is not None:
                    stream.finish()
            self.absorb()
        if self.failure is not None:
            self.failure.report()

    def absorb(self) -> None:
        """Take over what the earlier checks have found, and keep only those that are still unread."""
        stack, unread = list(self.earlier), {}
        while stack:
            if (each := stack.pop()).stream is not None:
                unread[each] = True
            else:
                stack += each.earlier
                self.failure = each.failure or self.failure
        self.earlier = tuple(unread)


# The checks whose words are on their way, and the event of that copy, which would wait if it were dropped.
Reading: TypeAlias = tuple[list[Check], object]


class StatusTable:
    """One stream's words. `mirror` takes copies of them, unless the buffer is made over it."""

    def __init__(self, queue: cl.CommandQueue, sharing: Sharing, mirror: Array) -> None:
        self._queue, self._words = queue, mirror.view(np.uint32)
        self._in_place, self._shared = bool(sharing.alignment), not sharing.needs_maps and sharing.alignment
        with driver("allocate the status of kernels"):
            flags = cl.mem_flags.READ_WRITE | (cl.mem_flags.USE_HOST_PTR if self._in_place else 0)
            self._buffer = buffer = cl.Buffer(
                queue.context, flags, mirror.size, mirror if self._in_place else None
            )
        self.argument = buffer.int_ptr.to_bytes(8, "little")
        self.free = list(range(WORDS))[::-1]  # a stack, so a host that waits for each run keeps its slot
        self.unread: dict[Check, None] = {}  # enqueued, in order
        self._failures: list[Failure] = []
        self._lock = threading.RLock()
        self._zero(0, WORDS)

    def begin_reading(self) -> Reading:
        """Enqueue the copy of the words. After the next wait, give the result to `end_reading`."""
        checks, event = list(self.unread), None
        if checks and not self._shared:
            words = self._words[: max([each.slot for each in checks]) + 1]
            if self._in_place:  # the map brings the host's memory up to date, and the unmap leaves it so
                enqueue_map(self._queue, self._buffer, address_of(words), 0, words.nbytes, False)
                enqueue_unmap(self._queue, self._buffer, address_of(words))
            else:
                with driver("read the status of kernels"):
                    event = cl._cl._enqueue_read_buffer(self._queue, self._buffer, words, 0, None, False)
        return checks, event

    def end_reading(self, reading: Reading) -> None:
        with self._lock:
            for check in reading[0]:
                if check not in self.unread:  # another thread has read it
                    continue
                check.absorb()
                if code := self._words.item(check.slot):
                    self._zero(check.slot, 1)
                    if check.failure is None:  # else this fault may only follow from the earlier one
                        check.failure = Failure(check.faults[code - 1])
                        self._failures = [each for each in self._failures[:WORDS] if not each.reported]
                        self._failures.append(check.failure)
                check.stream = None
                if self.unread.pop(check, True) is None:  # unless a finalizer has read it meanwhile
                    self.free.append(check.slot)

    def report(self) -> None:
        """Raise the first fault that nobody has been told of, and forget the others."""
        with self._lock:
            failures, self._failures = self._failures, []
        for failure in failures:
            if not failure.reported:
                failure.report()

    def _zero(self, first: int, count: int) -> None:
        if self._shared:
            self._words[first : first + count] = 0
        else:
            with driver("clear the status of kernels"):
                cl.enqueue_fill_buffer(
                    self._queue, self._buffer, np.zeros(1, np.uint32), 4 * first, 4 * count
                )
