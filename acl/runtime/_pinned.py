"""Host memory that a discrete device can copy to and from directly, with no copy inside the driver."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyopencl as cl

from acl.core import Array
from acl.runtime import _process
from acl.runtime._api import driver
from acl.runtime._engine import Engine
from acl.runtime._host import address_of, allocate_bytes, bytes_at


class _Mapping:
    _array: Array | None = None  # if Ctrl-C cuts __init__ short

    def __init__(self, array: Array) -> None:
        self._array = array

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._array is None:
            return
        if not finalizing() and not _process.forked:
            with suppress(cl.Error):
                self._array.base.release()  # type: ignore[union-attr]
                return
        if _process is not None:
            _process.abandon(self._array)  # pyopencl would unmap it in a destructor, where a failure aborts


def pinned_bytes(engine: Engine, size: int) -> Array:
    """An array of pinned bytes, or of ordinary ones if the device shares the host's memory."""
    if engine.sharing.alignment or not size:
        return allocate_bytes(size, None, engine.sharing.alignment)
    with driver(f"pin {size:,} bytes of host memory"):
        buffer = cl.Buffer(engine.context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, size)
        enqueue: Any = cl.enqueue_map_buffer  # its stub has the wrong result
        access = cl.map_flags.READ | cl.map_flags.WRITE
        array, _ = enqueue(engine.stream.queue, buffer, access, 0, (size,), np.uint8)
    return bytes_at(address_of(array), size, _Mapping(array))
