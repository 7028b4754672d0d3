"""ClEvent."""

import pyopencl as cl

from acl.core import Child
from acl.runtime._api import driver, failure
from acl.runtime._owner import EngineOwner
from acl.runtime._stream import Stream


class ClEvent(Child[EngineOwner]):
    """The end of the work that a queue held when its `event` was called."""

    def __init__(self, context: EngineOwner, stream: Stream) -> None:
        self._stream, (self._marker, self._reading) = stream, stream.mark()
        super().__init__(context)

    @property
    def done(self) -> bool:
        """Whether `wait` would return at once."""
        self.context  # noqa: B018 (raises if closed)
        with driver("ask about an event"):
            state = self._marker.command_execution_status
        if state < 0:
            raise failure("finish the queued work", state)
        return state == cl.command_execution_status.COMPLETE

    def wait(self) -> None:
        """Wait for that work, and raise the first fault found in the queue that has not been raised yet."""
        self.context  # noqa: B018 (raises if closed)
        with driver("wait for an event"):
            self._marker.wait()
        self._stream.end_reading(self._reading)
        if self._stream.status is not None:
            self._stream.status.report()

    def _release(self) -> None:
        self._stream = self._marker = self._reading = None  # type: ignore[assignment]
