"""Runs from the host and back. A small model on a GPU is as fast as its host, so this path does little."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from acl.cl._host import as_array
from acl.cl._pinned import pinned_bytes
from acl.cl._plan import Binding, Plan
from acl.cl._runner import copier, open_checks
from acl.cl._status import Check
from acl.cl._storage import Body
from acl.core._descriptor import TensorDescriptor
from acl.core._dtypes import Array
from acl.kernels._sizes import round_up

_SMALL_BYTES, _ALIGNMENT = 1 << 16, 256
_MOST_PINNED_BYTES = 1 << 20  # past this, an H100's driver downloads just as fast into ordinary memory

T = TypeVar("T")


class Staging:
    """Buffers for a plan's inputs and outputs, with kernels that stay bound to them.

    Small inputs share one buffer, since a copy to the device costs as much as a launch. On a discrete
    device, they and the smaller outputs pass through pinned memory.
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
        offsets, total = {}, 0
        for place, each in enumerate(inputs):
            if 0 < each.nbytes <= _SMALL_BYTES:
                offsets[place], total = total, total + round_up(each.nbytes, _ALIGNMENT)
        self._bundle, self._bundled = pinned_bytes(engine, total), engine.storage(total)
        self._bundle[:] = 0
        pinned = [each.nbytes for each in outputs if each.nbytes <= _MOST_PINNED_BYTES]
        self._landing = pinned_bytes(engine, 0 if engine.shared_alignment else max(pinned, default=0))
        self._views = {place: as_array(self._bundle, inputs[place], at) for place, at in offsets.items()}
        self._inputs = [
            Body(each, self._bundled, offsets[place]) if place in offsets else engine.body(each)
            for place, each in enumerate(inputs)
        ]
        self._outputs = [(engine.body(each), each.shape, each.dtype.numpy) for each in outputs]
        self._waits = any(each.nbytes for each in outputs)  # to download them
        self.bodies = arrange(self._inputs, [body for body, _, _ in self._outputs])
        self._binding = Binding(plan, engine.stream)
        self._binding.bind(self.bodies)
        with engine.lock:
            for body, _, _ in self._outputs:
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
        engine, results = self._engine, []
        with engine.lock:
            check = self._binding.enqueue(earlier)
            reading = engine.stream.begin_reading() if check is not None and self._waits else None
        for body, shape, dtype in self._outputs:
            results.append(result := np.empty(shape, dtype))
            data = result.reshape(-1).view(np.uint8)
            if data.size <= self._landing.size:
                body.storage.download(engine.stream, landed := self._landing[: data.size], 0)
                data[:] = landed
            else:
                body.storage.download(engine.stream, data, 0)
        if check is not None:
            engine.stream.end_reading(reading)
            check.verify()
        return results
