"""The kernel of a group with reductions; see rows.cl."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import pairwise

from acl.codegen import (
    INLINE,
    Sampler,
    TemplateWriter,
    Vector,
    expression,
    fetch_line,
    identity,
    keep_lanes,
    read_template,
    register_type,
)
from acl.core import (
    FLOATS,
    FULL_ALIGNMENT,
    DataType,
    DeviceInfo,
    Launch,
    Recipe,
    bounds,
    ceil_div,
    is_fixed,
    is_multiple,
    power_of_two,
    present,
    same,
    typical,
)
from acl.graph import Chain, Group, Permute, Reduce, Reshape, Through, inverse, join
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Recipes
from acl.kernels._rates import Rates
from acl.kernels.elementwise import CPU_SHORT, cpu_vector_width, is_short, merged, strides_met
from acl.kernels.fused import Emitter, GroupProblem, Place, Tensors

_COMBINE = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum", "peak": "fmax"}
_CPU_KEPT, _GPU_KEPT = 512, 8
_RUNS, _LONGEST_PLAIN_SUM = (16, 256), 32  # in steps
_ITEMS_PER_UNIT = 1024


@dataclass(frozen=True)
class _Geometry:
    along_row: bool
    width: int
    items: int  # to a row
    rows: int  # to a work-group
    steps: int
    kept: int


@dataclass(frozen=True)
class RowsConfig(KernelConfig):
    family = "rows"


class RowsFamily(Family[GroupProblem, RowsConfig]):
    config_type, suits = RowsConfig, "any"

    def objections(self, config: RowsConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        return iter(())

    def search_space(self, device: DeviceInfo) -> Iterator[RowsConfig]:
        yield RowsConfig()

    def cost(self, problem: GroupProblem, config: RowsConfig, device: DeviceInfo) -> float:
        return Rates.of(device).seconds(2 * present(problem.group.root.size) * problem.itemsize, 0)

    def generate(self, problem: GroupProblem, config: RowsConfig, device: DeviceInfo) -> Recipes:
        return Recipes(Recipe((row_launch(problem.group, problem.tensors, device),)))


def row_launch(group: Group, tensors: Tensors, device: DeviceInfo) -> Launch:
    return _RowKernel(group, tensors, device).launch()


def _lean(strides: tuple[int, ...]) -> int:
    """1 if a tensor is dense along the row, -1 if across rows, and 0 if neither or it is broadcast."""
    *outer, along = strides
    across = next(filter(None, reversed(outer)), 0)
    return (along == 1) - (across == 1) if along and across else 0


class _RowKernel:
    def __init__(self, group: Group, tensors: Tensors, device: DeviceInfo) -> None:
        assert group.rows is not None
        self.group, self.writer = group, TemplateWriter()
        self.emitter = Emitter(self.writer, group, tensors, device)
        shape, axes = group.rows
        order = Permute(shape, (*(axis for axis in range(len(shape)) if axis not in axes), *axes))
        outer, self.length = order.shape[: -len(axes)], math.prod(order.shape[-len(axes) :])
        to_rows = join((order, Reshape(order.shape, (*outer, self.length))), ())

        # A stored node has either the shape that is reduced, or one value for each row.
        long_stores, self.short_stores = [], []
        for node in group.stored:
            path = group.members[node]
            if Through("fold") in path:
                long_stores.append((node, join(path[: path.index(Through("fold"))], to_rows)))
            elif Through("fold") not in group.row_path:
                long_stores.append((node, join(path, join(inverse(group.row_path), to_rows))))
            else:
                back = (*inverse(group.row_path[1:]), Reshape(group.reductions[0].shape, (*outer, 1)))
                self.short_stores.append((node, join(path, join(back, ()))))
        sources = [(node.inputs[0], to_rows) for node in group.reductions]
        stores = long_stores + self.short_stores
        layouts = list(strides_met(group, tensors, sources + stores, stores))
        self.outer = merged(outer, [each and each[:-1] for each in layouts])

        def flat(views: Chain, length: int) -> Chain:
            return join(views, join((Reshape((*outer, length), (*self.outer, length)),), ()))

        self.views = flat(to_rows, self.length)
        self.long_stores = [(node, flat(views, self.length)) for node, views in long_stores]
        self.short_stores = [(node, flat(views, 1)) for node, views in self.short_stores]
        lean = sum(map(_lean, filter(None, layouts)))
        along_row = lean > 0 if lean else max(axis for axis, n in enumerate(shape) if n > 1) in axes
        if device.is_cpu and is_short(self.length, 2 * CPU_SHORT, self.outer[-1]):
            along_row = False
        self.geometry = self._geometry(along_row, device)
        self.passes: list[list[str]] = []
        self._earlier: dict[object, tuple[Vector, list[str]]] = {}
        self._arrays: dict[str, str] = {}

    def launch(self) -> Launch:
        writer, geometry, index = self.writer, self.geometry, self.emitter.index
        writer.variables.scalar("row_count", index, self._row_count(geometry.along_row, geometry.width))
        writer.variables.scalar("row_length", index, self.length)
        if geometry.along_row:
            outer = writer.unravel("row", self.outer, "axis", index)
            cut = None if is_multiple(self.length, geometry.width) else "row_length"
            self.at = Sampler((*outer, "position"), geometry.width, limit=cut)
            first = Sampler((*outer, "0"))
        else:
            *lines, _ = writer.unravel(
                "row", (*self.outer[:-1], ceil_div(self.outer[-1], geometry.width)), "axis", index
            )
            writer.line(f"const index column = axis{len(lines)} * {geometry.width};")
            cut = (
                writer.variables.scalar("columns", index, self.outer[-1])
                if not is_multiple(self.outer[-1], geometry.width)
                else None
            )
            self.at = Sampler((*lines, "column", "position"), geometry.width, -2, limit=cut)
            first = replace(self.at, coordinates=(*lines, "column", "0"))
        self.passes.append([writer.fragment()])
        if geometry.kept:
            self.emitter.recall = self._recall

        for reduction in sorted(self.group.reductions, key=lambda each: each.serial):
            self._reduce(reduction)
        if self.long_stores:
            for node, views in self.long_stores:
                self.emitter.store(node, Place(self.at, views), ("row == wanted",))
            self._end_pass()
        self.emitter.recall = lambda key: None
        for node, views in self.short_stores:
            self.emitter.store(node, Place(first, views), ("row == wanted", "item == 0"))
        self.passes.append([writer.fragment()])

        unrolled = geometry.kept and geometry.kept < _CPU_KEPT
        steps = geometry.kept if unrolled else writer.variables.scalar("steps", index, geometry.steps)
        text = "\n".join(
            filter(None, [*self._arrays.values(), *(line for each in self.passes for line in each)])
        )
        tags = {**vars(geometry), "steps": steps, "index": index, "name": "fused_rows", "passes": text}
        tags["positions_per_step"] = geometry.width if geometry.along_row else 1
        source = writer.source(read_template(__package__, "rows.cl"), tags)
        groups = ceil_div(self._row_count(geometry.along_row, geometry.width), geometry.rows)
        return Launch(
            "fused_rows", source, groups, geometry.items * geometry.rows, writer.variables.arguments
        )

    def _row_count(self, along_row: bool, width: int) -> int:
        return math.prod(self.outer[:-1]) * ceil_div(self.outer[-1], 1 if along_row else width)

    def _geometry(self, along_row: bool, device: DeviceInfo) -> _Geometry:
        passes = len(self.group.reductions) + bool(self.long_stores)
        if device.is_cpu:
            # Two registers hide the latency of a running sum, and fill a cache line.
            width = cpu_vector_width(
                device, 2 if present(self.length if along_row else self.outer[-1]) >= 64 else 1
            )
        else:
            width = FULL_ALIGNMENT // max(2, GroupProblem(self.group, self.emitter.tensors).itemsize)
        positions = ceil_div(self.length, width) if along_row else self.length
        if device.is_cpu:
            fits = passes > 1 and present(positions) <= _CPU_KEPT and typical(positions)
            kept = _CPU_KEPT if fits and bounds(positions)[1] <= _CPU_KEPT else 0
            return _Geometry(along_row, width, 1, 1, positions, kept)

        # Four steps to a work item keep enough loads in flight; fewer, if the device would not be full.
        few = (
            present(self._row_count(along_row, width) * positions)
            < 4 * _ITEMS_PER_UNIT * device.compute_units
        )
        share = 8 * (1 if along_row else width) * len(self.group.reductions)
        most = 1 << min(512, device.max_work_group_size, device.local_memory // (2 * share)).bit_length() - 1
        items = min(power_of_two(ceil_div(typical(positions), 1 if few else 4)), most)
        if not along_row:
            items = min(items, max(1, most // 8), 32 if few else 8)
        steps = ceil_div(positions, items)
        rows = max(1, min(most, 128 if along_row else 256) // items)
        longest = bounds(steps)[1]
        return _Geometry(along_row, width, items, rows, steps, longest if longest <= _GPU_KEPT else 0)

    def _reduce(self, node: Reduce) -> None:
        writer, emitter, geometry = self.writer, self.emitter, self.geometry
        total = Vector(emitter.name(node.kind), node.dtype, geometry.width)
        nothing = identity(node.kind, node.dtype)
        self.passes.append([f"\n{total.type} {total.name} = {nothing};"])
        vector = emitter.whole(node.inputs[0], Place(self.at, self.views))
        if geometry.along_row and self.at.limit:
            inside = keep_lanes(vector, geometry.width, "row_length - position", nothing)
            vector = writer.declare(emitter.name(), node.dtype, geometry.width, inside)
        writer.line(f"{total.name} = {self._combiner(node, total.width)}({total.name}, {vector.name});")
        if emitter.device.is_cpu and geometry.along_row and geometry.kept and len(emitter.bound) == 1:
            self._fetch_ahead()
        if node.kind == "sum" and node.dtype in FLOATS and bounds(geometry.steps)[1] > _LONGEST_PLAIN_SUM:
            self._end_pass_in_runs(total)
        else:
            self._end_pass()

        while geometry.along_row and total.width > 1:
            half = Vector(emitter.name(node.kind), node.dtype, total.width // 2)
            combined = f"{self._combiner(node, half.width)}({total.name}.lo, {total.name}.hi)"
            writer.line(f"{half.type} {half.name} = {combined};")
            total = half
        if geometry.items > 1:
            shares = emitter.name("shares")
            writer.line(f"local {total.type} {shares}[ROWS][ITEMS] __attribute__((aligned(32)));")
            writer.line(f"SHARE({shares}, {total.name}, {self._combiner(node, total.width)})")
        self.passes.append([writer.fragment()])
        emitter.bound[node] = total

    def _end_pass_in_runs(self, total: Vector) -> None:
        """End a sum's pass, setting the total aside after each run of steps, and those after each longer run.

        Equal terms, such as padding, all round the same way, so one running sum's error grows with each.
        """
        sums = [total.name, *(self.emitter.name("earlier") for _ in _RUNS)]
        self.passes.append([f"{total.type} {name} = 0;" for name in sums[1:]])
        with ExitStack() as blocks:
            for run, (recent, earlier) in zip(_RUNS, pairwise(sums), strict=True):
                blocks.enter_context(self.writer.block(f"if (step % {run} == {run - 1})"))
                self.writer.line(f"{earlier} += {recent};")
                self.writer.line(f"{recent} = 0;")
        self._end_pass()
        self.writer.line(f"{total.name} = {' + '.join(sums)};")

    def _fetch_ahead(self) -> None:
        """The second pass works on kept values, so memory is free to bring the next row and the results."""
        tensors, address = self.emitter.tensors, self.writer.variables.address
        wanted = [
            f"{address(operand, at.coordinates)} + row_length"
            for operand, at in self.emitter.loads
            if at == self.at and same(operand.strides[-2:], (self.length, 1))
        ]
        for node, views in self.long_stores:
            if (memory := tensors.homes[node].viewed(views)) is not None:
                wanted.append(address(tensors.operand(memory, True), self.at.coordinates, written=True))
        for each in dict.fromkeys(wanted):
            self.writer.line(f"{fetch_line(self.writer)}({each}, 2);")

    def _combiner(self, node: Reduce, width: int) -> str:
        ctype = register_type(node.dtype, width)
        formula = "raised" if node.kind == "peak" and self.emitter.device.is_cpu else _COMBINE[node.kind]
        text = expression(formula, node.dtype, [Vector(name, node.dtype, width) for name in "xy"])
        name = f"{node.kind}_{ctype}"
        return self.writer.helper(
            name, f"{INLINE}\n{ctype} {name}(const {ctype} x, const {ctype} y) {{ return {text}; }}"
        )

    def _end_pass(self) -> None:
        """Make a loop along the row of what has been written. Later passes may yet add lines to it."""
        loaded = self.writer.loaded
        body = [f"    {line}" for line in self.writer.fragment().splitlines()]
        head = ["for (index step = 0; step < STEPS; step++) {", "    const index position = POSITION(step);"]
        if 0 < self.geometry.kept < _CPU_KEPT:
            head.insert(0, "#pragma unroll")
        if self.geometry.items > 1 or (0 < self.geometry.kept < _CPU_KEPT and not is_fixed(self.length)):
            head.append("    if (position >= row_length) continue;")
        self.passes += [head, body, ["}"]]
        for key, vector in loaded.items():
            self._earlier.setdefault(key, (vector, body))

    def _recall(self, key: object) -> Vector | None:
        if key not in self._earlier:
            return None
        vector, body = self._earlier[key]
        if not vector.name.startswith("t_"):  # a number or a reduction, which every pass can see
            return vector
        if vector.name not in self._arrays:
            self._arrays[vector.name] = f"{vector.type} kept_{vector.name}[KEPT];"
            body.append(f"    kept_{vector.name}[step] = {vector.name};")
        return self.writer.declare(
            self.emitter.name(), vector.dtype, vector.width, f"kept_{vector.name}[step]"
        )
