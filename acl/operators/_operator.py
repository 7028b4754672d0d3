"""What operators share: packs, outputs, and the description of their kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from acl.core import (
    ArgumentTypeError,
    InvalidArgumentError,
    InvalidStateError,
    IOperator,
    IQueue,
    Recipe,
    TensorDescriptor,
    TensorPack,
    at_sizes,
    instance,
    require_layout,
)
from acl.runtime import Body, Context, Program, Stream, Variant, plan_ahead, stream_of


@dataclass(frozen=True)
class KernelInfo:
    """One launch of a run."""

    name: str
    source: str
    work_groups: int
    work_group_size: int


class Operator(IOperator):
    _context: Context | None
    _program: Program
    _shown: Variant  # the one that `kernels` describes
    _slots: Sequence[tuple[str, int]]  # the name and slot of each tensor of the program

    @property
    def context(self) -> Context:
        if self._context is None:
            raise InvalidStateError(f"this {type(self).__name__} is closed")
        return self._context

    @property
    def kernels(self) -> tuple[KernelInfo, ...]:
        """The launches of one run on fully aligned tensors, in order. With Dims, for large sizes."""
        return tuple(
            KernelInfo(launch.name, launch.source, launch.work_groups, launch.work_group_size)
            for launch in self._recipe().launches
            if not launch.on_rebind
        )

    @property
    def scratch_bytes(self) -> int:
        """The memory that a run needs beside its tensors. Operators on one queue share it."""
        return self._recipe().scratch_bytes

    def run(self, queue: IQueue | None, pack: TensorPack) -> None:
        context = self.context
        if not isinstance(pack, TensorPack) or pack._context is not context:
            instance("pack", pack, TensorPack)._require_owner("the pack", context)
        self._run_slots(stream_of(queue, context), pack._slots)

    def output_descriptors_for(self, pack: TensorPack) -> dict[int, TensorDescriptor]:
        """By slot, what a run on the pack's inputs would write. These have no Dims."""
        instance("pack", pack, TensorPack)._require_owner("the pack", self.context)
        return self._outputs_for(pack._slots)

    def _outputs_for(self, slots: Mapping[int, Body]) -> dict[int, TensorDescriptor]:
        count = len(self._program.signature.tensors)
        shapes = self._program.shapes(inputs := filled(slots, self._slots[:count]))
        for (name, _), body, wanted in zip(self._slots, inputs, shapes.inputs, strict=False):
            require_layout(name, body.descriptor, wanted)
        return {slot: each for (_, slot), each in zip(self._slots[count:], shapes.outputs, strict=True)}

    def _run_slots(self, stream: Stream, slots: Mapping[int, Body]) -> None:
        self._program.run(stream, filled(slots, self._slots))

    def _recipe(self) -> Recipe:
        compiled = self._variant().compiled
        return at_sizes(compiled.recipe, compiled.known.sizes)

    def _variant(self) -> Variant:
        """The one that describes the operator. Tuning may have replaced it."""
        self.context._engine  # noqa: B018 (raises if closed)
        return self._program.variants.get({}, self._shown.compiled.known.sizes) or self._shown

    def _configure(self, program: Program) -> None:
        self._program, self._shown = program, plan_ahead(program.signature, program.plan)

    def _release(self) -> None:
        self._program = self._shown = None  # type: ignore[assignment]


def open_context(context: Any) -> Context:
    if not isinstance(context, Context):
        raise ArgumentTypeError(f"the first argument must be a context, not {type(context).__name__}")
    context._open_engine()
    return context


def descriptor_argument(name: str, value: Any) -> TensorDescriptor:
    return instance(name, value, TensorDescriptor, "a tensor's is its .descriptor")


def new_body(context: Context, descriptor: TensorDescriptor) -> Body:
    """Memory for a result. It gets its handle after the run, so a failure leaves nothing in `refcount`."""
    return context._open_engine().body(descriptor)


def filled(slots: Mapping[int, Body], wanted: Sequence[tuple[str, int]]) -> list[Body]:
    try:
        return [slots[slot] for _, slot in wanted]
    except KeyError:
        missing = ", ".join(f"{int(slot)} ({name})" for name, slot in wanted if slot not in slots)
        raise InvalidArgumentError(f"the pack has no tensor in slot {missing}") from None
