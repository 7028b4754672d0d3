"""The `attention-hopper` family."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from acl.codegen import Operand, Sampler, read_template
from acl.core import (
    DataType,
    DeviceInfo,
    Recipe,
    bounds,
    ceil_div,
    even_step,
    lesser,
    present,
    round_up,
    same,
)
from acl.kernels._config import KernelConfig
from acl.kernels._family import Recipes, one_of
from acl.kernels.attention._family import TensorCoreFamily, seconds
from acl.kernels.attention._parts import (
    LEAST_KEYS,
    MOST_KEYS,
    declare_parts,
    merge_launch,
    partials,
)
from acl.kernels.attention._problem import AttentionProblem
from acl.kernels.attention._writer import AttentionWriter
from acl.kernels.elementwise import counters
from acl.kernels.gemm.hopper import (
    LOCAL_MEMORY,
    MAP_BYTES,
    PTX_TARGET,
    TensorMap,
    declare_maps,
    device_objections,
    wgmma_operands,
    write_maps,
)

_BAND_BYTES = 24 << 20  # of keys and values, which then stay in L2
_START_CYCLES, _MERGE_CYCLES = 3000, 9000
_REGISTERS = {64: 255, 128: 232, 192: 160}  # for each work item, by the queries of a work-group


@dataclass(frozen=True)
class HopperAttentionConfig(KernelConfig):
    """A work-group takes `queries` queries, and has `stages` blocks of `keys` keys in flight.

    The keys are shared among `parts` work-groups. 0 chooses any of these from the problem.
    With `turns`, warpgroups start their products in rotation, so that one's softmax meets another's products.
    """

    family = "attention-hopper"
    queries: int = 0
    keys: int = 0
    stages: int = 0
    parts: int = 0
    turns: bool = True


class HopperAttention(TensorCoreFamily[HopperAttentionConfig]):
    config_type, trial, most_size = HopperAttentionConfig, "hopper", 256

    def objections(self, config: HopperAttentionConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        yield from device_objections(device)
        yield from super().objections(config, dtype, device)
        yield from one_of(
            config,
            queries=(0, *_REGISTERS),
            keys=range(0, 257, 16),
            stages=(0, *range(2, 9)),
            parts=range(257),
        )

    def declines(
        self, problem: AttentionProblem, config: HopperAttentionConfig, device: DeviceInfo
    ) -> Iterator[str]:
        yield from super().declines(problem, config, device)
        if problem.keys > MOST_KEYS:
            yield f"it takes at most {MOST_KEYS:,} keys"
        config = _settled(problem, config, device)
        if not all(each.is_possible for each in _maps(problem, config)[:3]):
            yield "the copy engine cannot follow the strides of q, k and v"
        if not _fits(problem, config):
            yield "its blocks do not fit in the registers and local memory"

    def search_space(self, device: DeviceInfo) -> Iterator[HopperAttentionConfig]:
        for queries, keys, turns in product(_REGISTERS, (64, 96, 128, 176), (True, False)):
            if turns or queries > 64:
                yield HopperAttentionConfig(queries, keys, turns=turns)

    def default(self, problem: AttentionProblem, device: DeviceInfo) -> HopperAttentionConfig:
        return _settled(problem, HopperAttentionConfig(), device)

    def cost(self, problem: AttentionProblem, config: HopperAttentionConfig, device: DeviceInfo) -> float:
        return seconds(device, problem.traffic, _cycles(problem, _settled(problem, config, device), device))

    def generate(
        self, problem: AttentionProblem, config: HopperAttentionConfig, device: DeviceInfo
    ) -> Recipes:
        config, writer = _settled(problem, config, device), AttentionWriter(problem)
        maps, is_split = _maps(problem, config), config.parts > 1
        query_stages, slots, local_bytes = _local_memory(problem, config)
        # The copy engine writes whole 16-byte pieces, so would overrun a line that ends inside one.
        if is_split or problem.value_size % 8 or problem.out.strides[-1] != 1 or not maps[3].is_possible:
            slots, maps = 0, maps[:3]
        jobs = problem.heads * ceil_div(problem.queries, config.queries) * config.parts
        resident = min(3, LOCAL_MEMORY // local_bytes) if config.queries == 64 else 1
        groups = device.compute_units * resident
        draws = (problem.causal or problem.length is not None) and bounds(jobs)[1] > groups
        for name, value in {
            "jobs": jobs,
            "heads": problem.heads,
            "band": _band(problem) if draws else 1,
        }.items():
            writer.variables.scalar(name, "int", value)
        declare_parts(writer, config.parts, is_split)
        declare_maps(writer, maps, maps[3] if slots else None)
        writer.weigh_in_fragments(writer.batch)
        value_size = round_up(problem.value_size, 16)
        writer.tags |= {
            **wgmma_operands("score", config.keys // 2, "{}, {}"),
            **wgmma_operands("sum", value_size // 2, "{{{}, {}, {}, {}}}, {}"),
            "ptx": read_template("acl.kernels.gemm.hopper", "ptx.cl"),
            "padded_size": round_up(problem.size, 16),
            "padded_value_size": value_size,
            "groups": config.queries // 64,
            "keys_at_once": config.keys,
            "stages": config.stages,
            "query_stages": query_stages,
            "store_slots": slots,
            "draws": draws,
            "split": is_split,
            "turns": config.turns,
            "query_box": maps[0].box(writer, writer.batch, "query", "0"),
            "key_box": maps[1].box(writer, writer.key_batch, "key", "0"),
            "value_box": maps[2].box(writer, writer.key_batch, "key", "0"),
            "out_box": maps[3].box(writer, writer.batch, "first_query", "depth") if slots else "",
            "store": ""
            if slots or is_split
            else writer.result(Sampler((*writer.batch, "query", "depth"), 2, guards=("query < queries",))),
        }
        launches, state = [write_maps(maps)], [("maps", len(maps) * MAP_BYTES)]
        if draws:
            writer.variables.pointer("counters", "uint", written=True)
            zero, counter = counters("counters", 1, device)
            launches, state = [*launches, zero], [*state, counter]
        group_size = 2 * config.queries + (32 if config.queries == 64 else 128)
        launch = writer.launch(__package__, "attention_hopper", lesser(jobs, groups), group_size)
        launches.append(replace(launch, ptx_target=PTX_TARGET))
        if is_split:
            launches.append(merge_launch(problem, config.parts, device))
        scratch = (partials(problem, config.parts),) if is_split else ()
        return Recipes(Recipe(tuple(launches), scratch, tuple(state)))


def _settled(
    problem: AttentionProblem, config: HopperAttentionConfig, device: DeviceInfo
) -> HopperAttentionConfig:
    """The cheapest way to fill in the zeros, of those that fit if any do."""
    (heads, queries, keys), is_narrow = problem.typical, max(problem.size, problem.value_size) <= 64

    def ways() -> Iterator[HopperAttentionConfig]:
        for rows, most_keys in product([config.queries] if config.queries else _REGISTERS, (128, 96, 64)):
            block = config.keys or even_step(keys, most_keys, 16)
            spare = max(1, device.compute_units // (heads * ceil_div(queries, rows)))
            for parts in [config.parts] if config.parts else (1, min(spare, ceil_div(keys, LEAST_KEYS), 64)):
                stages = config.stages or (3 if rows > 64 and is_narrow else 2)
                yield HopperAttentionConfig(rows, block, stages, parts, config.turns)

    return min(ways(), key=lambda each: (not _fits(problem, each), _cycles(problem, each, device)))


def _cycles(problem: AttentionProblem, config: HopperAttentionConfig, device: DeviceInfo) -> float:
    """A warpgroup's products take a cycle for every 32 elements of a key and its value."""
    (heads, queries, keys), groups = problem.typical, config.queries // 64
    per_key = present(problem.size + problem.value_size) / 32 + 2 + 2 * len(problem.masks)
    step = groups * (config.keys * per_key + 60) + 2.5 * config.keys + 150  # the rest does not overlap
    jobs = heads * ceil_div(queries, config.queries) * config.parts
    longest = ceil_div(keys, config.keys * config.parts) + 1
    if problem.causal:
        mean = (keys * problem.seen + config.queries / 2) / (config.keys * config.parts) + 1
        steps = max(longest, mean * jobs / device.compute_units)
    else:
        steps = longest * ceil_div(jobs, device.compute_units)
    return _START_CYCLES + steps * step + _MERGE_CYCLES * (config.parts > 1)


def _maps(problem: AttentionProblem, config: HopperAttentionConfig) -> list[TensorMap]:
    """Of q, k, v and the result."""
    batch = problem.batch
    key_batch = batch and (*batch[:-1], batch[-1] // problem.sharing)
    return [
        _map(problem.q, batch, problem.queries, problem.size, config.queries),
        _map(problem.k, key_batch, problem.keys, problem.size, config.keys),
        _map(problem.v, key_batch, problem.keys, problem.value_size, config.keys),
        _map(problem.out, batch, problem.queries, problem.value_size, 16),
    ]


def _map(matrix: Operand, batch: tuple[int, ...], lines: int, size: int, box_lines: int) -> TensorMap:
    if same(lines, 1):  # a lone line has a stride of 0, which the copy engine does not take
        matrix = replace(matrix, strides=(*matrix.strides[:-2], round_up(size, 8), matrix.strides[-1]))
    return TensorMap(matrix, batch, lines, size, box_lines)


def _local_memory(problem: AttentionProblem, config: HopperAttentionConfig) -> tuple[int, int, int]:
    """The stages of queries and the slots for results that there is room for, and the bytes in all."""
    key_boxes, value_boxes = ceil_div(problem.size, 64), ceil_div(problem.value_size, 64)
    keys = config.stages * config.keys * (key_boxes + value_boxes)
    ways = [
        (query_stages, slots, 128 * (config.queries * (query_stages * key_boxes + slots) + keys) + 1536)
        for query_stages, slots in ((2, value_boxes), (1, value_boxes), (1, 1))
    ]
    # A lone warpgroup needs a second work-group beside it, to overlap with.
    rooms = (LOCAL_MEMORY // 2, LOCAL_MEMORY) if config.queries == 64 else (LOCAL_MEMORY,)
    return next((way for room in rooms for way in ways if way[2] <= room), ways[-1])


def _fits(problem: AttentionProblem, config: HopperAttentionConfig) -> bool:
    registers = round_up(problem.value_size, 16) // 2 + config.keys * 3 // 4 + 32
    return registers <= _REGISTERS[config.queries] and _local_memory(problem, config)[2] <= LOCAL_MEMORY


def _band(problem: AttentionProblem) -> int:
    heads, _, keys = problem.typical
    together = present(problem.together)
    return even_step(
        heads, together * max(1, _BAND_BYTES // (2 * keys * (problem.size + problem.value_size))), together
    )
