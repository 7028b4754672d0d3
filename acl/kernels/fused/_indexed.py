"""Pad, concat and gather: index arithmetic inside whichever kernel wants their elements."""

from dataclasses import replace
from itertools import accumulate

from acl.codegen import Sampler, Vector, keep_lanes, splat
from acl.core import CODES, DataType, common_factor, is_multiple, same
from acl.graph import Concat, Gather, Node, Pad, Positions, Resample, Scatter, Slide
from acl.kernels.fused import _windows
from acl.kernels.fused._base import BaseEmitter, Place
from acl.kernels.fused._coordinates import narrowed
from acl.kernels.fused._faults import index_fault


def write(emitter: BaseEmitter, node: Node, at: Sampler) -> Vector | None:
    """The node's elements at `at`, or None if they must be asked for lane by lane."""
    if isinstance(node, Positions):
        lanes = f" + (long{at.width})({', '.join(map(str, range(at.width)))})" * (at.width > 1)
        return emitter.writer.declare(
            emitter.name(), node.dtype, at.width, f"(long)({at.coordinates[0]}){lanes}"
        )
    if isinstance(node, Pad):
        return _pad(emitter, node, at)
    if isinstance(node, Concat):
        return _concat(emitter, node, at)
    if isinstance(node, Gather):
        return _gather(emitter, node, at)
    if at.width > 1 and at.axis != 3:
        return None
    if isinstance(node, Slide):
        return _windows.slide(emitter, node, at)
    assert isinstance(node, Resample)
    return _windows.resample(emitter, node, at)


def _pad(emitter: BaseEmitter, node: Pad, at: Sampler) -> Vector | None:
    source, constant = node.inputs[0], node.mode == "constant"
    padded = [axis for axis, extent in enumerate(source.shape) if extent != node.shape[axis]]
    along = at.width > 1 and at.axis in padded
    if along and (not constant or not is_multiple(node.before[at.axis], at.width)):
        return None
    coordinates, inside, limit = list(at.coordinates), [], at.limit
    for axis in padded:
        extent = emitter.parameter("extent", source.shape[axis])
        moved = emitter.let("at", f"{coordinates[axis]} - {emitter.parameter('before', node.before[axis])}")
        if node.mode == "edge" or (not constant and source.shape[axis] == 1):
            moved = emitter.let("at", f"clamp({moved}, ({emitter.index})0, {extent} - 1)")
        elif node.mode == "wrap":
            moved = emitter.let("at", f"({moved} % {extent} + {extent}) % {extent}")
        elif node.mode == "reflect":
            turn = emitter.let("at", f"abs({moved}) % (2 * {extent} - 2)")
            moved = emitter.let("at", f"min({turn}, 2 * {extent} - 2 - {turn})")
        coordinates[axis] = moved
        inside.append(f"{moved} >= 0 && {moved} < {extent}")
        if along and axis == at.axis:
            limit = None if is_multiple(source.shape[axis], at.width) else extent
            if at.limit is not None:
                left = f"({emitter.index})({at.limit} - {at.coordinates[axis]})"
                limit = emitter.let("end", f"min({extent}, {moved} + {left})")
    within = replace(at, coordinates=tuple(coordinates), limit=limit)
    if not constant:
        return emitter.value(source, Place(within))
    result, fill = Vector(emitter.name(), node.dtype, at.width), emitter.value(node.inputs[1], Place(at)).name
    emitter.writer.line(f"{result.type} {result.name} = {fill};")
    with emitter.block(f"if ({' && '.join(inside)})"):
        vector = emitter.value(source, Place(within))
        text = splat(vector, at.width)
        if along and limit is not None:
            text = keep_lanes(vector, at.width, f"{limit} - {coordinates[at.axis]}", fill)
        emitter.writer.line(f"{result.name} = {text};")
    return result


def _concat(emitter: BaseEmitter, node: Concat, at: Sampler) -> Vector | None:
    starts = list(accumulate((part.shape[node.axis] for part in node.inputs[:-1]), initial=0))
    along = at.width > 1 and at.axis == node.axis
    if along and common_factor(*starts) % at.width:
        return None
    result, position = Vector(emitter.name(), node.dtype, at.width), at.coordinates[node.axis]
    emitter.writer.line(f"{result.type} {result.name};")
    for part, start in reversed(list(zip(node.inputs, starts, strict=True))):
        first = emitter.parameter("start", start) if start else "0"
        header = f"if ({position} >= {first})" if start else ""
        with emitter.block(header if start == starts[-1] else f"else {header}".strip()):
            coordinates = list(at.coordinates)
            coordinates[node.axis] = emitter.let("at", f"{position} - {first}")
            limit = f"({at.limit} - {first})" if along and at.limit is not None else at.limit
            vector = emitter.value(part, Place(replace(at, coordinates=tuple(coordinates), limit=limit)))
            emitter.writer.line(f"{result.name} = {splat(vector, at.width)};")
    return result


def _gather(emitter: BaseEmitter, node: Gather, at: Sampler) -> Vector | None:
    """A negative index counts from the end. One that is still out of range reads nothing."""
    source, indices, *fill = node.inputs
    end = node.axis + len(indices.shape)
    if at.width > 1 and node.axis <= at.axis < end:
        is_table = indices.dtype in CODES and same(source.shape, (256,))
        return _look_up(emitter, source, indices, at) if is_table else None
    chosen, extent = _chosen(emitter, node, indices, at, source.shape[node.axis], bool(fill))
    result = Vector(emitter.name(), node.dtype, at.width)
    otherwise = emitter.value(fill[0], Place(at)).name if fill else "0"
    emitter.writer.line(f"{result.type} {result.name} = {otherwise};")
    with emitter.block(f"if ({chosen} < {extent})"):
        coordinates = (*at.coordinates[: node.axis], emitter.let("at", chosen), *at.coordinates[end:])
        axis = at.axis if at.axis < node.axis or at.width == 1 else at.axis + 1 - len(indices.shape)
        vector = emitter.value(source, Place(replace(at, coordinates=coordinates, axis=axis)))
        emitter.writer.line(f"{result.name} = {splat(vector, at.width)};")
    return result


def _look_up(emitter: BaseEmitter, table: Node, codes: Node, at: Sampler) -> Vector:
    """Every code is in range, so a vector of them needs no check."""
    lanes = emitter.whole(codes, Place(at)).elements
    found = [emitter.value(table, Place(Sampler((f"(uchar){lane}",), axis=0))).name for lane in lanes]
    return emitter.writer.declare(
        emitter.name(), table.dtype, at.width, Vector.of(table.dtype, tuple(found)).name
    )


def scattered(emitter: BaseEmitter, node: Scatter, at: Sampler) -> Sampler:
    """Where the value at `at` goes. The lanes of `at` must not run along the indices."""
    _, indices, is_last = node.inputs
    axes = node.index_axes
    chosen, extent = _chosen(emitter, node, indices, at, node.extent, False)
    kept = emitter.value(is_last, Place(narrowed(at, at.coordinates[axes.start : axes.stop])))
    coordinates = (*at.coordinates[: axes.start], chosen, *at.coordinates[axes.stop :])
    axis = at.axis if at.axis < axes.start or at.width == 1 else at.axis + 1 - len(axes)
    return replace(
        at, coordinates=coordinates, axis=axis, guards=(*at.guards, f"{chosen} < {extent}", kept.name)
    )


def _chosen(
    emitter: BaseEmitter, node: Gather | Scatter, indices: Node, at: Sampler, length: int, may_miss: bool
) -> tuple[str, str]:
    """The index for `at`, unsigned and counted from the start, and the extent that it should be under."""
    given = emitter.value(
        indices, Place(narrowed(at, at.coordinates[node.axis : node.axis + len(indices.shape)]))
    )
    extent = emitter.parameter("extent", length, "long")
    wrapped = f"{given.name} < 0 ? {given.name} + {extent} : (long){given.name}"
    chosen = emitter.let("chosen", given.name if indices.dtype is DataType.UINT64 else wrapped, "ulong")
    if not may_miss:
        inside = [f"{at.coordinates[at.axis]} < {at.limit}"] if at.limit else []
        emitter.writer.flag(index_fault(node, length), f"{chosen} >= {extent}", *at.guards, *inside)
    return chosen, extent
