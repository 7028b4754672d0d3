"""Runner: the one path by which work reaches a queue."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise

from acl.codegen import Operand
from acl.core import (
    DeviceInfo,
    InvalidArgumentError,
    Layout,
    Recipe,
    TensorDescriptor,
    may_overlap_itself,
)
from acl.kernels import copy
from acl.runtime import _process
from acl.runtime._engine import Engine
from acl.runtime._host import allocate_bytes, as_array
from acl.runtime._limits import fitted
from acl.runtime._plan import Binding, Plan
from acl.runtime._status import Check
from acl.runtime._storage import Body
from acl.runtime._stream import Stream

_MAX_PLANS = 256


Generator = Callable[[Mapping[str, Layout], DeviceInfo], Recipe]


class Runner:
    """Runs some work on any tensors: a plan for each set of layouts, built when first met.

    `generate` raises if it does not take the layouts. `in_place` names the inputs of which each element
    is read only by the work item that writes that same element of the output.
    """

    def __init__(
        self,
        engine: Engine,
        inputs: Sequence[str],
        outputs: Sequence[str],
        generate: Generator,
        in_place: Collection[str] = (),
    ) -> None:
        self.engine = engine
        self.names = (*inputs, *outputs)
        self._inputs = len(inputs)
        self._outputs = range(len(inputs), len(self.names))
        self._generate = generate
        self._in_place = [name in in_place for name in self.names]
        self._plans: dict[object, Plan] = {}
        # The places, signatures, plan, stream and binding of the latest run.
        self._last: tuple[list[object], list[object], Plan, Stream, Binding] | None = None

    def plan(self, layouts: Sequence[Layout]) -> Plan:
        key = tuple([(layout.descriptor._key, layout.alignment) for layout in layouts])
        plan = self._plans.get(key)
        if plan is None:
            named = dict(zip(self.names, layouts, strict=True))
            for name in self.names[self._inputs :]:
                require_distinct_elements(name, named[name].descriptor)
            engine = self.engine
            plan = fitted(engine.info, lambda device: Plan(engine, self._generate(named, device), self.names))
            if len(self._plans) >= _MAX_PLANS:
                self._plans = {}
            self._plans[key] = plan
        return plan

    def run(self, stream: Stream, bodies: Sequence[Body]) -> None:
        """Enqueue the work on the inputs and then the outputs in `bodies`."""
        if _process.forked:
            _process.refuse_after_fork()
        # This runs once for every operator call, so it makes few calls of its own.
        engine, last = self.engine, self._last
        places, signatures = [], []
        for body in bodies:
            places.append(body.place)
            signatures.append(body.signature)
        if last is not None and last[1] == signatures:
            plan, moved = last[2], last[0] != places
        else:
            plan, moved = self._plans.get(tuple(signatures)) or self._new_plan(bodies), True
        if moved and (aliased := self._aliased(bodies)):
            return self._run_by_copy(stream, bodies, aliased)
        with engine.lock:
            if last is not None and last is self._last and last[2] is plan and last[3] is stream:
                binding = last[4]
            else:
                binding, moved = plan.binding(stream), True
            if moved:
                self._last = None
                binding.bind(bodies)
                self._last = places, signatures, plan, stream, binding
            wait = self._enqueue(stream, bodies, binding)
        stream.credit -= len(plan.programs)
        if wait or engine.blocking:
            stream.finish()
            for position in self._outputs:
                bodies[position].storage.verify()
        elif stream.credit < 0:
            stream.pace()
        return None

    def _new_plan(self, bodies: Sequence[Body]) -> Plan:
        for name, body in zip(self.names, bodies, strict=True):
            body.require_memory(name)
        return self.plan([Layout(body.descriptor, body.alignment) for body in bodies])

    def _aliased(self, bodies: Sequence[Body]) -> set[int]:
        """The outputs that would overwrite an input while it is needed. No two outputs may overlap."""
        spans = []
        for position in self._outputs:
            if (body := bodies[position]).low < body.high:
                spans.append((body.high, body.low, position))
        if len(spans) > 1:
            spans.sort()
            for (high, _, one), (_, low, other) in pairwise(spans):
                if low < high:
                    first, second = sorted((one, other))
                    raise InvalidArgumentError(
                        f"{self.names[first]} and {self.names[second]} overlap or interleave in memory"
                    )
        aliased = set()
        for index in range(self._inputs):
            body = bodies[index]
            at = bisect_left(spans, (body.low + 1,))  # the first output that ends after this input starts
            while at < len(spans) and spans[at][1] < body.high and body.low < body.high:
                position = spans[at][2]
                if not (self._in_place[index] and body.place == bodies[position].place):
                    aliased.add(position)
                at += 1
        return aliased

    def _run_by_copy(self, stream: Stream, bodies: Sequence[Body], aliased: Collection[int]) -> None:
        """Some outputs overlap inputs, so compute them elsewhere first."""
        spares = {position: self.engine.body(bodies[position].descriptor) for position in aliased}
        self.run(stream, [spares.get(position, body) for position, body in enumerate(bodies)])
        for position, spare in spares.items():
            self.engine.service(copier).run(stream, (spare, bodies[position]))

    def _enqueue(self, stream: Stream, bodies: Sequence[Body], binding: Binding) -> bool:
        """Returns whether the host can see one of the tensors, and so must wait for the work."""
        for position in self._outputs:
            storage = bodies[position].storage
            if storage.read_only:
                raise InvalidArgumentError(f"{self.names[position]} is read-only")
            storage.version += 1
            storage.usage.write(stream)
        watched = doubted = False
        for body in bodies:
            storage = body.storage
            if stream not in storage.usage.streams:
                storage.usage.read(stream)
            if storage.maps or storage.mirror is not None:
                watched = True
                push(stream, body)
            if storage.check is not None:
                doubted = True
        check = binding.enqueue(open_checks(bodies, self._inputs) if doubted else ())
        if check is not None or doubted:
            for position in self._outputs:
                bodies[position].storage.check = check
        if watched:
            for body in bodies[self._inputs :]:
                pull(stream, body)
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


def push(stream: Stream, body: Body) -> None:
    """Bring the buffer up to date with the tensor's mirror, if it has one."""
    if (mirror := body.storage.mirror) is not None:
        body.storage.upload(stream, mirror[body.start : body.end], body.start)


def pull(stream: Stream, body: Body) -> None:
    """Bring the tensor's mirror, if it has one, up to date with the buffer."""
    descriptor, mirror = body.descriptor, body.storage.mirror
    if mirror is None:
        return
    if body.end - body.start == descriptor.nbytes:
        body.storage.download(stream, mirror[body.start : body.end], body.start)
    else:  # the gaps are not ours to write: another thread may be using them
        span = allocate_bytes(body.end - body.start, None)
        body.storage.download(stream, span, body.start)
        as_array(mirror, descriptor, body.offset)[...] = as_array(span, descriptor, body.offset - body.start)


def copier(engine: Engine) -> Runner:
    """Copies and casts between tensors of one shape."""

    def generate(layouts: Mapping[str, Layout], device: DeviceInfo) -> Recipe:
        source, destination = (Operand.of(name, layout) for name, layout in layouts.items())
        shape = layouts["destination"].descriptor.shape
        return Recipe(() if 0 in shape else (copy(shape, source, destination, device),))

    return Runner(engine, ["source"], ["destination"], generate, in_place=["source"])
