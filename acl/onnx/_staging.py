"""Runs from the host and back. A small model on a GPU is as fast as its host, so this path does little."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from acl.core import Array, TensorDescriptor, round_up
from acl.runtime import (
    Binding,
    Body,
    Check,
    Failure,
    Plan,
    Storage,
    as_array,
    copier,
    host_view,
    open_checks,
    pinned_bytes,
)

_SMALL_BYTES, _ALIGNMENT = 1 << 16, 256
_MOST_PINNED_BYTES = 1 << 20  # past this, an H100's driver downloads just as fast into ordinary memory

T = TypeVar("T")


class Staging:
    """Buffers for a plan's inputs and outputs, with kernels that stay bound to them.

    A copy to or from the device costs as much as a launch. So small inputs share one buffer, and small
    outputs another with the status word. On a discrete device, those two pass through pinned memory.
    """

    def __init__(
        self,
        plan: Plan,
        inputs: Sequence[TensorDescriptor],
        outputs: Sequence[TensorDescriptor],
        arrange: Callable[[Sequence[Body], Sequence[Body]], list[Body]],
    ) -> None:
        self._engine = engine = plan.engine
        self._lock = threading.Lock()
        offsets, total = _packed(inputs, _SMALL_BYTES, 0)
        self._bundle, self._bundled = pinned_bytes(engine, total), engine.storage(total)
        self._bundle[:] = 0
        self._views = {place: as_array(self._bundle, inputs[place], at) for place, at in offsets.items()}
        self._inputs = self._bodies(inputs, self._bundled, offsets)

        offsets, total = _packed(outputs, _MOST_PINNED_BYTES, _ALIGNMENT)
        self._gathered = engine.storage(total)
        self._outputs = self._bodies(outputs, self._gathered, offsets)
        host = self._gathered.host
        self._landing = pinned_bytes(engine, total) if host is None else host
        self._word, self._is_clear = self._landing[:4].view(np.uint32), False
        self._landed = {place: as_array(self._landing, outputs[place], at) for place, at in offsets.items()}
        if host is not None:
            self._landed = dict(enumerate(map(host_view, self._outputs)))

        self.bodies = arrange(self._inputs, self._outputs)
        self._binding = Binding(plan, engine.stream, self._gathered)
        self._binding.bind(self.bodies)
        with engine.lock:
            for body in self._outputs:
                body.storage.usage.write(engine.stream)
            for body in self.bodies:
                body.storage.usage.read(engine.stream)

    def run(self, inputs: Sequence[Array | Body]) -> list[Array]:
        return self.with_inputs(inputs, self._compute)

    def with_inputs(self, inputs: Sequence[Array | Body], work: Callable[[Sequence[Check]], T]) -> T:
        """Call `work` with the inputs' checks. Its launches will find the inputs in `bodies`."""
        engine, tensors = self._engine, []
        with self._lock:
            for place, given in enumerate(inputs):
                if isinstance(given, Body):
                    tensors.append((given, self._inputs[place]))
                elif place in self._views:
                    self._views[place][...] = given
                else:
                    data = np.ascontiguousarray(given).reshape(-1).view(np.uint8)
                    self._inputs[place].storage.upload(engine.stream, data, 0)
            with self._bundled.uploading(engine.stream, self._bundle):
                return work(self._copy(tensors) if tensors else ())

    def _copy(self, pairs: Sequence[tuple[Body, Body]]) -> list[Check]:
        """Copy tensors to our buffers. Their checks are for this run alone, so do not stay there."""
        for pair in pairs:
            self._engine.service(copier).run(self._engine.stream, pair)
        copies = [copy for _, copy in pairs]
        checks = open_checks(copies, len(copies))
        for copy in copies:
            copy.storage.check = None
        return checks

    def _compute(self, earlier: Sequence[Check]) -> list[Array]:
        stream = self._engine.stream
        if not self._is_clear:
            self._gathered.upload(stream, np.zeros(4, np.uint8), 0)
        self._is_clear = False  # even if this run is interrupted
        with self._engine.lock:
            self._binding.launch()
        results = self._results()
        for check in earlier:
            check.verify()
        if code := self._word.item():
            Failure(self._binding.faults[code - 1]).report()
        self._is_clear = True
        return results

    def _results(self) -> list[Array]:
        stream, found = self._engine.stream, dict[int, Array]()
        if self._gathered.host is not None:
            stream.finish()
        elif len(self._landed) == len(self._outputs):
            self._gathered.download(stream, self._landing, 0)
        else:
            copying = self._gathered.download(stream, self._landing, 0, wait=False)
            for place, body in enumerate(self._outputs):
                if place not in self._landed:
                    found[place] = np.empty(body.descriptor.shape, body.descriptor.dtype.numpy)
                    body.storage.download(stream, found[place].reshape(-1).view(np.uint8), 0)
            del copying
        return [found[at] if at in found else self._landed[at].copy() for at in range(len(self._outputs))]

    def _bodies(
        self, tensors: Sequence[TensorDescriptor], shared: Storage, offsets: Mapping[int, int]
    ) -> list[Body]:
        return [
            Body(each, shared, offsets[place]) if place in offsets else self._engine.body(each)
            for place, each in enumerate(tensors)
        ]


def _packed(tensors: Sequence[TensorDescriptor], most: int, start: int) -> tuple[dict[int, int], int]:
    """By place, the offsets in one buffer of tensors of at most so many bytes; and that buffer's size."""
    offsets = {}
    for place, each in enumerate(tensors):
        if each.nbytes <= most and start < _MOST_PINNED_BYTES:
            offsets[place], start = start, start + round_up(each.nbytes, _ALIGNMENT)
    return offsets, start
