"""How rows are shared among work items, work-groups and launches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from acl.core import (
    FULL_ALIGNMENT,
    DeviceInfo,
    bounds,
    ceil_div,
    common_factor,
    is_fixed,
    power_of_two,
    present,
    same,
    typical,
)
from acl.kernels._config import KernelConfig
from acl.kernels._rates import Rates
from acl.kernels.elementwise import CPU_SHORT, cpu_vector_width, is_short
from acl.kernels.fused import GroupProblem
from acl.kernels.reduce._layout import rows_of

CPU_KEPT, _GPU_KEPT = 512, 8
MOST_PARTS = 2048
_MOST_STEPS = 1 << 18  # of one work item, which keeps its sums accurate
_FAN = 16  # values that a work item combines at the end of a pass
_SHORT = 1024  # elements
_WINDOW_WAITS = 8  # of a work item, for one vector of windows
_LONG = 256  # positions, from which the number of rows decides much
_LATENCY, _LOADS_IN_FLIGHT = 7e-7, 4
_CPU_CACHE, _CPU_STREAMS, _CPU_TASK = 1 << 19, 32, 2e-8  # bytes, lines, and seconds to start one


@dataclass(frozen=True)
class RowsConfig(KernelConfig):
    """`items` work items share a row, a work-group has `rows` rows, and `parts` work-groups share those."""

    family = "rows"
    items: int = 0
    rows: int = 0
    parts: int = 0


@dataclass(frozen=True)
class Geometry:
    along_row: bool
    width: int
    count: int  # of rows; or of vectors of them, unless `along_row`
    positions: int  # in a row, each of which is one step of one work item
    items: int = 1
    rows: int = 1
    parts: int = 1
    kept: int = 0  # steps whose values stay in private arrays; 0 if there may be too many


def geometry_of(problem: GroupProblem, config: RowsConfig, device: DeviceInfo) -> Geometry:
    rows = problem.derived(rows_of)
    along_row = rows.along_row and not (
        device.is_cpu and is_short(rows.length, 2 * CPU_SHORT, rows.outer[-1])
    )
    if device.is_cpu:  # two registers hide the latency of a running sum, and fill a cache line
        width = cpu_vector_width(
            device, 2 if present(rows.length if along_row else rows.outer[-1]) >= 64 else 1
        )
    else:
        width = FULL_ALIGNMENT // max(4 if problem.group.has_window else 2, problem.itemsize)
        if along_row and is_fixed(rows.length) and width < rows.length <= _SHORT:
            width = common_factor(width, rows.length)  # so that every row is aligned
    if along_row and not same(rows.run, rows.length):  # a vector must not straddle two runs
        width = common_factor(width, rows.run)
    count = math.prod(rows.outer[:-1]) * ceil_div(rows.outer[-1], 1 if along_row else width)
    plain = Geometry(along_row, width, count, ceil_div(rows.length, width) if along_row else rows.length)
    found = (
        _on_cpu(problem, plain, config, device) if device.is_cpu else _on_gpu(problem, plain, config, device)
    )
    if (steps := ceil_div(plain.positions, found.items * found.parts)) > _MOST_STEPS:
        return replace(found, parts=min(MOST_PARTS, found.parts * ceil_div(typical(steps), _MOST_STEPS // 4)))
    longest = bounds(steps)[1]
    if found.parts > 1 or longest > (CPU_KEPT if device.is_cpu else _GPU_KEPT):
        return found
    return replace(found, kept=CPU_KEPT * (rows.passes > 1) if device.is_cpu else longest)


def _on_cpu(problem: GroupProblem, plain: Geometry, config: RowsConfig, device: DeviceInfo) -> Geometry:
    rows = problem.derived(rows_of)
    if config.parts or plain.count * plain.positions * plain.width * problem.itemsize < _CPU_CACHE:
        return replace(plain, parts=config.parts or 1)
    if plain.positions <= (CPU_KEPT if rows.passes > 1 or plain.along_row else 2 * _CPU_STREAMS):
        return plain
    count, positions = typical(plain.count), typical(plain.positions)
    parts = ceil_div(4 * device.compute_units, count) if count < 2 * device.compute_units else 1
    if not plain.along_row and (pitch := present(rows.outer[-1]) * problem.itemsize) * positions > _CPU_CACHE:
        # Neighbouring tasks take neighbouring columns, so in a short part each finds its lines fetched.
        parts = max(parts, min(MOST_PARTS, positions // max(_CPU_STREAMS, _CPU_CACHE // 16 // pitch)))
    return replace(plain, parts=parts)


def _on_gpu(problem: GroupProblem, plain: Geometry, config: RowsConfig, device: DeviceInfo) -> Geometry:
    reductions = problem.group.reductions
    share = sum(max(4, each.dtype.itemsize) for each in reductions) * (1 if plain.along_row else plain.width)
    most = 1 << min(512, device.max_work_group_size, device.local_memory * 3 // (4 * share)).bit_length() - 1
    positions, rates = typical(plain.positions), Rates.of(device)
    count = (typical if positions > _LONG or not plain.along_row else present)(plain.count)
    known = replace(plain, count=count, positions=positions)

    def candidates() -> Iterator[Geometry]:
        for wanted_items, wanted_rows in _shapes(known, most, rates):
            items = min(config.items or wanted_items, most)
            rows = min(config.rows or wanted_rows, most // items)
            filling = min(ceil_div(2 * rates.items, count * items), positions // (4 * items), MOST_PARTS)
            for parts in [config.parts] if config.parts else dict.fromkeys((1, max(1, filling))):
                yield replace(known, items=items, rows=rows, parts=parts)

    best = min(candidates(), key=lambda each: seconds(problem, each, device))
    return replace(plain, items=best.items, rows=best.rows, parts=best.parts)


def _shapes(known: Geometry, most: int, rates: Rates) -> Iterator[tuple[int, int]]:
    """Work-groups worth weighing, as work items to a row and rows."""
    # Four steps to a work item keep enough loads in flight; fewer, if the device would not be full.
    steps = 1 if known.count * known.positions < _LOADS_IN_FLIGHT * rates.items else _LOADS_IN_FLIGHT
    items = min(power_of_two(ceil_div(known.positions, steps)), most)
    if known.along_row:
        yield items, max(1, min(most, 128) // items)
        return
    for rows in (32, 16, 8, 4, 2, 1):
        for size in (128, 256, 512):
            sharing = max(1, min(items, size // rows))
            yield sharing, max(rows, min(most, 128) // sharing)


def seconds(problem: GroupProblem, geometry: Geometry, device: DeviceInfo) -> float:
    rates, rows = Rates.of(device), problem.derived(rows_of)
    count, parts = present(geometry.count), geometry.parts
    steps = ceil_div(present(geometry.positions), geometry.items * parts)
    repeats = 1 if steps <= (CPU_KEPT if device.is_cpu else _GPU_KEPT) and parts == 1 else rows.passes
    traffic, operations = problem.traffic * (1 + repeats) / 2, problem.operations
    launches = len(problem.group.reductions) + 1 if parts > 1 else 1
    if device.is_cpu:
        tasks = count * parts * launches * _CPU_TASK / device.compute_units
        return (
            rates.seconds(traffic, operations * repeats, count * parts)
            + (launches - 1) * rates.launch
            + tasks
        )
    if not geometry.along_row:  # short runs of bytes waste part of each access to memory
        traffic *= 1 + 16 / (min(geometry.rows, count) * geometry.width * problem.itemsize)
    shared = count * parts * geometry.items * len(problem.group.reductions) * min(geometry.items - 1, _FAN)
    operations += 2 * shared * (1 if geometry.along_row else geometry.width) // repeats
    groups = ceil_div(count, geometry.rows) * parts
    busy = min(count * geometry.items * parts * min(steps, 2), groups * rates.items / device.compute_units)
    loads = steps * _WINDOW_WAITS if problem.group.has_window else repeats * ceil_div(steps, _LOADS_IN_FLIGHT)
    waits = loads + (launches - 1) * ceil_div(parts, geometry.items) + math.log2(geometry.items) / 8
    return (
        rates.seconds(traffic, operations * repeats, busy)
        + (launches - 1) * rates.launch
        + waits * _LATENCY / 2
    )
