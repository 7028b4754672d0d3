"""Runs from the host and back. A small model on a GPU is as fast as its host, so this path does little."""

import threading
from collections.abc import Sequence

import numpy as np

from acl.core import Array, Recent, TensorDescriptor, round_up
from acl.runtime import (
    Body,
    Engine,
    Failure,
    Program,
    Shapes,
    as_array,
    host_view,
    pinned_bytes,
    transfer,
    with_headroom,
)

_SMALL_BYTES, _ALIGNMENT = 1 << 16, 256
_MOST_PINNED_BYTES = 1 << 20  # past this, an H100's driver downloads just as fast into ordinary memory
_MOST_IN_ARENA, _LAYOUTS = 32 << 20, 16


class _Arena:
    """One buffer for many small tensors, and the host memory by which they come or go."""

    def __init__(self, engine: Engine, size: int) -> None:
        self.storage = engine.storage(size)
        self.host = pinned_bytes(engine, size) if self.storage.host is None else self.storage.host[:size]


class _Packed:
    """Where the small ones among some tensors lie in an arena. The others have None."""

    def __init__(
        self, arena: _Arena, tensors: Sequence[TensorDescriptor], offsets: Sequence[int | None], end: int
    ) -> None:
        pairs, self.tensors, self.used = list(zip(tensors, offsets, strict=True)), tensors, arena.host[:end]
        self.bodies = [None if at is None else Body(each, arena.storage, at) for each, at in pairs]
        self.views = [None if at is None else as_array(arena.host, each, at) for each, at in pairs]


class Staging:
    """Buffers for a session's inputs and outputs.

    A copy to or from the device costs as much as a launch. So small inputs share one buffer, and small
    outputs another with the status word. On a discrete device, those two pass through pinned memory.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._lock = engine, threading.Lock()
        self._arenas = [_Arena(engine, _ALIGNMENT) for _ in range(2)]
        self._layouts: Recent[object, tuple[_Packed, _Packed]] = Recent(_LAYOUTS)
        self._is_clear = False  # the status word is 0, and no run is in flight

    def run(self, program: Program, shapes: Shapes, inputs: Sequence[Array | Body]) -> list[Array]:
        engine, stream = self._engine, self._engine.stream
        with self._lock:
            given, made = self._layouts.get(key := (program.serial, shapes.sizes)) or self._lay_out(
                key, shapes
            )
            sent, gathered = self._arenas
            if not self._is_clear:
                gathered.storage.upload(stream, np.zeros(4, np.uint8), 0)
            self._is_clear = False  # even if this run is interrupted
            bodies = []
            for value, body, view, layout in zip(
                inputs, given.bodies, given.views, given.tensors, strict=True
            ):
                if isinstance(value, Body):
                    body = value
                elif body is None or view is None:
                    transfer.write(engine, body := engine.body(layout), value)
                else:
                    view[...] = value
                bodies.append(body)
            outputs = [
                body or engine.body(layout) for body, layout in zip(made.bodies, made.tensors, strict=True)
            ]
            gathered.storage.check = None
            with sent.storage.uploading(stream, given.used if sent.storage.host is None else given.used[:0]):
                faults = program.run(stream, bodies + outputs, gathered.storage).faults
                results = self._results(made, outputs)
            for body in outputs:
                body.storage.verify()  # that no input was spoilt
            if code := int.from_bytes(made.used[:4], "little"):
                Failure(faults[code - 1]).report()
            self._is_clear = True
            return results

    def _results(self, made: _Packed, outputs: Sequence[Body]) -> list[Array]:
        stream, gathered = self._engine.stream, self._arenas[1].storage
        if gathered.host is not None:
            stream.finish()
            return [
                (host_view(body) if view is None else view).copy()
                for body, view in zip(outputs, made.views, strict=True)
            ]
        copying = gathered.download(stream, made.used, 0, wait=all(made.bodies))
        large = {
            body: np.empty(body.descriptor.shape, body.descriptor.dtype.numpy)
            for body in outputs
            if body.storage is not gathered
        }
        for body, result in large.items():
            body.storage.download(stream, result.reshape(-1).view(np.uint8), 0)
        del copying
        return [
            large[body] if view is None else view.copy()
            for body, view in zip(outputs, made.views, strict=True)
        ]

    def _lay_out(self, key: object, shapes: Shapes) -> tuple[_Packed, _Packed]:
        is_shared = self._arenas[0].storage.host is not None
        sides = (
            (shapes.inputs, _MOST_PINNED_BYTES if is_shared else _SMALL_BYTES),
            (shapes.outputs, _MOST_PINNED_BYTES),
        )
        packed = []
        for side, (tensors, most) in enumerate(sides):
            offsets, end = list[int | None](), _ALIGNMENT * side  # the status word comes first
            for size in [each.nbytes for each in tensors]:
                fits = not size or (size <= most and end < _MOST_IN_ARENA)
                offsets.append(end if fits else None)
                end += round_up(size, _ALIGNMENT) * fits
            if end > self._arenas[side].host.size:
                self._arenas[side] = _Arena(self._engine, with_headroom(self._engine, end))
                self._layouts, self._is_clear = Recent(_LAYOUTS), False
            packed.append(_Packed(self._arenas[side], tensors, offsets, end))
        return self._layouts.put(key, (packed[0], packed[1]))
