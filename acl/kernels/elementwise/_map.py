"""Kernels that treat each element alone: the general launch, and copying with a cast."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from acl.codegen import Operand, Sampler, TemplateWriter, read_template
from acl.core import (
    FLOATS,
    FULL_ALIGNMENT,
    DataType,
    DeviceInfo,
    Launch,
    ceil_div,
    common_factor,
    is_multiple,
    lesser,
    merge_axes,
    present,
    round_up,
)
from acl.kernels.elementwise._turn import crossing_axis, for_each_block

_CPU_STEPS = 1024
_MAX_WORK_GROUPS = 1 << 20


def for_each_element(
    name: str,
    shape: Sequence[int],
    itemsize: int,
    device: DeviceInfo,
    body: Callable[[TemplateWriter, Sampler], None],
    cpu_registers: int = 1,
    *,
    width: int = 0,
    steps: int = 0,
    items: int = 0,
) -> Launch:
    """A launch that runs `body` over a non-empty shape, in vectors suited to elements of `itemsize`."""
    *lines, columns = shape
    if device.is_cpu:
        width, steps, group = (
            width or cpu_vector_width(device, cpu_registers),
            steps or _CPU_STEPS,
            items or 1,
        )
    else:
        width, steps = width or _gpu_vector_width(columns, itemsize, bool(lines)), steps or 1
        group = items or min(128, device.max_work_group_size)
    pieces = ceil_div(columns, width * steps)
    items = math.prod(lines) * pieces
    index = "int" if items < 1 << 30 and columns < 1 << 30 else "long"

    writer = TemplateWriter()
    for parameter, value in (("items", items), ("pieces", pieces), ("columns", columns)):
        writer.variables.scalar(parameter, index, value)
    coordinates = writer.unravel("line", lines, "axis", index)
    tags: dict[str, str | int] = {"line_coordinates": writer.fragment()}
    body(
        writer,
        Sampler((*coordinates, "column"), width, limit=None if is_multiple(columns, width) else "columns"),
    )
    tags |= {"body": writer.fragment(), "name": name, "index": index}
    tags |= {"width": width, "steps": steps, "work_group_size": group}
    source = writer.source(read_template(__package__, "elementwise.cl"), tags)
    return Launch(
        name, source, lesser(ceil_div(items, group), _MAX_WORK_GROUPS), group, writer.variables.arguments
    )


def _gpu_vector_width(columns: int, itemsize: int, has_lines: bool) -> int:
    """A narrower vector that is aligned in every line is better than a wide one that is not."""
    widest = FULL_ALIGNMENT // itemsize
    return aligned if has_lines and (aligned := common_factor(columns, widest)) * itemsize >= 4 else widest


def cpu_vector_width(device: DeviceInfo, registers: int = 1) -> int:
    """Floats in SIMD registers, up to OpenCL's 16. Some drivers report 1, as they vectorise across items."""
    return min(16, registers * (device.vector_width if device.vector_width in (8, 16) else 4))


def copy(shape: Sequence[int], source: Operand, destination: Operand, device: DeviceInfo) -> Launch:
    """A strided copy, in the order of the destination's memory. Unless it casts, it keeps every bit."""
    order = sorted(range(len(shape)), key=lambda axis: -abs(present(destination.strides[axis])))
    layouts = [[operand.strides[axis] for axis in order] for operand in (source, destination)]
    extents, (reading, writing) = merge_axes([shape[axis] for axis in order], layouts)
    source = replace(source, strides=reading or (1,))
    destination = replace(destination, strides=writing or (1,))
    if source.dtype is destination.dtype and source.dtype in FLOATS:
        bits = DataType.UINT32 if source.dtype.itemsize == 4 else DataType.UINT16
        source, destination = replace(source, dtype=bits), replace(destination, dtype=bits)

    def body(writer: TemplateWriter, at: Sampler) -> None:
        writer.store(writer.cast("cast", writer.load_once(source, at), destination.dtype), destination, at)

    itemsize = max(source.dtype.itemsize, destination.dtype.itemsize)
    if (axis := crossing_axis(extents or (1,), [source.strides])) is not None:
        return for_each_block("copy", extents, axis, itemsize, device, body)
    return for_each_element("copy", extents or (1,), itemsize, device, body)


def counters(name: str, count: int, device: DeviceInfo) -> tuple[Launch, tuple[str, int]]:
    """The launch that first zeroes a state buffer of ints, and that buffer. Kernels must leave it so."""
    zeros = Operand(name, DataType.INT32, (1,))

    def body(writer: TemplateWriter, at: Sampler) -> None:
        writer.store(writer.declare("zero", zeros.dtype, at.width, "0"), zeros, at)

    count = round_up(count, 16)  # whole vectors, so that every count uses the same kernel
    launch = for_each_element("zero", (count,), 4, device, body)
    return replace(launch, on_rebind=True), (name, 4 * count)
