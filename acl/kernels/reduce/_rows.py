"""The kernel of a group with reductions; see rows.cl."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise

from acl.codegen import (
    INLINE,
    Operand,
    Sampler,
    TemplateWriter,
    Vector,
    expression,
    fetch_line,
    fill_template,
    identity,
    keep_lanes,
    read_template,
    register_type,
)
from acl.core import (
    FLOATS,
    DeviceInfo,
    Launch,
    Recipe,
    bounds,
    ceil_div,
    is_fixed,
    is_multiple,
    same,
)
from acl.graph import Reduce
from acl.kernels.fused import Emitter, GroupProblem, Place
from acl.kernels.reduce._geometry import CPU_KEPT, Geometry
from acl.kernels.reduce._layout import rows_of
from acl.kernels.reduce._prologue import Prologue

_COMBINE = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum", "peak": "fmax"}
_RUNS, _LONGEST_PLAIN_SUM = (16, 256), 32  # in steps


def row_recipe(problem: GroupProblem, geometry: Geometry, device: DeviceInfo) -> Recipe:
    """One launch; or if rows are in parts, one for each reduction and one that stores."""
    reductions = sorted(problem.group.reductions, key=lambda each: each.serial)
    if geometry.parts == 1:
        return Recipe((_RowKernel(problem, geometry, device).launch([], reductions, stores=True),))
    launches = [
        _RowKernel(problem, geometry, device).launch(reductions[:done], due, stores=not due)
        for done in range(len(reductions) + 1)
        for due in [reductions[done : done + 1]]
    ]
    values = geometry.count * geometry.parts * (1 if geometry.along_row else geometry.width)
    scratch = ((f"partials{place}", values * node.dtype.itemsize) for place, node in enumerate(reductions))
    return Recipe(tuple(launches), tuple(scratch))


def _rounds(node: Reduce) -> bool:
    return node.kind == "sum" and node.dtype in FLOATS


def row_macros(geometry: Geometry, index: str) -> str:
    tags = {name: getattr(geometry, name) for name in ("items", "rows", "along_row", "kept")}
    tags |= {"index": index, "positions_per_step": geometry.width if geometry.along_row else 1}
    tags["steps"] = geometry.kept if 0 < geometry.kept < CPU_KEPT else "steps"
    return fill_template(read_template(__package__, "row_macros.cl"), tags).rstrip()


def passes_of(
    prologue: Prologue,
    geometry: Geometry,
    device: DeviceInfo,
    writer: TemplateWriter,
    keep: Callable[[Vector], None],
    may_store: str,
) -> str:
    """The code for another kernel's `row`, which hands each vector of the matrix to `keep`."""
    kernel, (node, views) = _RowKernel(prologue.problem, geometry, device, writer), prologue.matrix
    kernel.emitter.prefix = "first_"  # the epilogue has an emitter too
    due = sorted(prologue.problem.group.reductions, key=lambda each: each.serial)
    guards = ("row == wanted", may_store)
    return kernel.body([], due, guards, lambda: keep(kernel.emitter.whole(node, Place(kernel.at, views))))


class _RowKernel:
    def __init__(
        self,
        problem: GroupProblem,
        geometry: Geometry,
        device: DeviceInfo,
        writer: TemplateWriter | None = None,
    ) -> None:
        self.rows, self.geometry, self.writer = problem.derived(rows_of), geometry, writer or TemplateWriter()
        self.emitter = Emitter(self.writer, problem.group, problem.tensors, device)
        self.passes: list[list[str]] = []
        self._earlier: dict[object, tuple[Vector, list[str]]] = {}
        self._arrays: dict[str, str] = {}
        self._is_unrolled, self._is_split = 0 < geometry.kept < CPU_KEPT, False

    def launch(self, done: Sequence[Reduce], due: Sequence[Reduce], stores: bool) -> Launch:
        """Earlier launches have left partial results of the reductions that are `done`."""
        writer, geometry, index = self.writer, self.geometry, self.emitter.index
        scalar, groups = writer.variables.scalar, ceil_div(geometry.count, geometry.rows)
        self._is_split = geometry.parts > 1 and bool(due or self.rows.long_stores)
        scalar("row_count", index, geometry.count)
        if self._is_split:
            per_step = geometry.width if geometry.along_row else 1
            scalar("row_groups", index, groups)
            scalar("part_length", index, ceil_div(geometry.positions, geometry.parts) * per_step)
            groups *= geometry.parts
        passes = self.body(done, due, ("row == wanted",) if stores else None)
        tags: dict[str, str | int] = {"passes": passes, "is_split": self._is_split}
        tags["row_macros"] = row_macros(geometry, index)
        source = writer.source(read_template(__package__, "rows.cl"), tags)
        return Launch(
            "fused_rows", source, groups, geometry.items * geometry.rows, writer.variables.arguments
        )

    def body(
        self,
        done: Sequence[Reduce],
        due: Sequence[Reduce],
        guards: tuple[str, ...] | None,
        in_last_pass: Callable[[], None] = lambda: None,
    ) -> str:
        """The group's results are stored under `guards`. With none, the partial result of what is due is."""
        writer, rows = self.writer, self.rows
        writer.variables.scalar("row_length", self.emitter.index, rows.length)
        first = self._locate()
        self.passes.append([writer.fragment()])
        if self.geometry.kept:
            self.emitter.recall = self._recall

        for place, node in enumerate(done):
            self._join_parts(node, place)
        for node in due:
            self._reduce(node)
        if guards is None:
            operand, at = self._partials(due[0], len(done), "part")
            writer.store(
                self.emitter.bound[due[0]], operand, replace(at, guards=("row == wanted", "item == 0"))
            )
        else:
            if rows.long_stores:
                in_last_pass()
                for stored, views in rows.long_stores:
                    self.emitter.store(stored, Place(self.at, views), guards)
                self._end_pass()
            self.emitter.recall = lambda key: None
            for stored, views in rows.short_stores:
                self.emitter.store(
                    stored, Place(first, views), (*guards, "item == 0", *["part == 0"] * self._is_split)
                )
        self.passes.append([writer.fragment()])
        lines = [*self._arrays.values(), *(line for each in self.passes for line in each)]
        return "\n".join(filter(None, lines))

    def _locate(self) -> Sampler:
        """Set `at`, the place of a step. Gives the place of the row's own values."""
        writer, index, width, outer = self.writer, self.emitter.index, self.geometry.width, self.rows.outer
        if self.geometry.along_row:
            lines = writer.unravel("row", outer, "axis", index)
            cut = None if is_multiple(self.rows.length, width) else "row_length"
            self.at = Sampler((*lines, "position"), width, limit=cut)
            return Sampler((*lines, "0"))
        lines = writer.unravel("row", (*outer[:-1], ceil_div(outer[-1], width)), "axis", index)
        writer.line(f"const index column = {lines[-1]} * {width};")
        cut = None if is_multiple(outer[-1], width) else writer.variables.scalar("columns", index, outer[-1])
        self.at = Sampler((*lines[:-1], "column", "position"), width, -2, limit=cut)
        return replace(self.at, coordinates=(*lines[:-1], "column", "0"))

    def _partials(self, node: Reduce, place: int, part: str) -> tuple[Operand, Sampler]:
        width = 1 if self.geometry.along_row else self.geometry.width
        operand = Operand(f"partials{place}", node.dtype, (self.geometry.count * width, width, 1))
        return operand, Sampler((part, "row", "0"), width)

    def _join_parts(self, node: Reduce, place: int) -> None:
        writer, (operand, at) = self.writer, self._partials(node, place, "i")
        total = Vector(self.emitter.name(node.kind), node.dtype, at.width)
        writer.line(f"{total.type} {total.name} = {identity(node.kind, node.dtype)};")
        parts = writer.variables.scalar("parts", "int", self.geometry.parts)
        sums = [total.name, *(self.emitter.name("earlier") for _ in _RUNS)] * _rounds(node)
        for name in sums[1:]:
            writer.line(f"{total.type} {name} = 0;")
        with writer.block(f"for (int step = 0, i = item; i < {parts}; step++, i += ITEMS)"):
            part = writer.load("partial", operand, at)
            writer.line(f"{total.name} = {self._combiner(node, total.width)}({total.name}, {part.name});")
            if sums:
                self._set_aside(sums)
        if sums:
            writer.line(f"{total.name} = {' + '.join(sums)};")
        self._share(node, total)

    def _reduce(self, node: Reduce) -> None:
        writer, emitter, geometry = self.writer, self.emitter, self.geometry
        total = Vector(emitter.name(node.kind), node.dtype, geometry.width)
        nothing = identity(node.kind, node.dtype)
        self.passes.append([f"\n{total.type} {total.name} = {nothing};"])
        vector = emitter.whole(node.inputs[0], Place(self.at, self.rows.views))
        if geometry.along_row and self.at.limit:
            inside = keep_lanes(vector, geometry.width, "row_length - position", nothing)
            vector = writer.declare(emitter.name(), node.dtype, geometry.width, inside)
        writer.line(f"{total.name} = {self._combiner(node, total.width)}({total.name}, {vector.name});")
        if emitter.device.is_cpu and geometry.along_row and geometry.kept and len(emitter.bound) == 1:
            self._fetch_ahead()
        steps = ceil_div(geometry.positions, geometry.items * geometry.parts)
        if _rounds(node) and bounds(steps)[1] > _LONGEST_PLAIN_SUM:
            self._end_pass_in_runs(total)
        else:
            self._end_pass()

        while geometry.along_row and total.width > 1:
            half = Vector(emitter.name(node.kind), node.dtype, total.width // 2)
            combined = f"{self._combiner(node, half.width)}({total.name}.lo, {total.name}.hi)"
            writer.line(f"{half.type} {half.name} = {combined};")
            total = half
        self._share(node, total)

    def _share(self, node: Reduce, total: Vector) -> None:
        writer, emitter = self.writer, self.emitter
        if self.geometry.items > 1:
            shares = emitter.name("shares")
            writer.line(f"local {total.type} {shares}[ROWS][ITEMS] __attribute__((aligned(32)));")
            writer.line(f"SHARE({shares}, {total.name}, {self._combiner(node, total.width)})")
        self.passes.append([writer.fragment()])
        emitter.bound[node] = total

    def _end_pass_in_runs(self, total: Vector) -> None:
        sums = [total.name, *(self.emitter.name("earlier") for _ in _RUNS)]
        self.passes.append([f"{total.type} {name} = 0;" for name in sums[1:]])
        self._set_aside(sums)
        self._end_pass()
        self.writer.line(f"{total.name} = {' + '.join(sums)};")

    def _set_aside(self, sums: Sequence[str]) -> None:
        """Move the first sum into the second after each run of steps, and that on after each longer run.

        Equal terms, such as padding, all round the same way, so one running sum's error grows with each.
        """
        with ExitStack() as blocks:
            for run, (recent, earlier) in zip(_RUNS, pairwise(sums), strict=True):
                blocks.enter_context(self.writer.block(f"if (step % {run} == {run - 1})"))
                self.writer.line(f"{earlier} += {recent};")
                self.writer.line(f"{recent} = 0;")

    def _fetch_ahead(self) -> None:
        """The second pass works on kept values, so memory is free to bring the next row and the results."""
        tensors, address = self.emitter.tensors, self.writer.variables.address
        wanted = [
            f"{address(operand, at.coordinates)} + row_length"
            for operand, at in self.emitter.loads
            if at == self.at and same(operand.strides[-2:], (self.rows.length, 1))
        ]
        for node, views in self.rows.long_stores:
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
        if not self.emitter.device.is_cpu:
            head.insert(0, "#pragma unroll" if self._is_unrolled else "#pragma unroll 4")
        geometry = self.geometry
        covered = geometry.kept * geometry.items * (geometry.width if geometry.along_row else 1)
        is_exact = same(self.rows.length, covered) or (geometry.items == 1 and is_fixed(self.rows.length))
        if self._is_unrolled and not is_exact:
            head.append("    if (position >= row_length) continue;")
        self.passes += [head, body, ["}"]]
        for key, vector in loaded.items():
            self._earlier.setdefault(key, (vector, body))

    def _recall(self, key: object) -> Vector | None:
        if key not in self._earlier:
            return None
        vector, body = self._earlier[key]
        if not vector.name.startswith(
            f"{self.emitter.prefix}t_"
        ):  # a number or a reduction, which every pass can see
            return vector
        if vector.name not in self._arrays:
            self._arrays[vector.name] = f"{vector.type} kept_{vector.name}[KEPT];"
            body.append(f"    kept_{vector.name}[step] = {vector.name};")
        return self.writer.declare(
            self.emitter.name(), vector.dtype, vector.width, f"kept_{vector.name}[step]"
        )
