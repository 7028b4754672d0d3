"""Runner: the one path by which work reaches a queue."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from acl.cl import _process
from acl.cl._engine import Engine
from acl.cl._plan import Binding, Plan
from acl.cl._storage import Body
from acl.cl._stream import Stream
from acl.core._descriptor import TensorDescriptor, element_strides, may_overlap_itself
from acl.core._device import DeviceInfo
from acl.core._errors import InvalidArgumentError
from acl.core._recipe import FULL_ALIGNMENT, Recipe
from acl.kernels.elementwise._map import copy
from acl.writer._values import Operand

_MAX_PLANS = 256


class Layout(NamedTuple):
    """All that a kernel's code can depend on."""

    descriptor: TensorDescriptor
    alignment: int = FULL_ALIGNMENT

    def operand(self, buffer: str) -> Operand:
        return Operand(buffer, self.descriptor.dtype, element_strides(self.descriptor), self.alignment)


Generator = Callable[[Mapping[str, Layout]], Recipe]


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
        self._generate = generate
        self._in_place = [name in in_place for name in self.names]
        self._plans: dict[object, Plan] = {}
        self._last: tuple[Stream, list[object], Binding] | None = None

    def plan(self, layouts: Sequence[Layout]) -> Plan:
        key = tuple([(layout.descriptor._key, layout.alignment) for layout in layouts])
        plan = self._plans.get(key)
        if plan is None:
            named = dict(zip(self.names, layouts, strict=True))
            for name in self.names[self._inputs :]:
                if may_overlap_itself(named[name].descriptor):
                    raise InvalidArgumentError(
                        f"cannot write {name}, whose elements may share memory: {named[name].descriptor}"
                    )
            plan = Plan(self.engine, self._generate(named), self.names)
            if len(self._plans) >= _MAX_PLANS:
                self._plans = {}
            self._plans[key] = plan
        return plan

    def run(self, stream: Stream, bodies: Sequence[Body]) -> None:
        """Enqueue the work on the inputs and then the outputs in `bodies`."""
        if _process.forked:
            _process.refuse_after_fork()
        places = [body.place for body in bodies]
        engine = self.engine
        with engine.lock:
            last = self._last
            if hit := last is not None and last[0] is stream and last[1] == places:
                wait = self._enqueue(stream, bodies, last[2])
        if not hit:
            plan = self._plan_for(bodies)
            for position in range(self._inputs, len(bodies)):
                if self._is_aliased(bodies, position):
                    return self._run_by_copy(stream, bodies, position)
            with engine.lock:
                self._last = None
                binding = plan.binding(stream)
                binding.bind(bodies)
                self._last = stream, places, binding
                wait = self._enqueue(stream, bodies, binding)
        if wait or engine.blocking:
            stream.finish()
        return None

    def _plan_for(self, bodies: Sequence[Body]) -> Plan:
        for name, body in zip(self.names, bodies, strict=True):
            if body.place is None:
                body.require_memory(name)
        plan = self._plans.get(tuple([body.signature for body in bodies]))
        return plan or self.plan([Layout(body.descriptor, body.alignment) for body in bodies])

    def _is_aliased(self, bodies: Sequence[Body], position: int) -> bool:
        output = bodies[position]
        for other in range(position):
            if output.overlaps(bodies[other]):
                if other >= self._inputs:
                    raise InvalidArgumentError(f"{self.names[other]} and {self.names[position]} overlap")
                if not (self._in_place[other] and bodies[other].place == output.place):
                    return True
        return False

    def _run_by_copy(self, stream: Stream, bodies: Sequence[Body], position: int) -> None:
        """The output overlaps an input, so compute it elsewhere first."""
        output = bodies[position]
        spare = self.engine.body(output.descriptor)
        self.run(stream, [*bodies[:position], spare, *bodies[position + 1 :]])
        self.engine.service(copier).run(stream, (spare, output))

    def _enqueue(self, stream: Stream, bodies: Sequence[Body], binding: Binding) -> bool:
        """Returns whether the host can see one of the tensors, and so must wait for the work."""
        watched = False
        for position, body in enumerate(bodies):
            storage = body.storage
            if position >= self._inputs:
                if storage.read_only:
                    raise InvalidArgumentError(f"{self.names[position]} is read-only")
                storage.usage.write(stream)
            elif stream not in storage.usage.streams:
                storage.usage.read(stream)
            if storage.maps or storage.mirror is not None:
                watched = True
                push(stream, body)
        binding.enqueue()
        if watched:
            for body in bodies[self._inputs :]:
                pull(stream, body)
        return watched


def push(stream: Stream, body: Body) -> None:
    """Bring the buffer up to date with the tensor's mirror, if it has one."""
    if (mirror := body.storage.mirror) is not None:
        body.storage.upload(stream, mirror[body.start : body.end], body.start)


def pull(stream: Stream, body: Body) -> None:
    """Bring the tensor's mirror, if it has one, up to date with the buffer."""
    if (mirror := body.storage.mirror) is not None:
        body.storage.download(stream, mirror[body.start : body.end], body.start)


def copier(engine: Engine) -> Runner:
    """Copies and casts between tensors of one shape."""
    device: DeviceInfo = engine.info

    def generate(layouts: Mapping[str, Layout]) -> Recipe:
        source, destination = (layout.operand(name) for name, layout in layouts.items())
        shape = layouts["destination"].descriptor.shape
        return Recipe(() if 0 in shape else (copy(shape, source, destination, device),))

    return Runner(engine, ["source"], ["destination"], generate, in_place=["source"])
