"""Runner: the one path by which work reaches a queue."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from acl.codegen import Operand
from acl.compiler import ArgumentLimitError, fitted, require_fit
from acl.core import (
    DeviceInfo,
    InvalidArgumentError,
    Layout,
    Recent,
    Recipe,
    Sizes,
    TensorDescriptor,
    UnsupportedConfigError,
    may_overlap_itself,
    require_plain,
)
from acl.kernels import copy
from acl.runtime import _process
from acl.runtime._engine import Engine
from acl.runtime._plan import Binding, Plan
from acl.runtime._status import Check
from acl.runtime._storage import Body, Storage, lent
from acl.runtime._stream import Stream

_MAX_JOBS = 256

Generator = Callable[[Mapping[str, Layout], DeviceInfo], Recipe]


@dataclass(eq=False)
class Job:
    """What a run does with tensors of certain layouts. The last `written` of the plan's are written.

    `gather` gives the plan's tensors from the caller's, if they differ. `in_place` has the positions of the
    inputs of which each element is read only by the work item that writes that same element of the output.
    The first `updated` of the written tensors are read too, or only partly written.
    """

    plan: Plan
    written: int
    sizes: Sizes = ()
    gather: Callable[[Stream, Sequence[Body]], Sequence[Body]] | None = None
    resident: Sequence[Body] = ()
    in_place: Collection[int] = ()
    updated: int = 0


class Runner(ABC):
    """Runs some work on any tensors, with a job for each set of layouts. `names` are for errors."""

    def __init__(self, engine: Engine, names: Sequence[str]) -> None:
        self.engine, self.names = engine, names
        self._forget_jobs()

    @abstractmethod
    def _job(self, layouts: Sequence[Layout], stream: Stream) -> Job:
        """Raises if the work does not take the layouts."""

    def _forget_jobs(self) -> None:
        self._jobs: Recent[object, Job] = Recent(_MAX_JOBS)
        # The places, signatures, job, stream and binding of the latest run.
        self._last: tuple[list[object], list[object], Job, Stream, Binding] | None = None

    def run(self, stream: Stream, given: Sequence[Body], status: Storage | None = None) -> Binding:
        """Enqueue the work on the inputs and then the outputs. `status` is for `Binding.enqueue`."""
        if _process.forked:
            _process.refuse_after_fork()
        # This runs once for every operator call, so it makes few calls of its own.
        engine, last, bodies = self.engine, self._last, given
        places, signatures = [], []
        for body in given:
            places.append(body.place)
            signatures.append(body.signature)
        if last is not None and last[3] is stream and last[1] == signatures:
            job = last[2]
        else:
            last, job = (
                None,
                self._jobs.get(key := (stream.tuning, *signatures)) or self._new_job(key, given, stream),
            )
        if job.gather is not None:
            bodies = job.gather(stream, given)
            places = [body.place for body in bodies]
        moved = last is None or last[0] != places
        if moved and (aliased := _aliased(job, bodies)):
            return self._run_by_copy(stream, given, aliased)
        with engine.lock:
            if last is not None and last is self._last:
                binding = last[4]
            else:
                self._last = None
                binding, moved = _bound(job, stream), True
            if moved:
                self._last = None
                binding.bind(bodies)
                self._last = places, signatures, job, stream, binding
            wait = _enqueue(stream, job, bodies, binding, status)
        stream.credit -= len(job.plan.programs)
        if wait or engine.blocking:
            stream.finish()
            for body in bodies[len(bodies) - job.written :] if status is None else ():
                body.storage.verify()
        elif stream.credit < 0:
            stream.pace()
        return binding

    def _new_job(self, key: object, bodies: Sequence[Body], stream: Stream) -> Job:
        for name, body in zip(self.names, bodies, strict=True):
            if body.place is None:
                body.require_memory(name)
        job = self._job([Layout(body.descriptor, body.alignment) for body in bodies], stream)
        return self._jobs.put(key, job)

    def _run_by_copy(self, stream: Stream, bodies: Sequence[Body], aliased: Collection[int]) -> Binding:
        """Some outputs overlap inputs, so compute them elsewhere first."""
        spares = {len(bodies) + place: self.engine.body(bodies[place].descriptor) for place in aliased}
        binding = self.run(stream, [spares.get(position, body) for position, body in enumerate(bodies)])
        for position, spare in spares.items():
            self.engine.service(copier).run(stream, (spare, bodies[position]))
        return binding


class RecipeRunner(Runner):
    """For work that is no graph. `generate` raises if it does not take the layouts."""

    def __init__(
        self,
        engine: Engine,
        inputs: Sequence[str],
        outputs: Sequence[str],
        generate: Generator,
        in_place: bool = False,
    ) -> None:
        super().__init__(engine, (*inputs, *outputs))
        self._inputs, self._generate, self._in_place = len(inputs), generate, in_place

    def _job(self, layouts: Sequence[Layout], stream: Stream) -> Job:
        engine, named = self.engine, dict(zip(self.names, layouts, strict=True))
        for name in self.names[self._inputs :]:
            require_distinct_elements(name, named[name].descriptor)

        def build(device: DeviceInfo) -> Plan:
            recipe = self._generate(named, device)
            for launch in recipe.launches:
                try:
                    require_fit(launch, device, engine.unbuildable)
                except ArgumentLimitError as error:
                    raise UnsupportedConfigError(str(error)) from None
            return Plan(engine, recipe, self.names)

        in_place = range(self._inputs if self._in_place else 0)
        return Job(fitted(engine.info, build), len(layouts) - self._inputs, in_place=in_place)


def _bound(job: Job, stream: Stream) -> Binding:
    """The binding, with all but the run's own tensors. Call it under the engine's lock."""
    binding = job.plan.binding(stream)
    binding.resize(job.sizes)
    if job.resident and binding.resident is not job.resident:
        for body in job.resident:
            body.storage.usage.read(stream)
        binding.bind(job.resident, len(job.plan.tensors) - len(job.resident))
        binding.resident = job.resident
    return binding


def _aliased(job: Job, bodies: Sequence[Body]) -> set[int]:
    """Counted from the end, the outputs that would overwrite a needed input. No two may overlap."""
    spans, inputs, names = [], len(bodies) - job.written, job.plan.tensors
    for position in range(inputs, len(bodies)):
        if (body := bodies[position]).low < body.high:
            spans.append((body.high, body.low, position))
    if len(spans) > 1:
        spans.sort()
        for (high, _, one), (_, low, other) in pairwise(spans):
            if low < high:
                first, second = sorted((one, other))
                raise InvalidArgumentError(
                    f"{names[first]} and {names[second]} overlap or interleave in memory"
                )
    aliased = set()
    for index in range(inputs):
        body = bodies[index]
        at = bisect_left(spans, (body.low + 1,))  # the first output that ends after this input starts
        while at < len(spans) and spans[at][1] < body.high and body.low < body.high:
            position = spans[at][2]
            if position < inputs + job.updated:
                raise InvalidArgumentError(
                    f"{names[position]} is written, and shares memory with {names[index]}; "
                    "pass one tensor, and take the views from it"
                )
            if not (index in job.in_place and body.place == bodies[position].place):
                aliased.add(position - len(bodies))
            at += 1
    return aliased


def _enqueue(
    stream: Stream, job: Job, bodies: Sequence[Body], binding: Binding, status: Storage | None
) -> bool:
    """Returns whether the host can see one of the tensors, and so must wait for the work."""
    inputs = len(bodies) - job.written
    outputs = bodies[inputs:]
    for body in outputs:
        storage = body.storage
        if storage.read_only:
            raise InvalidArgumentError(f"{job.plan.tensors[inputs + outputs.index(body)]} is read-only")
        storage.version += 1
        storage.usage.write(stream)
    watched = doubted = False
    for body in bodies:
        storage = body.storage
        if stream not in storage.usage.streams:
            storage.usage.read(stream)
        if storage.window is not None:
            watched = True
        if storage.check is not None:
            doubted = True
    earlier = open_checks(bodies, inputs) if doubted else ()
    if watched:
        with lent(stream, bodies, outputs) as watched:
            check = binding.enqueue(earlier, status)
    else:
        check = binding.enqueue(earlier, status)
    if check is not None or doubted:
        for body in outputs:
            body.storage.check = check
    return watched


def open_checks(bodies: Sequence[Body], read: int) -> list[Check]:
    """The checks that a run inherits, if it reads the first `read` tensors and writes the others.

    A run may write only part of some memory, so a fault there stays until somebody has been told of it.
    """
    found = {}
    for position, body in enumerate(bodies):
        if (check := body.storage.check) is None:
            continue
        if check.passed:
            body.storage.check = None
        elif position < read or not check.was_reported:
            found[check] = True
    return list(found)


def require_distinct_elements(name: str, output: TensorDescriptor) -> None:
    if may_overlap_itself(output):
        raise InvalidArgumentError(f"cannot write {name}, whose elements may share memory: {output}")


def copier(engine: Engine) -> Runner:
    """Copies and casts between tensors of one shape."""

    def generate(layouts: Mapping[str, Layout], device: DeviceInfo) -> Recipe:
        require_plain(layouts["source"].descriptor)
        source, destination = (Operand.of(name, layout) for name, layout in layouts.items())
        shape = layouts["destination"].descriptor.shape
        return Recipe(() if 0 in shape else (copy(shape, source, destination, device),))

    return RecipeRunner(engine, ["source"], ["destination"], generate, in_place=True)
