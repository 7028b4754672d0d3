"""Runs from the host and back. A small model on a GPU is as fast as its host, so this path does little."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from acl.core import FULL_ALIGNMENT, Array, Recent, TensorDescriptor, byte_range, power_of_two, round_up
from acl.runtime import (
    Body,
    Engine,
    Failure,
    Program,
    Shapes,
    Storage,
    address_of,
    as_array,
    block_over,
    pinned_bytes,
    with_headroom,
)

_SMALL_BYTES, _ALIGNMENT = 1 << 16, 256
_MOST_PINNED_BYTES = 1 << 20  # past this, an H100's driver downloads just as fast into ordinary memory
_WORTH_SHARING = 1 << 17  # a copy of so many bytes takes as long as making a buffer over them
_MOST_IN_ARENA, _LAYOUTS = 8 << 20, 256


class _Arena:
    """One buffer for many small tensors, and the host memory by which they come or go."""

    def __init__(self, engine: Engine, size: int) -> None:
        self.storage = engine.storage(size)
        shared = self.storage.block.host
        self.is_shared = shared is not None
        self.host = pinned_bytes(engine, size) if shared is None else shared[:size]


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
    outputs another with the status word. On a discrete device, those two pass through pinned memory. A device
    that shares the host's memory works in the large arrays themselves.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._lock = engine, threading.Lock()
        self._arenas = [_Arena(engine, _ALIGNMENT) for _ in range(2)]
        self._layouts: Recent[object, tuple[_Packed, _Packed]] = Recent(_LAYOUTS)
        self._is_clear = False  # the status word is 0, and no run is in flight

    def run(
        self, program: Program, shapes: Shapes, inputs: Sequence[Array | Body], kept: int = 0
    ) -> list[Any]:
        """The outputs as arrays, except that the last `kept` stay on the device."""
        engine = self._engine
        with self._lock:
            given, made = self._begin(program, shapes, kept)
            bodies = self._sent(given, inputs)
            results, outputs = [], []
            for body, layout in zip(made.bodies, made.tensors, strict=True):
                if body is None:
                    engine.pool.check(layout.nbytes)
                results.append(result := np.empty(layout.shape, layout.dtype.numpy))
                outputs.append(body or self._sharing(result, layout) or engine.body(layout))
            staying = [*map(engine.body, shapes.outputs[len(outputs) :])] if kept else []
            self._launch(program, given, made, bodies + outputs + staying, outputs + staying, results)
            for view, result in zip(made.views, results, strict=True):
                if view is not None:
                    result[...] = view
            return results + staying

    def _begin(self, program: Program, shapes: Shapes, kept: int) -> tuple[_Packed, _Packed]:
        layouts = self._layouts.get(key := (program.serial, shapes.sizes, kept)) or self._lay_out(
            key, shapes.inputs, shapes.outputs[: len(shapes.outputs) - kept], bool(shapes.sizes)
        )
        if not self._is_clear:
            self._arenas[1].storage.upload(self._engine.stream, np.zeros(4, np.uint8), 0)
        self._is_clear = False  # even if this run is interrupted
        return layouts

    def _sent(self, given: _Packed, inputs: Sequence[Array | Body]) -> list[Body]:
        bodies = []
        for value, body, view, layout in zip(inputs, given.bodies, given.views, given.tensors, strict=True):
            if isinstance(value, Body):
                body = value
            elif body is None or view is None:
                body = self._sent_apart(value, layout)
            else:
                view[...] = value
            bodies.append(body)
        return bodies

    def _sent_apart(self, array: Array, layout: TensorDescriptor) -> Body:
        if (body := self._sharing(array, layout)) is None:
            body = self._engine.body(layout)
            body.storage.upload(
                self._engine.stream, np.ascontiguousarray(array).reshape(-1).view(np.uint8), 0
            )
        return body

    def _launch(
        self,
        program: Program,
        given: _Packed,
        made: _Packed,
        bodies: Sequence[Body],
        outputs: Sequence[Body],
        results: Sequence[Array],
    ) -> None:
        """Run on all the `bodies`, and wait. `outputs` that are outside the arena go to their `results`."""
        (sent, gathered), stream = self._arenas, self._engine.stream
        gathered.storage.check = None
        with sent.storage.uploading(stream, given.used[:0] if sent.is_shared else given.used):
            faults = program.run(stream, bodies, gathered.storage).faults
            self._fetch(made, outputs[: len(results)], results)
        for body in outputs:
            body.storage.verify()  # that no input was spoilt
        if code := int.from_bytes(made.used[:4], "little"):
            Failure(faults[code - 1]).report()
        self._is_clear = True

    def _sharing(self, array: Array, layout: TensorDescriptor) -> Body | None:
        engine, alignment = self._engine, max(self._engine.shared_alignment, FULL_ALIGNMENT)
        if not engine.shared_alignment or not array.flags.c_contiguous or address_of(array) % alignment:
            return None
        engine.pool.check(array.nbytes)
        return Body(layout, Storage(block_over(engine.context, array.reshape(-1).view(np.uint8))))

    def _fetch(self, made: _Packed, outputs: Sequence[Body], results: Sequence[Array]) -> None:
        stream, gathered, is_shared = self._engine.stream, self._arenas[1].storage, self._arenas[1].is_shared
        apart = [
            (body, result)
            for body, result in zip(outputs, results, strict=True)
            if body.storage is not gathered and not body.storage.exposed
        ]
        copying = None if is_shared else gathered.download(stream, made.used, 0, wait=not apart)
        if is_shared:
            stream.finish()
        for body, result in apart:
            body.storage.download(stream, result.reshape(-1).view(np.uint8), 0)
        del copying

    def _lay_out(
        self,
        key: object,
        inputs: Sequence[TensorDescriptor],
        outputs: Sequence[TensorDescriptor],
        may_grow: bool,
    ) -> tuple[_Packed, _Packed]:
        is_shared = self._arenas[0].is_shared
        sides = zip(
            (inputs, outputs),
            (_WORTH_SHARING,) * 2 if is_shared else (_SMALL_BYTES, _MOST_PINNED_BYTES),
            strict=True,
        )
        packed = []
        for side, (tensors, most) in enumerate(sides):
            offsets, end = list[int | None](), _ALIGNMENT * side  # the status word comes first
            for size in [byte_range(each)[1] for each in tensors]:
                fits = not size or (size <= most and end < _MOST_IN_ARENA)
                offsets.append(end if fits else None)
                end += _slot(size, is_shared and may_grow) * fits
            if end > self._arenas[side].host.size:
                self._arenas[side] = _Arena(self._engine, with_headroom(self._engine, end))
                self._layouts, self._is_clear = Recent(_LAYOUTS), False
            packed.append(_Packed(self._arenas[side], tensors, offsets, end))
        return self._layouts.put(key, (packed[0], packed[1]))


def _slot(size: int, may_grow: bool) -> int:
    """Gaps cost nothing where nothing is copied, and let a tensor grow a little before others move."""
    return round_up(size, max(_ALIGNMENT, power_of_two(size or 1) // 8 * may_grow))
