"""Pooling, depthwise convolution and resizing of NHWC images, on vectors of channels."""

from dataclasses import replace

from acl.codegen import RunningSum, Sampler, Vector, expression, grouped, identity, splat
from acl.core import is_fixed
from acl.graph import Resample, Slide
from acl.kernels.fused._base import BaseEmitter, Place

_MOST_UNROLLED = 7


def slide(emitter: BaseEmitter, node: Slide, at: Sampler) -> Vector:
    writer, window = emitter.writer, node.window
    image, *pixel, channel = at.coordinates

    def pair(hint: str, values: tuple[int, ...]) -> list[str]:
        return [emitter.parameter(f"{hint}_{axis}", value) for axis, value in zip("yx", values, strict=True)]

    stride, before, extent = (
        pair("stride", window.stride),
        pair("before", window.before),
        pair("image", window.image),
    )
    dilation = ["1", "1"] if window.dilation == (1, 1) else pair("dilation", window.dilation)
    # A GPU overlaps the loads of a loop only if it is unrolled.
    is_unrolled = not emitter.device.is_cpu and is_fixed(*window.taps) and max(window.taps) <= _MOST_UNROLLED
    taps = [*map(str, window.taps)] if is_unrolled else pair("taps", window.taps)
    corner = [emitter.let("corner", f"{grouped(pixel[i])} * {stride[i]} - {before[i]}") for i in (0, 1)]
    tap = [emitter.name("tap_y"), emitter.name("tap_x")]
    total, count = Vector(emitter.name(), node.dtype, at.width), emitter.name("count")
    if node.kind == "max":
        writer.line(f"{total.type} {total.name} = {identity('max', node.dtype)};")
    else:
        running = RunningSum(writer, total, window.taps[0] * window.taps[1])
    if node.kind == "mean":
        writer.line(f"int {count} = 0;")

    loops = [f"for (int {tap[i]} = 0; {tap[i]} < {taps[i]}; {tap[i]}++)" for i in (0, 1)]
    loops = [f'_Pragma("unroll") {each}' for each in loops] if is_unrolled else loops
    with emitter.block(loops[0]), emitter.block(loops[1]):
        y, x = (emitter.let("at", f"{corner[i]} + {tap[i]} * {dilation[i]}") for i in (0, 1))
        if node.kind == "mean":
            low, high = (pair("counted", ends) for ends in zip(*node.counted, strict=True))
            writer.line(
                f"{count} += {y} >= {low[0]} && {y} < {high[0]} && {x} >= {low[1]} && {x} < {high[1]};"
            )
        inside = f"{y} >= 0 && {y} < {extent[0]} && {x} >= 0 && {x} < {extent[1]}"
        if emitter.device.is_cpu:
            writer.line(f"if (!({inside})) continue;")
        # Only the load is under the test, so that a GPU need not branch, and overlaps the loads of all taps.
        vector = Vector(emitter.name(), node.dtype, at.width)
        nothing = identity("max" if node.kind == "max" else "sum", node.dtype)
        writer.line(f"{vector.type} {vector.name} = {nothing};")
        with emitter.block(f"if ({inside})"):
            loaded = emitter.value(node.inputs[0], Place(replace(at, coordinates=(image, y, x, channel))))
            writer.line(f"{vector.name} = {splat(loaded, at.width)};")
        if node.kind == "weighted":
            weight = emitter.value(node.inputs[1], Place(replace(at, coordinates=(*tap, channel), axis=2)))
            running.add(vector.name, splat(weight, at.width))
        elif node.kind == "mean":
            running.add(vector.name)
        else:
            writer.line(f"{total.name} = {expression('maximum', node.dtype, (total, vector))};")
    if node.kind == "mean":
        writer.line(f"{total.name} = DIVIDE({total.type}, {total.name}, (float){count});")
    return total


def resample(emitter: BaseEmitter, node: Resample, at: Sampler) -> Vector:
    """Positions are worked out in integers, so that one which lies on a pixel's edge never rounds astray."""
    source = node.inputs[0]
    image, *pixel, channel = at.coordinates
    nears, fars, weights = [], [], []
    for place, extent, (scale, shift, divisor) in zip(pixel, source.shape[1:3], node.maps, strict=True):
        ctype = "int" if sum(node.shape[1:3]) * scale + abs(shift) + extent * divisor < 1 << 31 else "long"
        scaled = f"{grouped(place)} * {emitter.parameter('scale', scale, ctype)}"
        last, step = (
            emitter.parameter("last", extent - 1, ctype),
            emitter.parameter("divisor", divisor, ctype),
        )
        moved = f"({ctype})({scaled} + {emitter.parameter('shift', shift, ctype)})"
        position = emitter.let("position", f"clamp({moved}, ({ctype})0, {last} * {step})", ctype)
        nears.append(emitter.let("at", f"{position} / {step}"))
        if node.linear:
            fars.append(emitter.let("at", f"{nears[-1]} + ({nears[-1]} < {last})"))
            weights.append(
                emitter.let("weight", f"(float)({position} - {nears[-1]} * {step}) / {step}", "float")
            )

    def read(y: str, x: str) -> Vector:
        return emitter.whole(source, Place(replace(at, coordinates=(image, y, x, channel))))

    def blend(near: Vector, far: Vector, weight: str) -> Vector:
        text = f"{near.name} * (1.0f - {weight}) + {far.name} * {weight}"
        return emitter.writer.declare(emitter.name(), node.dtype, at.width, text)

    if not node.linear:
        return read(*nears)
    upper, lower = (blend(read(y, nears[1]), read(y, fars[1]), weights[1]) for y in (nears[0], fars[0]))
    return blend(upper, lower, weights[0])
