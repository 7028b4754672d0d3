"""The tags that all attention templates share."""

from dataclasses import replace

from acl.codegen import (
    Operand,
    Sampler,
    TemplateWriter,
    Vector,
    read_template,
    register_type,
    within,
)
from acl.core import FLOATS, DataType, Launch
from acl.graph import Rule
from acl.kernels.attention._problem import AttentionProblem

_MOST_KEYS_IN_ONE_SUM = 1 << 14


class AttentionWriter(TemplateWriter):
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
            "size": problem.size,
            "value_size": problem.value_size,
            "rule": problem.rule.name,
        }
        self.tags |= {name: self.piece(name) for name in ("rule", "far_sums", "partial")}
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

    def apply_mask(self, at: Sampler) -> str:
        for place, mask in enumerate(self.problem.masks):
            # How the lines of a mask are aligned changes with the number of keys, and the source must not.
            name = self.load(f"given{place}", replace(mask, alignment=mask.dtype.itemsize), at).name
            floats = register_type(DataType.FLOAT32, at.width)
            if mask.dtype in FLOATS:
                self.line(f"score += {name};")
            else:
                fill = self.variables.scalar("fill", "float", self.problem.fill)
                self.line(f"score = convert_{floats}({name}) != 0.0f ? score : ({floats}){fill};")
        return self.fragment()

    def result(self, at: Sampler) -> str:
        """Stores `value`, but for any of its lanes that lie past the end of the line."""
        size = self.problem.value_size
        self.store(Vector("value", DataType.FLOAT32, at.width), self.problem.out, within(at, str(size), size))
        return self.fragment()

    def note_long_sums(self) -> None:
        self.tags["long"] = self.problem.keys > _MOST_KEYS_IN_ONE_SUM

    def weigh_in_fragments(self, batch: tuple[str, ...]) -> None:
        """The tags of kernels for tensor cores. `batch` has the coordinates of a row of scores."""
        problem = self.problem
        self.tags |= {
            "type": FLOATS[problem.dtype],
            "raw": not problem.masks
            and problem.rule is not Rule.ZERO_IF_MASKED
            and 1e-9 < problem.scale < 1e9,
            "mask": self.apply_mask(Sampler((*batch, "min(query, queries - 1)", "near_key"))),
        }
        self.tags |= {name: self.piece(name) for name in ("fragments", "weigh")}

    def piece(self, name: str) -> str:
        """Source that several families share, with the tags so far filled in."""
        return self.source(read_template(__package__, f"{name}.cl"), self.tags).rstrip()

    def launch(self, package: str, name: str, work_groups: int, work_group_size: int) -> Launch:
        tags = {**self.tags, "work_group_size": work_group_size}
        source = self.source(read_template(package, f"{name}.cl"), tags)
        return Launch(name, source, work_groups, work_group_size, self.variables.arguments)


def along(batch: tuple[str, ...], line: str, size: int, width: int) -> Sampler:
    """A vector from `depth` on, in a line of `size` elements."""
    return Sampler((*batch, line, "depth"), width, limit=str(size) if size % width else None)
