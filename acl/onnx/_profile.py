"""When each kernel of one run began and ended, by the device's own clock."""

from collections.abc import Callable, Sequence
from ctypes import byref, c_void_p
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyopencl as cl

from acl.core import Layout, at_sizes
from acl.kernels import KernelConfig
from acl.runtime import Binding, Body, Program, Shapes, Stream, driver, failure

_RUNS = 5


@dataclass(frozen=True)
class KernelTime:
    """One launch. `start` is in seconds from that of the first."""

    name: str
    operators: tuple[str, ...]  # of acl.ops
    nodes: tuple[str, ...]  # of the model
    shape: tuple[int, ...]  # of its result
    config: KernelConfig | None
    start: float
    seconds: float


@dataclass(frozen=True)
class Profile:
    """The kernels of one run, in order, each launched alone."""

    device: str
    kernels: tuple[KernelTime, ...]

    @property
    def seconds(self) -> float:
        """From the start of the first kernel to the end of the last."""
        return max((each.start + each.seconds for each in self.kernels), default=0.0)

    def trace(self) -> dict[str, Any]:
        """In Chrome's Trace Event Format. Saved as JSON, it opens in Perfetto."""
        track = {"pid": 1, "tid": 1}
        events: list[object] = [{**track, "ph": "M", "name": "thread_name", "args": {"name": self.device}}]
        for each in self.kernels:
            details = {"kernel": each.name, "nodes": list(each.nodes), "shape": list(each.shape)}
            details |= {"config": str(each.config)} if each.config else {}
            times = {"ts": round(each.start * 1e6, 3), "dur": round(each.seconds * 1e6, 3)}
            events.append({**track, **times, "ph": "X", "name": ", ".join(each.operators), "args": details})
        return {"traceEvents": events, "otherData": {"format": "acl-trace", "version": 1}}


def profile(program: Program, shapes: Shapes, inputs: Sequence[Body]) -> Profile:
    engine = program.engine
    with driver("create a queue that profiles"):
        timed = cl.command_queue_properties.PROFILING_ENABLE
        stream = Stream(cl.CommandQueue(engine.context, engine.device, timed))
    bodies = [*inputs, *map(engine.body, shapes.outputs)]
    variant = program.variant(shapes, [Layout(body.descriptor, body.alignment) for body in bodies])
    compiled, binding = variant.compiled, variant.unchained(program.names, shapes.sizes).run(stream, bodies)
    for body in bodies:
        body.storage.verify()
    engine.stream.finish()
    spans, kernels = iter(_time_launches(binding, stream)), []
    for step in compiled.steps:
        members = sorted(step.members, key=lambda each: each.serial)
        names = tuple(dict.fromkeys(each.origin for each in members if each.origin))
        work = tuple(name for name in step.operators if name != "store") or ("copy",)
        shape, config = at_sizes(step.group.root.shape, shapes.sizes), step.config
        kernels += [
            KernelTime(launch.name, work, names, shape, config, *next(spans))
            for launch in step.recipe.launches
            if not launch.on_rebind
        ]
    return Profile(engine.info.name, tuple(kernels))


def joined(parts: Sequence[Profile]) -> Profile:
    """The stages of a run one after another, without the host's time between them."""
    kernels, start = list[KernelTime](), 0.0
    for part in parts:
        kernels += [replace(each, start=start + each.start) for each in part.kernels]
        start += part.seconds
    return Profile(parts[0].device, tuple(kernels))


def _time_launches(binding: Binding, stream: Stream) -> list[tuple[float, float]]:
    """The start and the length of each launch, in the median run of a few."""
    runs = []
    for _ in range(_RUNS):
        stream.finish()
        events = [_recorded(launch, kernel.name) for launch, kernel in binding._steady]
        stream.finish()
        with driver("read the times of kernels"):
            spans = [(event.profile.start, event.profile.end) for event in events]
        runs.append([((start - spans[0][0]) / 1e9, (end - start) / 1e9) for start, end in spans])
    return sorted(runs, key=lambda run: sum(run[-1]) if run else 0)[_RUNS // 2]


def _recorded(launch: Callable[[], int], name: str) -> cl.Event:
    """Make a plan's call of clEnqueueNDRangeKernel, whose last argument is the place for an event."""
    assert isinstance(launch, partial)
    event = c_void_p()
    if code := launch.func(*launch.args[:-1], byref(event)):
        raise failure(f"launch the kernel {name}", code)
    return cl.Event.from_int_ptr(event.value or 0, retain=False)
