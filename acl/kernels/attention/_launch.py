"""The launch of each attention kernel."""

import math
from dataclasses import dataclass, replace

from acl.codegen import (
    Operand,
    Sampler,
    TemplateWriter,
    Vector,
    add_lanes,
    falling_exp2,
    fill_template,
    read_template,
    register_type,
    within,
)
from acl.core import FLOATS, FULL_ALIGNMENT, DataType, DeviceInfo, Fault, Launch, ceil_div, round_up
from acl.graph import Rule
from acl.kernels.elementwise import cpu_vector_width

# Smaller heads would be mostly padding, which is not worth rounding the weights to 16 bits for.
_MMA_SIZES = range(16, 129)
_MOST_KEYS_IN_ONE_SUM = 1 << 14
_FEW_QUERIES = 4  # with more, a CPU is faster with a query in each lane, even if some lanes idle


@dataclass(frozen=True, kw_only=True)
class AttentionProblem:
    """Operands have a stride for each batch axis, then for their two own. No extent is 0."""

    batch: tuple[int, ...]
    sharing: int  # neighbours along the last batch axis that have one k and v
    queries: int
    keys: int
    size: int
    value_size: int
    scale: float
    causal: bool
    queries_are_last: bool  # `causal` lines the last query up with the last key, not the first with the first
    rule: Rule
    fill: float  # the score of a key that a bool mask hides
    q: Operand
    k: Operand
    v: Operand
    masks: tuple[Operand, ...]
    length: Operand | None  # for each batch item, how many of its keys count
    bad_length: Fault
    may_skip: Operand | None  # one bool; if it is false, the keys that `causal` hides are met all the same
    out: Operand

    @property
    def dtype(self) -> DataType:
        return self.q.dtype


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
        self.key_batch = self.batch
        if problem.sharing > 1:
            sharing = self.variables.scalar("sharing", "int", problem.sharing)
            self.line(f"const int key_head = {self.batch[-1]} / {sharing};")
            self.key_batch = (*self.batch[:-1], "key_head")
        self.tags: dict[str, str | int] = {
            "batch_coordinates": self.fragment(),
            "length": self._length(),
            "causal": problem.causal,
            "far_sums": read_template(__package__, "far_sums.cl").rstrip(),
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

    def _length(self) -> str:
        if self.problem.length is None:
            self.line("const int length = keys;")
        else:
            self.load("given_length", self.problem.length, Sampler((*self.batch, "0")))
            self.line("const bool is_bad = (ulong)given_length > (ulong)keys;  // as a negative one is too")
            self.flag(self.problem.bad_length, "is_bad")
            self.line("const int length = is_bad ? 0 : (int)given_length;")
        self.line(f"const int ahead = {'length - queries' if self.problem.queries_are_last else 0};")
        return self.fragment()

    def read(self, operand: Operand, at: Sampler) -> str:
        self.load("loaded", operand, at)
        return self.fragment()

    def apply_mask(self, at: Sampler, score: str = "score", prefix: str = "given") -> str:
        for place, mask in enumerate(self.problem.masks):
            # How the lines of a mask are aligned changes with the number of keys, and the source must not.
            name = self.load(f"{prefix}{place}", replace(mask, alignment=mask.dtype.itemsize), at).name
            floats = register_type(DataType.FLOAT32, at.width)
            if mask.dtype in FLOATS:
                self.line(f"{score} += {name};")
            else:
                fill = self.variables.scalar("fill", "float", self.problem.fill)
                self.line(f"{score} = convert_{floats}({name}) != 0.0f ? {score} : ({floats}){fill};")
        return self.fragment()

    def finish(self, name: str, work_groups: int, work_group_size: int, at: Sampler) -> Launch:
        self.store(Vector("value", DataType.FLOAT32, at.width), self.problem.out, at)
        tags = {**self.tags, "store": self.fragment(), "work_group_size": work_group_size}
        source = self.source(read_template(__package__, f"{name}.cl"), tags)
        return Launch(name, source, work_groups, work_group_size, self.variables.arguments)


def portable_launch(problem: AttentionProblem, device: DeviceInfo) -> Launch:
    is_few = device.is_cpu and problem.queries <= _FEW_QUERIES
    return (_few_queries_launch if is_few else _many_queries_launch)(problem, device)


def _few_queries_launch(problem: AttentionProblem, device: DeviceInfo) -> Launch:
    writer, width = _Writer(problem), cpu_vector_width(device)

    def along(batch: tuple[str, ...], line: str, size: int) -> Sampler:
        return Sampler((*batch, line, "depth"), width, limit=str(size) if size % width else None)

    writer.tags |= {
        "width": width,
        "exp": _cpu_exp(writer, width),
        "add_lanes": add_lanes(writer, width),
        "size": problem.size,
        "value_size": problem.value_size,
        "floats": register_type(DataType.FLOAT32, width),
        "load_query": writer.read(problem.q, along(writer.batch, "query", problem.size)),
        "load_key": writer.read(problem.k, along(writer.key_batch, "key", problem.size)),
        "load_value": writer.read(problem.v, along(writer.key_batch, "key", problem.value_size)),
        "mask": writer.apply_mask(Sampler((*writer.batch, "query", "key"))),
    }
    items = math.prod(problem.batch) * problem.queries
    return writer.finish("attention_few", items, 1, along(writer.batch, "query", problem.value_size))


def _many_queries_launch(problem: AttentionProblem, device: DeviceInfo) -> Launch:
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

    along_key = Sampler((*writer.key_batch, "key", "depth"), run)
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
    same_for_all = all(mask.strides[-2] == 0 for mask in problem.masks)
    writer.tags["mask"] = writer.apply_mask(
        Sampler((*writer.batch, "0", "key"), width, -2) if same_for_all else across_queries("key")
    )
    items = batches * ceil_div(problem.queries, width)
    return writer.finish("attention", ceil_div(items, group), group, across_queries("depth"))


def _cpu_exp(writer: TemplateWriter, width: int) -> str:
    return writer.helper("weight_of", f"#define weight_of(x) {falling_exp2(writer, width)}((x) * M_LOG2E_F)")


def tensor_core_launch(problem: AttentionProblem) -> Launch:
    writer, kind = _Writer(problem), FLOATS[problem.q.dtype]

    def chunk(operand: Operand, batch: tuple[str, ...], lines: str, size: int) -> str:
        address = writer.variables.address(operand, (*batch, "line", "depth"))
        return f"{address}, line < {lines} ? {size} - depth : 0"

    def mask(lane: str, key: str) -> str:
        """Places past the edges are clamped, which needs no branch. Their scores are not used."""
        at = Sampler((*writer.batch, "min(query, queries - 1)", f"min({key}, length - 1)"))
        return writer.apply_mask(at, f"score.{lane}", f"given_{lane}")

    writer.tags |= {
        "size": round_up(problem.size, 16),
        "value_size": round_up(problem.value_size, 16),
        "type": kind,
        "ptx": fill_template(read_template("acl.kernels.gemm.mma", "ptx.cl"), {"type": kind}),
        "query_chunk": chunk(problem.q, writer.batch, "queries", problem.size),
        "key_chunk": chunk(problem.k, writer.key_batch, "length", problem.size),
        "value_chunk": chunk(problem.v, writer.key_batch, "length", problem.value_size),
        "mask": f"{mask('x', 'key')}\n{mask('y', 'key + 1')}".strip(),
    }
    groups = math.prod(problem.batch) * ceil_div(problem.queries, 64)
    pair = Sampler((*writer.batch, "query", "depth"), 2, guards=("query < queries",))
    return writer.finish(
        "attention_mma", groups, 128, within(pair, str(problem.value_size), problem.value_size)
    )
