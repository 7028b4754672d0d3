"""Sharing the keys among work-groups, and merging what each has found."""

from dataclasses import replace

from acl.codegen import Sampler
from acl.core import (
    DeviceInfo,
    Launch,
    Recipe,
    bounds,
    ceil_div,
    greater,
    lesser,
    typical,
)
from acl.kernels._family import Recipes
from acl.kernels.attention._problem import AttentionProblem
from acl.kernels.attention._writer import AttentionWriter
from acl.kernels.elementwise import counters

LEAST_KEYS = 256  # in a part. With fewer, merging costs more than sharing gains
MOST_KEYS = 1 << 17  # in a part, for the accuracy of its sums


class SplitWriter(AttentionWriter):
    """For kernels that give a work-group some `rows` and a part of the keys; see share.cl and gather.cl.

    The number of parts follows the number of keys, so one recipe serves any number. At most,
    each compute unit gets `fill` work-groups.
    """

    def __init__(self, problem: AttentionProblem, device: DeviceInfo, rows: int, fill: int) -> None:
        super().__init__(problem)
        self._device, together = device, problem.together
        self._tiles = problem.heads // together * ceil_div(together * problem.queries, rows)
        wanted = lesser(_most_parts(problem, device, rows, fill), ceil_div(problem.keys, LEAST_KEYS))
        self._parts = greater(wanted, ceil_div(problem.keys, MOST_KEYS))
        # OpenCL C 1.2 gives work-groups no sure way to see each other's writes, but NVIDIA's PTX does.
        can_merge = device.sm_version >= 70
        self._is_split = bounds(self._parts)[1] > 1 if can_merge else self._parts > 1
        self._merges = can_merge and self._is_split
        numbers = {"together": together, "all_tiles": self._tiles, "least_keys": LEAST_KEYS}
        for name, value in numbers.items():
            self.variables.scalar(name, "int", value)
        declare_parts(self, self._parts, self._is_split)
        if self._merges:
            self.variables.pointer("counters", "uint", written=True)
        self.row_batch = (*self.batch[:-1], "head")[: len(self.batch)]
        self.tags |= {
            "rows": rows,
            "split": self._is_split,
            "merges": self._merges,
            "first_head": self.batch[-1] if self.batch else 0,
            "store": self.result(Sampler((*self.row_batch, "query", "depth"), 4)),
        }
        self.tags |= {name: self.piece(name) for name in ("share", "gather")}

    def recipes(self, package: str, name: str, work_group_size: int) -> Recipes:
        problem, device = self.problem, self._device
        launch = self.launch(package, name, self._tiles * self._parts, work_group_size)
        if not self._is_split:
            return Recipes(Recipe((launch,)))
        scratch = (partials(problem, self._parts),)
        if not self._merges:
            return Recipes(Recipe((launch, merge_launch(problem, self._parts, device)), scratch))
        zero, state = counters("counters", bounds(self._tiles)[1], device)
        return Recipes(Recipe((zero, launch), scratch, (state,)))


def tiles_of(problem: AttentionProblem, rows: int) -> int:
    """How many work-groups a `SplitWriter` has for each part, typically."""
    (heads, queries, _), together = problem.typical, typical(problem.together)
    return heads // together * ceil_div(together * queries, rows)


def _most_parts(problem: AttentionProblem, device: DeviceInfo, rows: int, fill: int) -> int:
    return max(1, fill * device.compute_units // tiles_of(problem, rows))


def serial_steps(problem: AttentionProblem, device: DeviceInfo, rows: int, fill: int, step: int) -> int:
    """How often a `SplitWriter`'s kernel waits for memory, one wait after another, at `step` keys each."""
    keys = problem.typical.keys
    parts = min(_most_parts(problem, device, rows, fill), ceil_div(keys, LEAST_KEYS))
    waves = ceil_div(tiles_of(problem, rows) * parts, fill * device.compute_units)
    return waves * (ceil_div(keys, parts * step) + 2) + 3 * (parts > 1)


def declare_parts(writer: AttentionWriter, parts: int, is_split: bool = True) -> None:
    writer.variables.scalar("parts", "int", parts)
    if is_split:
        writer.variables.pointer("partials", "float4", written=True)


def partials(problem: AttentionProblem, parts: int) -> tuple[str, int]:
    """The scratch buffer that partial.cl describes."""
    return "partials", problem.heads * problem.queries * parts * 16 * (ceil_div(problem.value_size, 4) + 1)


def merge_launch(problem: AttentionProblem, parts: int, device: DeviceInfo) -> Launch:
    writer = AttentionWriter(replace(problem, length=None, may_skip=None))
    rows, group = problem.heads * problem.queries, min(128, device.max_work_group_size)
    declare_parts(writer, parts)
    writer.variables.scalar("rows", "long", rows)
    writer.tags["store"] = writer.result(Sampler((*writer.batch, "query", "depth"), 4))
    groups = ceil_div(rows * ceil_div(problem.value_size, 4), group)
    return writer.launch(__package__, "attention_merge", groups, group)
