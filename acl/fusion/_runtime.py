"""ClWorkloadRuntime."""

from collections.abc import Mapping
from dataclasses import dataclass

from acl.core import (
    ArgumentTypeError,
    InvalidArgumentError,
    InvalidStateError,
    Signature,
    at_sizes,
    instance,
    integer,
)
from acl.fusion._explain import Explanation, explain
from acl.fusion._provisional import remade, sources
from acl.fusion._sketch import GpuWorkloadSketch
from acl.fusion._workload import MemoryType, TensorInfo
from acl.graph import Graph, Input
from acl.operators import Operator, open_context
from acl.runtime import ClQueue, ClTensor, Context, Program, Work, body_of, stream_of


@dataclass(frozen=True)
class AuxiliaryTensor:
    """A tensor between two kernels, and where it lies in the scratch memory. Others may reuse its place."""

    info: TensorInfo
    offset: int


def sketch_program(sketch: GpuWorkloadSketch) -> tuple[Context, Program, list[tuple[str, int]]]:
    """For the sketch as it is now, with the name and id of each of its tensors. Nothing is compiled."""
    context = open_context(instance("sketch", sketch, GpuWorkloadSketch).context.context)
    if not sketch._outputs and not sketch._writes:
        raise InvalidArgumentError("the sketch has no output; name one with sketch.output()")
    outputs = {f"output {id}": node for id, (_, node) in sketch._outputs.items()}
    writes = {f"tensor {info.id}": node for info, node in sketch._writes.items()}
    nodes = sources([*outputs.values(), *writes.values()])
    inputs = {f"tensor {node.id}": node for node in nodes if isinstance(node, Input)}
    for node in inputs.values():
        if node.id in sketch._blank or (f"tensor {node.id}" in writes and node.id in sketch._outputs):
            raise InvalidArgumentError(
                f"tensor {node.id} is an output of this sketch; use the value stored in it"
            )
    graph, signature = (
        Graph(inputs, outputs, writes),
        Signature({name: x.descriptor for name, x in inputs.items()}),
    )
    layouts = {f"output {id}": info.descriptor for id, (info, _) in sketch._outputs.items()}
    program = Program(
        context._engine, signature, list(outputs), lambda fixed: Work(remade(graph, fixed)), layouts
    )
    ids = [*((name, node.id) for name, node in inputs.items()), *zip(outputs, sketch._outputs, strict=True)]
    return context, program, ids


class ClWorkloadRuntime(Operator):
    """Runs a sketch on any tensors of the declared layouts. In a pack, a tensor's slot is its id."""

    _configured = False

    def __init__(self, sketch: GpuWorkloadSketch | None = None) -> None:
        if sketch is not None:
            self.configure(sketch)

    def configure(self, sketch: GpuWorkloadSketch) -> None:
        """Generate and compile the kernels for the sketch as it is now. This can be done once."""
        if self._configured:
            raise InvalidStateError("this ClWorkloadRuntime is already configured; make another")
        context, program, self._slots = sketch_program(sketch)
        self._configure(program)
        self._workload = workload = sketch.context
        offsets = dict(at_sizes(self._shown.compiled.recipe.offsets, self._shown.compiled.known.sizes))
        self._auxiliary = tuple(
            AuxiliaryTensor(TensorInfo(workload, node, MemoryType.AUXILIARY), offsets[name])
            for name, node in self._shown.compiled.grouping.buffers.items()
            if name in offsets
        )
        super().__init__(context)
        self._configured = True

    @property
    def context(self) -> Context:
        if not self._configured:
            raise InvalidStateError("this ClWorkloadRuntime has no sketch; call configure() first")
        return super().context

    @property
    def auxiliary_tensors(self) -> tuple[AuxiliaryTensor, ...]:
        """The tensors between kernels. The runtime allocates them itself, within `scratch_bytes`."""
        self._variant()
        return self._auxiliary

    def __call__(self, tensors: Mapping[TensorInfo | int, ClTensor], *, queue: ClQueue | None = None) -> None:
        """Enqueue the work, given the tensor for each user tensor's info or id."""
        context = self.context
        if not isinstance(tensors, Mapping):
            raise ArgumentTypeError(
                f"tensors must map infos or ids to tensors, not be a {type(tensors).__name__}"
            )
        slots = {}
        for key, tensor in tensors.items():
            if isinstance(key, TensorInfo) and key._workload is not self._workload:
                raise InvalidArgumentError(f"{key} belongs to another workload context")
            id = key.id if isinstance(key, TensorInfo) else integer("a tensor's id", key)
            if id < 0:
                raise InvalidArgumentError(
                    f"tensor {id} is virtual; sketch.output() gives one that is stored"
                )
            slots[id] = body_of(tensor, f"tensor {id}", context)
        self._run_slots(stream_of(queue, context), slots)

    def explain(self) -> Explanation:
        """Each kernel, with its operators, its config and its time on tensors of zeros."""
        variant = self._variant()
        return explain(self._program, variant, variant.compiled.known.sizes)

    def _release(self) -> None:
        self._auxiliary = self._workload = None  # type: ignore[assignment]
        super()._release()
