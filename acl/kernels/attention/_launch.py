"""The launch of either attention kernel."""

import math
from dataclasses import dataclass

from acl.codegen import (
    Operand,
    Sampler,
    TemplateWriter,
    Vector,
    falling_exp2,
    fill_template,
    read_template,
    register_type,
    within,
)
from acl.core import FLOATS, FULL_ALIGNMENT, DataType, DeviceInfo, Launch, ceil_div, round_up
from acl.graph import Rule
from acl.kernels.elementwise import cpu_vector_width

# Smaller heads would be mostly padding, which is not worth rounding the weights to 16 bits for.
_MMA_SIZES = range(16, 129)
_MOST_KEYS_IN_ONE_SUM = 1 << 14


@dataclass(frozen=True, kw_only=True)
class AttentionProblem:
    """Operands have a stride for each batch axis, then for their two own. No extent is 0."""

    batch: tuple[int, ...]
    queries: int
    keys: int
    size: int
    value_size: int
    scale: float
    causal: bool
    rule: Rule
    fill: float  # the score of a key that a bool mask hides
    q: Operand
    k: Operand
    v: Operand
    mask: Operand | None
    may_skip: Operand | None  # one bool; if it is false, the keys that `causal` hides are met all the same
    out: Operand


def suits_tensor_cores(problem: AttentionProblem, device: DeviceInfo) -> bool:
    return (
        device.sm_version >= 80
        and problem.q.dtype is not DataType.FLOAT32
        and max(problem.size, problem.value_size) in _MMA_SIZES
        and all(each.line_alignment(-1) == FULL_ALIGNMENT for each in (problem.q, problem.k, problem.v))
    )


class _Writer(TemplateWriter):
    def __init__(self, problem: AttentionProblem) -> None:
        super().__init__()
        self.problem = problem
        self.variables.scalar("queries", "int", problem.queries)
        self.variables.scalar("keys", "int", problem.keys)
        self.variables.scalar("scale", "float", problem.scale)
        self.batch = self.unravel("batch", problem.batch, "batch")
        self.tags: dict[str, str | int] = {
            "batch_coordinates": self.fragment(),
            "causal": problem.causal,
            "long": problem.keys > _MOST_KEYS_IN_ONE_SUM,
            "rule": fill_template(
                read_template(__package__, "rule.cl"), {"rule": problem.rule.name}
            ).rstrip(),
        }
        if problem.may_skip is not None:
            self.load("may_skip", problem.may_skip, Sampler(("0",)))
        else:
            self.line(f"const bool may_skip = {int(problem.rule is Rule.ZERO_IF_EMPTY)};")
        self.tags["may_skip"] = self.fragment()

    def read(self, operand: Operand, at: Sampler) -> str:
        self.load("loaded", operand, at)
        return self.fragment()

    def apply_mask(self, at: Sampler) -> str:
        if (mask := self.problem.mask) is not None:
            given, floats = self.load("given", mask, at).name, register_type(DataType.FLOAT32, at.width)
            if mask.dtype in FLOATS:
                self.line(f"score += {given};")
            else:
                fill = self.variables.scalar("fill", "float", self.problem.fill)
                self.line(f"score = convert_{floats}({given}) != 0.0f ? score : ({floats}){fill};")
        return self.fragment()

    def finish(self, name: str, work_groups: int, work_group_size: int, at: Sampler) -> Launch:
        self.store(Vector("value", DataType.FLOAT32, at.width), self.problem.out, at)
        tags = {**self.tags, "store": self.fragment(), "work_group_size": work_group_size}
        source = self.source(read_template(__package__, f"{name}.cl"), tags)
        return Launch(name, source, work_groups, work_group_size, self.variables.arguments)


def portable_launch(problem: AttentionProblem, device: DeviceInfo) -> Launch:
    writer, batches = _Writer(problem), math.prod(problem.batch)
    width, group = (
        (cpu_vector_width(device, 2), 1) if device.is_cpu else (1, min(64, device.max_work_group_size))
    )
    # A CPU spreads a float over a vector as it loads it, so gains nothing from longer runs.
    run = (
        1
        if device.is_cpu and problem.k.dtype is DataType.FLOAT32
        else math.gcd(problem.size, problem.value_size, 4)
    )
    floats = register_type(DataType.FLOAT32, width)

    def across_queries(second: str) -> Sampler:
        return within(Sampler((*writer.batch, "query", second), width, -2), "queries")

    along_key = Sampler((*writer.batch, "key", "depth"), run)
    writer.variables.scalar("batches", "int", batches)
    writer.tags |= {
        "width": width,
        "keys_at_once": 6 if width > cpu_vector_width(device) else 8,  # 12 registers of sums, or 8
        "exp": _cpu_exp(writer, width) if device.is_cpu else "exp",
        "run": run,
        "size": problem.size,
        "value_size": problem.value_size,
        "floats": floats,
        "run_floats": register_type(DataType.FLOAT32, run),
        "lanes": f"({floats})({', '.join(map(str, range(width)))})",
        "load_query": writer.read(problem.q, across_queries("depth")),
        "load_key": writer.read(problem.k, along_key),
        "load_value": writer.read(problem.v, along_key),
    }
    same_for_all = problem.mask is not None and problem.mask.strides[-2] == 0
    writer.tags["mask"] = writer.apply_mask(
        Sampler((*writer.batch, "0", "key"), width, -2) if same_for_all else across_queries("key")
    )
    items = batches * ceil_div(problem.queries, width)
    return writer.finish("attention", ceil_div(items, group), group, across_queries("depth"))


def _cpu_exp(writer: TemplateWriter, width: int) -> str:
    return writer.helper("weight_of", f"#define weight_of(x) {falling_exp2(writer, width)}((x) * M_LOG2E_F)")


def tensor_core_launch(problem: AttentionProblem) -> Launch:
    writer, kind = _Writer(problem), FLOATS[problem.q.dtype]

    def chunk(operand: Operand, lines: str, size: int) -> str:
        address = writer.variables.address(operand, (*writer.batch, "line", "depth"))
        return f"{address}, line < {lines} ? {size} - depth : 0"

    def pair(second: str, limit: str, extent: int) -> Sampler:
        return within(
            Sampler((*writer.batch, "query", second), 2, guards=("query < queries",)), limit, extent
        )

    writer.tags |= {
        "size": round_up(problem.size, 16),
        "value_size": round_up(problem.value_size, 16),
        "type": kind,
        "ptx": fill_template(read_template("acl.kernels.gemm.mma", "ptx.cl"), {"type": kind}),
        "query_chunk": chunk(problem.q, "queries", problem.size),
        "key_chunk": chunk(problem.k, "keys", problem.size),
        "value_chunk": chunk(problem.v, "keys", problem.value_size),
        "mask": writer.apply_mask(pair("key", "keys", problem.keys)),
    }
    groups = math.prod(problem.batch) * ceil_div(problem.queries, 64)
    return writer.finish(
        "attention_mma", groups, 128, pair("depth", str(problem.value_size), problem.value_size)
    )
