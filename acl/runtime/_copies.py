"""The driver's copies between host bytes and a block: one run of bytes, or rows of them."""

from collections.abc import Iterable
from typing import Any

import pyopencl as cl

from acl.core import Array
from acl.runtime._api import driver
from acl.runtime._pool import Block
from acl.runtime._stream import Stream

Rows = tuple[int, int, int]  # the width of each in bytes, their number, and their pitch on both sides

_copy: Any = cl.enqueue_copy  # its stub does not take every kind of buffer
_UPLOADING, _DOWNLOADING = driver("copy to the device"), driver("copy from the device")


def upload(
    stream: Stream, block: Block, data: Array, start: int, blocking: bool = False, rows: Rows | None = None
) -> cl.Event:
    """Give the result to `await_uploads` before `data` changes or goes: even a blocking write may lag."""
    block.usage.write(stream)
    with _UPLOADING:
        if rows is None:
            return cl._cl._enqueue_write_buffer(stream.queue, block.buffer, data, start, None, blocking)
        event: cl.Event = _copy(stream.queue, block.buffer, data, **_rectangle(start, rows, blocking))
        return event


def await_uploads(events: Iterable[cl.Event]) -> None:
    """Dropping one of them instead would wait with the GIL."""
    with _UPLOADING:
        for event in events:
            event.wait()


def download(
    stream: Stream, block: Block, data: Array, start: int, blocking: bool = True, rows: Rows | None = None
) -> object:
    """Unless it is blocking, keep the result until the stream has been waited for."""
    if not data.size:
        return None
    block.usage.read(stream)
    with _DOWNLOADING:
        if rows is None:
            return cl._cl._enqueue_read_buffer(stream.queue, block.buffer, data, start, None, blocking)
        return _copy(stream.queue, data, block.buffer, **_rectangle(start, rows, blocking))


def _rectangle(start: int, rows: Rows, blocking: bool) -> dict[str, Any]:
    width, count, pitch = rows
    return {
        "buffer_origin": divmod(start, pitch)[::-1],
        "host_origin": (0, 0),
        "region": (width, count),
        "buffer_pitches": (pitch,),
        "host_pitches": (pitch,),
        "is_blocking": blocking,
    }
