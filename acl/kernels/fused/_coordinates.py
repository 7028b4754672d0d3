"""Index arithmetic for the views that strides cannot express."""

import math
from dataclasses import replace

from acl.codegen import Sampler, TemplateWriter, grouped, wide_divide
from acl.core import common_factor, is_multiple, present, same
from acl.graph import Broadcast, Chain, Permute, Reshape, Slice
from acl.kernels.fused._base import BaseEmitter


def resolve(emitter: BaseEmitter, at: Sampler, views: Chain) -> Sampler | None:
    """Undo the views. A vector survives only while its lanes stay aligned neighbours along one axis."""
    moved: Sampler | None = replace(at, axis=at.axis % len(at.coordinates) if at.width > 1 else 0)
    for view in reversed(views):
        if moved is None:
            break
        if isinstance(view, Permute):
            coordinates = tuple(moved.coordinates[view.axes.index(axis)] for axis in range(len(view.axes)))
            moved = replace(
                moved, coordinates=coordinates, axis=view.axes[moved.axis] if moved.width > 1 else 0
            )
        elif isinstance(view, Broadcast):
            moved = _broadcast(view, moved)
        elif isinstance(view, Slice):
            moved = _slice(emitter, view, moved)
        else:
            moved = _reshape(emitter, view, moved)
    return moved


def narrowed(at: Sampler, coordinates: tuple[str, ...]) -> Sampler:
    """A sampler of one element, for a value that is the same in every lane of `at`."""
    return Sampler(coordinates, axis=0, guards=at.guards)


def _broadcast(view: Broadcast, at: Sampler) -> Sampler:
    added = len(view.shape) - len(view.source)
    coordinates = tuple(
        "0" if n == 1 else c for n, c in zip(view.source, at.coordinates[added:], strict=True)
    )
    if at.width == 1 or at.axis < added or view.source[at.axis - added] == 1:
        return narrowed(at, coordinates)
    return replace(at, coordinates=coordinates, axis=at.axis - added)


def _slice(emitter: BaseEmitter, view: Slice, at: Sampler) -> Sampler | None:
    if at.width > 1 and (view.steps[at.axis] != 1 or not is_multiple(view.starts[at.axis], at.width)):
        return None
    coordinates, limit = [], at.limit
    for axis, (text, start, step) in enumerate(zip(at.coordinates, view.starts, view.steps, strict=True)):
        if step != 1:
            text = f"{grouped(text)} * {emitter.parameter('step', step)}"
        if shifts := not same(start, 0):
            shift = emitter.parameter("start", start)
            text = f"{text} + {shift}"
            if limit is not None and axis == at.axis:
                limit = f"({limit} + {shift})"
        coordinates.append(emitter.let("at", text) if shifts or step != 1 else text)
    return replace(at, coordinates=tuple(coordinates), limit=limit)


def _reshape(emitter: BaseEmitter, view: Reshape, at: Sampler) -> Sampler | None:
    if at.width > 1 and view.shape[at.axis] == 1:
        at = narrowed(at, at.coordinates)
    blocks = _blocks(view)
    axis, guards, limit = 0, at.guards, at.limit
    for sources, targets in blocks:
        if at.width > 1 and at.axis in targets:
            axis = sources[-1]
            if len(sources) + len(targets) > 2:
                if at.axis != targets[-1] or common_factor(view.shape[at.axis], view.source[axis]) % at.width:
                    return None
                if limit is not None:
                    guards, limit = (*guards, f"{at.coordinates[at.axis]} < {limit}"), None

    coordinates = ["0"] * len(view.source)
    for sources, targets in blocks:
        flat = at.coordinates[targets[0]]
        for target in targets[1:]:
            extent = emitter.parameter("extent", view.shape[target])
            flat = emitter.let(
                "at", f"({emitter.index}){grouped(flat)} * {extent} + {at.coordinates[target]}"
            )
        for source in reversed(sources[1:]):
            quotient, coordinates[source] = emitter.name("at"), emitter.name("at")
            if emitter.index == "int":
                divide = wide_divide if emitter.device.is_cpu else TemplateWriter.divide
                divide(
                    emitter.writer,
                    flat,
                    emitter.name("extent"),
                    view.source[source],
                    quotient,
                    coordinates[source],
                )
            else:
                extent = emitter.parameter("extent", view.source[source])
                emitter.writer.line(f"const long {quotient} = {grouped(flat)} / {extent};")
                emitter.writer.line(f"const long {coordinates[source]} = {grouped(flat)} % {extent};")
            flat = quotient
        coordinates[sources[0]] = flat
    return Sampler(tuple(coordinates), at.width, axis, guards, limit)


def _blocks(view: Reshape) -> list[tuple[list[int], list[int]]]:
    """Runs of source axes, each with the run of result axes that holds the same elements."""
    sides = [[axis for axis, extent in enumerate(shape) if extent > 1] for shape in (view.source, view.shape)]
    blocks = []
    while sides[0]:
        sources, targets = [sides[0].pop(0)], [sides[1].pop(0)]
        while any(sides):
            excess = math.prod(view.source[i] for i in sources) - math.prod(view.shape[i] for i in targets)
            if same(excess, 0):
                break
            if sides[1] and (present(excess) > 0 or not sides[0]):
                targets.append(sides[1].pop(0))
            else:
                sources.append(sides[0].pop(0))
        blocks.append((sources, targets))
    return blocks
