"""In-order command queues, and the record that orders their use of shared memory."""

import pyopencl as cl

from acl.core import TuningMode
from acl.runtime import _process
from acl.runtime._api import driver
from acl.runtime._status import Reading, StatusTable

_MAX_READERS = 16
# A driver may queue commands without limit, and each costs it about a kilobyte of host memory.
_LAUNCHES_PER_MILESTONE = 1024
_FINISHING = driver("finish the queued work")


class Stream:
    """An in-order OpenCL queue. It outlives its ClQueue for as long as memory remembers it."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self.tuning = TuningMode.NONE
        self.credit = _LAUNCHES_PER_MILESTONE  # whoever launches counts this down, and calls `pace` below 0
        self._milestone: tuple[cl.Event, Reading | None] | None = None
        self._marks: list[tuple[cl.Event, Reading]] = []
        self.status: StatusTable | None = None  # made for the first run that can fault
        _process.streams.add(self)

    def finish(self) -> None:
        if _process.forked:
            _process.refuse_after_fork()
        reading = self.begin_reading()
        with _FINISHING:
            self.queue.finish()
        self.end_reading(reading)

    def begin_reading(self) -> Reading | None:
        """Have the next wait bring the status of the runs so far, if any can fault."""
        return self.status.begin_reading() if self.status is not None and self.status.unread else None

    def end_reading(self, reading: Reading | None) -> None:
        if reading is not None and self.status is not None:
            self.status.end_reading(reading)

    def flush(self) -> None:
        with driver("flush the queue"):
            self.queue.flush()

    def mark(self) -> tuple[cl.Event, Reading | None]:
        """Flush. Gives an event for the work so far, and what `end_reading` takes after a wait for that."""
        with driver("mark the queue"):
            reading, marker = self.begin_reading(), cl.enqueue_marker(self.queue)
            self.queue.flush()
            if reading is not None:  # dropping one that is on its way would wait
                self._marks = [each for each in self._marks if each[0].command_execution_status > 0]
                self._marks.append((marker, reading))
        return marker, reading

    def pace(self) -> None:
        """Keep the host from running far ahead: wait for the work that was queued before the last call."""
        self.credit = _LAUNCHES_PER_MILESTONE
        previous, self._milestone = self._milestone, self.mark()
        with driver("wait for earlier work"):
            if previous is not None:
                previous[0].wait()
                self.end_reading(previous[1])

    def follow(self, other: "Stream") -> None:
        """Make later work here wait for the work that is in `other` now."""
        if other is not self:
            with driver("order two queues"):
                marker = cl.enqueue_marker(other.queue)
                other.queue.flush()
                cl.enqueue_barrier(self.queue, wait_for=[marker])


class Usage:
    """The streams that may have work on some memory. Call `read` or `write` before enqueueing more.

    Each of `streams` has waited for the last write. Readers do not wait for one another.
    """

    __slots__ = ("streams", "writer")

    def __init__(self) -> None:
        self.writer: Stream | None = None
        self.streams: tuple[Stream, ...] = ()

    def read(self, stream: Stream) -> None:
        if stream in self.streams:
            return
        if len(self.streams) >= _MAX_READERS:
            self._take(stream)
            return
        if self.writer is not None:
            stream.follow(self.writer)
        self.streams += (stream,)

    def write(self, stream: Stream) -> None:
        if self.writer is not stream or len(self.streams) > 1:
            self._take(stream)

    def await_writes(self) -> None:
        if self.writer is not None:
            self.writer.finish()

    def await_all(self) -> None:
        for stream in self.streams:
            stream.finish()

    def _take(self, stream: Stream) -> None:
        for other in self.streams:
            stream.follow(other)
        self.writer, self.streams = stream, (stream,)
