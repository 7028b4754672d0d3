"""Gathers the launches of one GEMM, with the steps that families share: packing, aligning, splitting k."""

import math
from dataclasses import replace
from functools import partial
from typing import Literal

from acl.codegen import LONGEST_RUN, Operand, Sampler, TemplateWriter
from acl.core import (
    FULL_ALIGNMENT,
    DataType,
    DeviceInfo,
    Launch,
    Recipe,
    bounds,
    ceil_div,
    dense_strides,
    packed_batch,
    present,
    round_up,
    typical,
)
from acl.kernels._family import Recipes
from acl.kernels.elementwise import copy, counters, for_each_element
from acl.kernels.gemm._problem import GemmProblem, is_transposed
from acl.kernels.gemm._window import WindowLoader
from acl.kernels.gemm._writer import Split

PACKED = {"a": "packed_a", "b": "packed_b"}
_MAX_SPLIT_BYTES = 32 << 20
_LONGEST_PLAIN_K = 16384  # as in the layers of real models, where parts would cost time and memory


class GemmBuilder:
    def __init__(self, problem: GemmProblem, device: DeviceInfo) -> None:
        self.problem = problem
        self.device = device
        self.launches: list[Launch] = []
        self.state: dict[str, int] = {}
        self._scratch: dict[str, int] = {}
        self._prepare = Recipe()
        self._packed_bytes = 0
        self._split: Split | None = None

    def pack(self, side: Literal["a", "b"], launch: Launch, size: int) -> None:
        """Add the launch that writes `size` bytes of PACKED[side]: once for a constant, else in every run."""
        if side == "b" and self.problem.constant_rhs:
            self._prepare = replace(self._prepare, launches=(*self._prepare.launches, launch))
            self._packed_bytes = size
        else:
            self.launches.append(launch)
            self._scratch[PACKED[side]] = size

    def before_packing(self, launch: Launch, name: str, size: int) -> None:
        """Add a launch that writes `size` bytes of the buffer `name`, from which PACKED["b"] is then made."""
        if self.problem.constant_rhs:
            self._prepare = Recipe((launch,), ((name, size),))
        else:
            self.launches.append(launch)
            self._scratch[name] = size

    def align(self, side: Literal["a", "b"], dtype: DataType | None = None) -> None:
        """Replace an input by a copy whose rows (columns, if transposed) are dense and fully aligned."""
        problem = self.problem
        if side == "a" and problem.window is not None:
            self._unfold(problem.window)
            return
        source = problem.a if side == "a" else problem.b
        rows, columns = (problem.m, problem.k) if side == "a" else (problem.k, problem.n)
        dtype = dtype or source.dtype
        step = FULL_ALIGNMENT // dtype.itemsize
        if is_transposed(source):
            pitch = round_up(rows, step)
            strides, size = (1, pitch), columns * pitch
        else:
            pitch = round_up(columns, step)
            strides, size = (pitch, 1), rows * pitch
        batch, batch_strides = packed_batch(problem.batch, source.strides, size)
        packed = Operand(PACKED[side], dtype, (*batch_strides, *strides))
        launch = copy((*batch, rows, columns), source, packed, self.device)
        self.pack(side, launch, math.prod(batch) * size * dtype.itemsize)
        self.problem = replace(problem, a=packed) if side == "a" else replace(problem, b=packed)

    def _unfold(self, window: WindowLoader) -> None:
        """Store the left matrix of a convolution, which makes it a plain product."""
        problem, itemsize = self.problem, self.problem.dtype.itemsize
        shape = (*problem.batch, problem.m, round_up(problem.k, 16))
        packed = Operand(PACKED["a"], problem.dtype, dense_strides(shape))

        def body(writer: TemplateWriter, at: Sampler) -> None:
            writer.store(window.load_at(writer, problem.a, at, problem.m, problem.k), packed, at)

        self.pack(
            "a", for_each_element("unfold", shape, itemsize, self.device, body), math.prod(shape) * itemsize
        )
        self.problem = replace(problem, a=packed, window=None)

    def split(self, parts: int, step: int, spread: int = 1) -> Split:
        """Cut k into parts that are multiples of `step`. A last launch adds them up by default.

        There are at most `parts`, unless k is so long that its sums need more to stay accurate. The kernel
        makes one addition to a running sum for each `spread` of k.
        """
        problem = self.problem
        pitch = round_up(problem.n, 4)
        part_bytes = 4 * problem.batches * problem.m * pitch
        parts = max(1, min(parts, _MAX_SPLIT_BYTES // typical(part_bytes)))
        if typical(problem.k) > _LONGEST_PLAIN_K:
            inputs = present(problem.batches * (problem.m + problem.n) * problem.k * problem.dtype.itemsize)
            room = min(max(_MAX_SPLIT_BYTES, inputs // 8), self.device.max_allocation // 2)
            parts = max(
                parts, min(present(ceil_div(problem.k, spread * LONGEST_RUN)), room // present(part_bytes))
            )
        depth = round_up(ceil_div(problem.k, parts), step)
        if parts == 1 or (parts := ceil_div(problem.k, depth)) == 1:
            return Split(1, depth)
        self._scratch["partials"] = parts * part_bytes
        sums = Operand("partials", problem.sum_type, dense_strides((parts, *problem.batch, problem.m, pitch)))
        self._split = Split(parts, depth, sums)
        return self._split

    def count_arrivals(self, tiles: int) -> None:
        """Leave the adding of parts to the kernel. It gets an int for each tile in `arrivals`, all 0."""
        zero, (name, size) = counters("arrivals", bounds(tiles)[1], self.device)
        self.state[name], self._split = size, None
        self.launches.append(zero)

    def parts_to_fill(self, tiles: int, groups_per_unit: int, least_depth: int) -> int:
        """The parts that give each compute unit `groups_per_unit` work-groups, none under `least_depth`."""
        return max(
            1,
            min(
                self.device.compute_units * groups_per_unit // typical(tiles),
                typical(self.problem.k) // least_depth,
            ),
        )

    def recipe(self) -> Recipes:
        launches = list(self.launches)
        if self._split is not None:
            launches.append(add_parts(self.problem, self._split, self.device))
        run = Recipe(tuple(launches), tuple(self._scratch.items()), tuple(self.state.items()))
        return Recipes(run, self._prepare, self._packed_bytes)


def add_parts(problem: GemmProblem, split: Split, device: DeviceInfo) -> Launch:
    """The launch that finishes a split product."""
    shape = (*problem.batch, problem.m, problem.n)
    return for_each_element("gemm_add_parts", shape, 4, device, partial(split.finish, problem))
