"""The family whose work items share input pixels between neighbouring windows; see the two templates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from acl.codegen import (
    Sampler,
    TemplateWriter,
    Vector,
    expression,
    fetch_line,
    identity,
    read_template,
    register_type,
    wide_divide,
)
from acl.core import (
    FULL_ALIGNMENT,
    DataType,
    DeviceInfo,
    Launch,
    Recipe,
    ceil_div,
    common_factor,
    is_fixed,
    is_multiple,
    present,
    round_up,
    typical,
)
from acl.graph import Node, Resample, Slide, inverse, is_invertible, join, memory_of
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Recipes, fits, one_of
from acl.kernels._rates import Rates
from acl.kernels.elementwise import cpu_vector_width
from acl.kernels.fused import TAP_OPERATIONS, Emitter, GroupProblem, Place, taps

_MOST_TAPS, _MOST_STRIDE = 31, 8  # along one side
_MOST_UNROLLED = 400  # products, in the code for one block


@dataclass(frozen=True)
class WindowConfig(KernelConfig):
    """A work item makes `block_y` by `block_x` pixels of `width` channels. A work-group has `items`."""

    family = "window"
    width: int = 0
    block_y: int = 0
    block_x: int = 0
    items: int = 0


def slide_of(problem: GroupProblem) -> Slide:
    return next(each for each in problem.group.members if isinstance(each, Slide))


class WindowFamily(Family[GroupProblem, WindowConfig]):
    config_type, suits = WindowConfig, "any"

    def objections(self, config: WindowConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from one_of(config, width=(0, 1, 2, 4, 8, 16), block_y=range(5), block_x=range(17))
        yield from one_of(config, items=(0, 16, 32, 64, 128, 256))
        yield from fits(device, config.items, 0)

    def declines(self, problem: GroupProblem, config: WindowConfig, device: DeviceInfo) -> Iterator[str]:
        node, members = slide_of(problem), problem.group.members
        window = node.window
        if sum(isinstance(each, Slide | Resample) for each in members) > 1 or not is_invertible(
            members[node]
        ):
            yield "it takes one window, whose every element is used once"
        if not is_fixed(*window.taps, *window.stride) or window.dilation != (1, 1):
            yield "it takes a fixed window with no dilation"
        if max(window.taps) > _MOST_TAPS or max(window.stride) > _MOST_STRIDE:
            yield f"it takes windows of up to {_MOST_TAPS} and strides of up to {_MOST_STRIDE}"
        if node.size >= 1 << 30 or not all(window.image):
            yield "it takes under 2^30 elements, of images that are not empty"

    def search_space(self, device: DeviceInfo) -> Iterator[WindowConfig]:
        if device.is_cpu:
            return (WindowConfig(*each) for each in product((0, 16), (1, 2), (2, 4, 6, 8)))
        return (WindowConfig(*each) for each in product((2, 4, 8), (1, 2), (1, 2, 4, 7)))

    def cost(self, problem: GroupProblem, config: WindowConfig, device: DeviceInfo) -> float:
        node = slide_of(problem)
        if device.is_cpu and (
            node.kind != "weighted" or not is_multiple(node.shape[3], cpu_vector_width(device))
        ):
            # A pool gains nothing there. Partial vectors gain little, and take seconds to compile.
            return 1.1 * Rates.of(device).seconds(problem.traffic, problem.operations)
        saved = present(node.size) * taps(node) * (TAP_OPERATIONS - 1.5)
        return Rates.of(device).seconds(problem.traffic * 0.99, problem.operations - saved)

    def generate(self, problem: GroupProblem, config: WindowConfig, device: DeviceInfo) -> Recipes:
        return Recipes(Recipe((_launch(problem, _filled(problem, config, device), device),)))


def _filled(problem: GroupProblem, config: WindowConfig, device: DeviceInfo) -> WindowConfig:
    """With a value for each field that is 0."""
    node = slide_of(problem)
    (_, _, columns, channels), (_, across), stride = node.shape, node.window.taps, node.window.stride[1]
    overlaps = across > stride
    if device.is_cpu:
        width, longest = config.width or cpu_vector_width(device), 8 if overlaps else 4
    else:
        width = min(4 if across > 3 or _is_cramped(device) else 8, FULL_ALIGNMENT // max(2, problem.itemsize))
        width = config.width or (factor if (factor := common_factor(channels, width)) > 1 else width)
        # Longer blocks share more loads, but leave fewer work items to fill the device.
        spare = typical(node.size) // (width * Rates.of(device).items // 2)
        longest = max(1, min(32 // width // stride, spare)) if overlaps else 1
        longest = min(longest, 4) if _is_cramped(device) else longest
    even = ceil_div(present(columns), ceil_div(present(columns), longest)) if is_fixed(columns) else longest
    items = 1 if device.is_cpu else config.items or min(128, device.max_work_group_size)
    return WindowConfig(width, config.block_y or 1, config.block_x or even, items)


def _is_cramped(device: DeviceInfo) -> bool:
    """Other GPUs than NVIDIA's spill large blocks, and large windows if they are unrolled."""
    return not device.is_cpu and not device.sm_version


def _run(node: Slide, config: WindowConfig, device: DeviceInfo) -> int:
    """The pixels of a row that a CPU's work item takes: all, unless few rows would leave cores uneven."""
    images, rows, columns, _ = node.shape
    pieces = ceil_div(8 * device.compute_units, max(1, present(images * ceil_div(rows, config.block_y))))
    return round_up(ceil_div(columns, pieces), config.block_x)


def _launch(problem: GroupProblem, config: WindowConfig, device: DeviceInfo) -> Launch:
    writer, node, group = TemplateWriter(), slide_of(problem), problem.group
    emitter, window, scalar = (
        Emitter(writer, group, problem.tensors, device),
        node.window,
        writer.variables.scalar,
    )
    images, rows, columns, channels = node.shape
    for name, pair in {"image": window.image, "result": window.result, "before": window.before}.items():
        scalar(f"{name}_y", "int", pair[0])
        scalar(f"{name}_x", "int", pair[1])

    is_whole = is_multiple(channels, config.width)
    if device.is_cpu or not is_whole:
        scalar("channels", "int", channels)
    at = Sampler(("image", "y", "x", "channel"), config.width, limit=None if is_whole else "channels")
    count, rest = images, "item"
    sides = {"channel": (channels, config.width), "first_x": (columns, config.block_x)}
    if device.is_cpu:
        sides = {"start_x": (columns, _run(node, config, device))}
    divide = wide_divide if device.is_cpu else TemplateWriter.divide
    for name, (extent, step) in (sides | {"first_y": (rows, config.block_y)}).items():
        divide(writer, rest, f"{name}_blocks", ceil_div(extent, step), f"past_{name}", f"{name}_block")
        length = scalar("run", "int", step) if name == "start_x" else step
        writer.line(f"const int {name} = {name}_block * {length};")
        count, rest = count * ceil_div(extent, step), f"past_{name}"
    writer.line(f"const int image = {rest};")
    scalar("item_count", "int", count)
    tags: dict[str, str | int] = {"coordinates": writer.fragment(), "weights": ""}

    total, pixel = (Vector(name, node.dtype, config.width) for name in ("sums[i]", "pixel"))
    if node.kind == "weighted":
        tags |= {
            "weights": _weights(emitter, node, at),
            "combined": "fma(pixel, weights[i / BLOCK_X][tap_x], sums[i])",
        }
    else:
        tags["combined"] = expression("maximum" if node.kind == "max" else "add", node.dtype, (total, pixel))
    writer.line(f"pixel = {emitter.whole(node.inputs[0], Place(at)).name};")
    tags["load"] = writer.fragment()
    if device.is_cpu:
        tags["fetch_in"] = _fetch(emitter, node.inputs[0], Place(at))
        tags["fetch_out"] = _fetch(emitter, group.root, Place(at, inverse(group.members[node])))

    vector = register_type(node.dtype, config.width)  # DIVIDE may paste it into a function's name
    result = "results[i]" if device.is_cpu else "sums[i]"
    if node.kind == "mean":
        result = f"DIVIDE({vector}, {result}, {_divisor(writer, node)})"
    emitter.bound[node] = writer.declare("result", node.dtype, config.width, result)
    places = [
        (each, Place(at, join(group.members[each], inverse(group.members[node])))) for each in group.stored
    ]
    emitter.store_all(places)
    tags["epilogue"] = writer.fragment()

    block = config.block_y * config.block_x
    is_short = block * taps(node) * config.width <= _MOST_UNROLLED
    is_unrolled = config.block_y > 1 or (is_short and not (_is_cramped(device) and taps(node) > 9))
    tags |= {
        **vars(config),
        **dict(
            zip(("taps_y", "taps_x", "stride_y", "stride_x"), (*window.taps, *window.stride), strict=True)
        ),
        "vector": register_type(node.dtype, config.width),
        "nothing": identity("max" if node.kind == "max" else "sum", node.dtype),
        "unrolled_rows": "" if is_unrolled else 1,
    }
    source = writer.source(
        read_template(__package__, "window_cpu.cl" if device.is_cpu else "window.cl"), tags
    )
    return Launch(
        "fused_window", source, ceil_div(count, config.items), config.items, writer.variables.arguments
    )


def _fetch(emitter: Emitter, node: Node, place: Place) -> str:
    """Asks for the node's memory at a place, if strides lead there."""
    memory = memory_of(node, emitter.tensors.homes)
    if memory is None or (memory := memory.viewed(place.views)) is None:
        return ""
    operand = emitter.tensors.operand(memory, written=node is emitter.group.root)
    return (
        f"{fetch_line(emitter.writer)}({emitter.writer.variables.address(operand, place.at.coordinates)}, 1);"
    )


def _weights(emitter: Emitter, node: Slide, at: Sampler) -> str:
    """Loads the row of weights that each row of the block applies to one line of the input."""
    writer = emitter.writer
    writer.line("values weights[BLOCK_Y][TAPS_X];")
    writer.line("#pragma unroll")
    with writer.block("for (int i = 0; i < BLOCK_Y * TAPS_X; i++)"):
        tap_y = "BLOCK_Y == 1 ? line : clamp((int)line - i / TAPS_X * STRIDE_Y, 0, TAPS_Y - 1)"
        writer.line(
            f"const {'long' if emitter.device.is_cpu else 'int'} tap_y = {tap_y}, tap_x = i % TAPS_X;"
        )
        weight = emitter.whole(node.inputs[1], Place(replace(at, coordinates=("tap_y", "tap_x", "channel"))))
        writer.line(f"weights[i / TAPS_X][tap_x] = {weight.name};")
    return writer.fragment()


def _divisor(writer: TemplateWriter, node: Slide) -> str:
    for axis, (low, high) in zip("yx", node.counted, strict=True):
        first, end = (
            writer.variables.scalar(f"{name}_{axis}", "int", n) for name, n in [("low", low), ("high", high)]
        )
        corner, side = f"corner_{axis}", axis.upper()
        writer.line(f"const int {corner} = {axis} * STRIDE_{side} - before_{axis};")
        writer.line(f"const int count_{axis} = min({corner} + TAPS_{side}, {end}) - max({corner}, {first});")
    return "(float)(count_y * count_x)"
