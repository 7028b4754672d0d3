"""The seams of a GEMM template: the loads of both matrices, and the epilogue.

A template declares `batch` and `part`, and then has `{{batch_coordinates}}`.
The parameters `m`, `n`, `k`, `parts` and `part_depth` always exist.
A template that reads only the right matrix up to some line says so there, with `{{earlier_results}}`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from acl.codegen import (
    Operand,
    RunningSum,
    Sampler,
    TemplateWriter,
    Vector,
    read_template,
    register_type,
    within,
)
from acl.core import DataType, Launch
from acl.kernels._family import EARLIER_RESULTS
from acl.kernels.gemm._problem import GemmProblem, is_transposed

Axis = Literal["m", "n", "k"]
_COORDINATES = {"m": "row", "n": "column", "k": "depth"}


@dataclass(frozen=True)
class Split:
    """k cut into `parts` of `depth` each. With several, each part stores its float sums in `sums`."""

    parts: int
    depth: int
    sums: Operand | None = None

    def finish(self, problem: GemmProblem, writer: TemplateWriter, at: Sampler) -> None:
        """Sum the parts in a fixed order, apply the epilogue and store. No parts sum to zero."""
        value = Vector("value", problem.sum_type, at.width)
        total = RunningSum(writer, value, self.parts)
        if self.sums is not None:
            parts = writer.variables.scalar("parts", "int", self.parts)
            writer.line("#pragma unroll 4")
            with writer.block(f"for (int part = 0; part < {parts}; part++)"):
                tile = writer.load_once(self.sums, replace(at, coordinates=("part", *at.coordinates)))
                total.add(tile.name)
        writer.store(problem.epilogue(writer, value, at), problem.out, at)


class GemmWriter(TemplateWriter):
    """Fragments for a template whose variables `row`, `column` and `depth` count along m, n and k."""

    def __init__(self, problem: GemmProblem, split: Split) -> None:
        super().__init__()
        self.problem = problem
        self._sums = split.sums
        self.integers(m=problem.m, n=problem.n, k=problem.k, parts=split.parts, part_depth=split.depth)
        self.batch = self.unravel("batch", problem.batch, "batch")
        self._batch_coordinates = self.fragment()

    def integers(self, **values: int) -> None:
        for name, value in values.items():
            self.variables.scalar(name, "int", value)

    def load_left(self, width: int, along: Axis, *, inside: bool = False) -> str:
        """Declares `left`: `width` floats from a[row, depth] on, with zeros outside the matrix.

        With `inside`, the template promises that none is outside, and nothing is checked.
        """
        self._declare_left(width, along, inside)
        return self.fragment()

    def copy_left(self, width: int, storer: str = "") -> str:
        """Copies `depths` floats from a[row, first_depth] on to `copy`, which is local and aligned.

        Whole vectors are written. If `width` does not divide a window's channels, there may be one more.
        For other types than float, the template has a function `storer(vector, address)`.
        """
        window = self.problem.window
        if window is None or not window.copy(self, self.problem.a, self.batch, width, storer):
            with self.block(f"for (int d = 0; d < depths; d += {width})"):
                self.line("const int depth = first_depth + d;")
                self._declare_left(width, "k", inside=False)
                plain = f"*(local float{width} *)(copy + d) = left;"
                self.line(f"{storer}(left, copy + d);" if storer else plain)
        return self.fragment()

    def _declare_left(self, width: int, along: Axis, inside: bool) -> None:
        if self.problem.window is None:
            self._load("left", self.problem.a, self.sampler("m", "k", width, along), inside)
        else:
            self.problem.window.load(self, self.problem.a, self.batch, width)

    def load_right(self, width: int, along: Axis, *, inside: bool = False) -> str:
        """Declares `right`, from b[depth, column] on, as `load_left` does."""
        if self.problem.weights is None:
            self._load("right", self.problem.b, self.sampler("k", "n", width, along), inside)
        else:
            self.problem.weights.load(self, self.problem.b, self.batch, width, along == "k")
        return self.fragment()

    def _load(self, name: str, matrix: Operand, at: Sampler, inside: bool) -> None:
        self.load(name, matrix, replace(at, guards=(), limit=None) if inside else at)

    def left_chunk(self) -> tuple[str, str]:
        """For copying 16 bytes from a[row, depth] on: their address, and how many elements exist there."""
        if self.problem.window is None:
            return self.chunk(self.problem.a, "m", "k")
        images, at = self.problem.window.locate(self, self.problem.a, self.batch)
        return self.variables.address(images, at.coordinates), f"{' && '.join(at.guards)} ? 8 : 0"

    def chunk(self, matrix: Operand, first: Axis, second: Axis) -> tuple[str, str]:
        across, along = (second, first) if is_transposed(matrix) else (first, second)
        count = f"{_COORDINATES[across]} < {across} ? {along} - {_COORDINATES[along]} : 0"
        return self.address(matrix, _COORDINATES[first], _COORDINATES[second]), count

    def address(self, matrix: Operand, first: str, second: str) -> str:
        return self.variables.address(matrix, (*self.batch, first, second))

    def finished(self, width: int) -> Vector:
        """Apply the epilogue to `value`, the sums from [row, column] on, for the caller to store.

        `width` divides n. Loads go by clamped coordinates: with no branch between them, they overlap.
        """
        self.line(f"const int near_row = min(row, m - 1), near_column = min(column, n - {width});")
        at = Sampler(
            (*self.batch, "near_row", "near_column"), width, guards=("row < m", "column < n"), clamped=True
        )
        return self.problem.epilogue(self, Vector("value", DataType.FLOAT32, width), at)

    def epilogue(self, width: int) -> str:
        """Finishes and stores `value`, the sums from [row, column] on, as far as they are inside."""
        at = self.sampler("m", "n", width, "n")
        with self.block(f"if ({' && '.join(at.guards)})"):
            self._store_value(replace(at, guards=()))
        return self.fragment()

    def _store_value(self, at: Sampler) -> None:
        value = Vector("value", self.problem.sum_type, at.width)
        if self._sums is None:
            self.store(self.problem.epilogue(self, value, at), self.problem.out, at)
        else:
            self.store(value, self._sums, replace(at, coordinates=("part", *at.coordinates)))

    def add_parts(self, split: Split, width: int) -> str:
        """Finishes and stores the sums of all parts, from [row, column] on, as far as they are inside."""
        at = self.sampler("m", "n", width, "n")
        with self.block(f"if ({' && '.join(at.guards)})"):
            split.finish(self.problem, self, replace(at, guards=()))
        return self.fragment()

    def epilogue_inside(self, width: int) -> str:
        """As `epilogue`, unchecked: the template promises that all of `value` is inside."""
        self._store_value(Sampler((*self.batch, "row", "column"), width))
        return self.fragment()

    def sampler(self, first: Axis, second: Axis, width: int, along: Axis) -> Sampler:
        """A bounded sampler over the matrix whose axes are `first` and `second`."""
        across = first if along == second else second
        coordinates = (*self.batch, _COORDINATES[first], _COORDINATES[second])
        at = Sampler(
            coordinates, width, -1 if along == second else -2, (f"{_COORDINATES[across]} < {across}",)
        )
        # Only an aligned GPU-sized vector gains from knowing that it is whole. m varies from call to
        # call in real programs, so it never selects another kernel.
        known = along != "m" and width <= 8
        return within(at, along, getattr(self.problem, along) if known else None)

    def launch(
        self, package: str, name: str, work_groups: int, work_group_size: int, tags: Mapping[str, str | int]
    ) -> Launch:
        """Fill the template `name`.cl, whose kernel has the same name."""
        tags = {
            **tags,
            "batch_coordinates": self._batch_coordinates,
            "earlier_results": EARLIER_RESULTS * self.problem.right_is_ready,
            "sum": register_type(self.problem.sum_type),
        }
        source = self.source(read_template(package, f"{name}.cl"), tags)
        extras = tuple(sorted(self.extras))
        return Launch(name, source, work_groups, work_group_size, self.variables.arguments, extras=extras)
