"""What the routines share: their operands, and the way from a template to a launch."""

from collections.abc import Mapping

from acl.codegen import Operand, Sampler, TemplateWriter, Vector, read_template
from acl.core import DataType, DeviceInfo, Launch, ceil_div
from acl.graph import Routine, memory_of
from acl.kernels.fused import Tensors


class Call:
    """One use of a routine. No extent of its inputs or of its result is 0."""

    def __init__(self, node: Routine, tensors: Tensors, device: DeviceInfo) -> None:
        memories = (memory_of(each, tensors.homes) for each in node.inputs)
        self.inputs = [tensors.operand(each) for each in memories if each is not None]
        self.out = tensors.operand(tensors.homes[node], written=True)
        self.shapes, self.shape, self.device = [each.shape for each in node.inputs], node.shape, device

    def items(self, on_a_gpu: int) -> int:
        """The size of a work-group."""
        return 1 if self.device.is_cpu else min(on_a_gpu, self.device.max_work_group_size)


class RoutineWriter(TemplateWriter):
    """Its templates take each load and store as a tag, so they serve any type and any strides."""

    def __init__(self, **sizes: int) -> None:
        super().__init__()
        for name, size in sizes.items():
            self.variables.scalar(name, "long", size)

    def read(self, name: str, operand: Operand, *coordinates: str, width: int = 1) -> str:
        """The declaration of `name`."""
        self.load(name, operand, Sampler(coordinates, width))
        return self.fragment()

    def write(self, name: str, operand: Operand, *coordinates: str, width: int = 1) -> str:
        self.store(Vector(name, operand.dtype, width), operand, Sampler(coordinates, width))
        return self.fragment()

    def scratch(self, name: str, ctype: str) -> str:
        """The address of a buffer that the recipe declares."""
        address = self.variables.address(Operand(name, DataType.UINT8, ()), (), written=True)
        return f"(global {ctype} *)({address})"

    def launch(self, template: str, tags: Mapping[str, str | int], groups: int, items: int) -> Launch:
        source = self.source(read_template(__package__, f"{template}.cl"), {**tags, "items": items})
        return Launch(template, source, groups, items, self.variables.arguments)

    def spread(self, template: str, tags: Mapping[str, str | int], count: int, call: Call) -> Launch:
        """For a template that does `count` separate tasks, with `{{each_task}}` before the body of one."""
        self.variables.scalar("tasks", "long", count)
        if not call.device.is_cpu:
            loop = "for (long task = get_global_id(0), once = task < tasks; once; once = 0)"
            items = call.items(128)
            return self.launch(template, {**tags, "each_task": loop}, ceil_div(count, items), items)
        groups = 4 * call.device.compute_units
        self.variables.scalar("share", "long", ceil_div(count, groups))
        first = "task = get_global_id(0) * share"
        loop = f"for (long {first}, last = min(task + share, tasks); task < last; task++)"
        return self.launch(template, {**tags, "each_task": loop}, groups, 1)
