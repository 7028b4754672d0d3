"""KernelOperator: runs a kernel from acl.writer."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from acl.core import (
    ArgumentTypeError,
    DeviceInfo,
    IContext,
    Layout,
    Recipe,
    TensorDescriptor,
    UnsupportedConfigError,
    instance,
    integer,
    integers,
    require_plain,
)
from acl.operators._operator import Operator, filled, open_context
from acl.runtime import (
    Body,
    ClQueue,
    ClTensor,
    RecipeRunner,
    Stream,
    body_of,
    copier,
    stream_of,
)
from acl.writer import Kernel

GlobalSize: TypeAlias = int | Sequence[int] | Callable[..., int | Sequence[int]]

_WORK_GROUP_SIZE = 64


class KernelOperator(Operator):
    """Runs a kernel on any tensors of the declared types and ranks. In a pack, a tensor's slot is its id.

    `global_size` is one to three counts of work items, or a function that gives them from the tensors'
    descriptors. The kernel is compiled at the first run, and `kernels` describes the latest one.
    """

    def __init__(
        self, ctx: IContext, kernel: Kernel, global_size: GlobalSize, *, work_group_size: int | None = None
    ) -> None:
        context = open_context(ctx)
        engine, most = context._engine, context._engine.info.max_work_group_size
        instance("kernel", kernel, Kernel, "a KernelWriter's emit_kernel() makes one")
        group = None if work_group_size is None else integer("work_group_size", work_group_size)
        if group is not None and not 1 <= group <= most:
            raise UnsupportedConfigError(f"work_group_size is {group}; the device allows 1 to {most}")
        sizes = global_size if callable(global_size) else integers("global_size", global_size)
        self._kernel = kernel
        inputs = [each for each in kernel.tensors if each not in kernel.outputs]
        self._inputs = [(each.name, each.id) for each in inputs]
        self._outputs = [(each.name, each.id) for each in kernel.outputs]
        self._runner = RecipeRunner(
            engine,
            [each.variable for each in inputs],
            [each.variable for each in kernel.outputs],
            partial(_generate, kernel, sizes, group),
        )
        self._latest = Recipe()
        super().__init__(context)

    def __call__(self, *tensors: ClTensor, queue: ClQueue | None = None) -> None:
        """Enqueue the kernel, given its tensors in the order of their declaration."""
        context, declared = self.context, self._kernel.tensors
        if len(tensors) != len(declared):
            names = ", ".join(each.name for each in declared)
            raise ArgumentTypeError(
                f"{self._kernel.name} takes the tensors ({names}), but got {len(tensors)}"
            )
        slots = {
            each.id: body_of(given, each.name, context) for each, given in zip(declared, tensors, strict=True)
        }
        self._run_slots(stream_of(queue, context), slots)

    def _run_slots(self, stream: Stream, slots: Mapping[int, Body]) -> None:
        inputs, outputs = filled(slots, self._inputs), filled(slots, self._outputs)
        # Runner would write to a spare output instead, losing the elements that the kernel leaves alone.
        for position, body in enumerate(inputs):
            if any(max(body.low, each.low) < min(body.high, each.high) for each in outputs):
                engine, layout = self._runner.engine, body.descriptor
                inputs[position] = engine.body(TensorDescriptor(layout.shape, layout.dtype))
                engine.service(copier).run(stream, (body, inputs[position]))
        self._runner.run(stream, inputs + outputs)
        if (latest := self._runner._last) is not None:
            self._latest = latest[2].plan.recipe

    def _outputs_for(self, slots: Mapping[int, Body]) -> dict[int, TensorDescriptor]:
        raise UnsupportedConfigError(f"{self._kernel.name} writes tensors of any shape, which you choose")

    def _recipe(self) -> Recipe:
        self.context  # noqa: B018 (raises if closed)
        return self._latest

    def _release(self) -> None:
        self._runner = None  # type: ignore[assignment]


def _generate(
    kernel: Kernel,
    global_size: GlobalSize,
    group: int | None,
    layouts: Mapping[str, Layout],
    device: DeviceInfo,
) -> Recipe:
    descriptors = [layouts[each.variable].descriptor for each in kernel.tensors]
    for each in descriptors:
        require_plain(each)
    kernel._check(descriptors)
    sizes = integers("global_size", global_size(*descriptors) if callable(global_size) else global_size)
    launch = kernel._launch(descriptors, sizes, group or min(_WORK_GROUP_SIZE, device.max_work_group_size))
    return Recipe((launch,) if launch.work_groups else ())
