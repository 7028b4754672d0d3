"""A product to tune: its sizes, type and layout."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

from acl.core import (
    FULL_ALIGNMENT,
    TREE_TYPES,
    DataType,
    InvalidArgumentError,
    Layout,
    TensorDescriptor,
    flag,
    integer,
    product_type,
    timed_type,
)
from acl.graph import MAX_EXTENT, ProductShape
from acl.kernels import GEMM, GemmProblem, lower
from acl.samples import Sample


@dataclass(frozen=True)
class Problem:
    """`batch` products of (m, k) by (k, n). A transposed matrix is stored column by column.

    The inputs are dense, unless `align` asks for another number of bytes that divides their pitches.
    """

    kind: ClassVar[str] = "gemm"

    m: int
    n: int
    k: int
    batch: int = 1
    dtype: str = "f32"
    trans_a: bool = False
    trans_b: bool = False
    const_rhs: bool = False
    align: int | None = None
    name: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        assign = object.__setattr__
        for name in ("m", "n", "k", "batch"):
            assign(self, name, size := integer(name, getattr(self, name)))
            if not 1 <= size <= MAX_EXTENT:
                raise InvalidArgumentError(f"{name} is {size}, but must be from 1 to {MAX_EXTENT:,}")
        for name in ("trans_a", "trans_b", "const_rhs"):
            assign(self, name, flag(name, getattr(self, name)))
        assign(self, "dtype", TREE_TYPES[self.data_type])
        if self.align is not None:
            align, least = integer("align", self.align), self.data_type.itemsize
            if align not in (1, 2, 4, 8, 16) or align < least:
                raise InvalidArgumentError(f"align is {align}; expected a power of two from {least} to 16")
            assign(self, "align", None)
            if GEMM.features(self._lowered())["align"] != align:
                assign(self, "align", align)

    @classmethod
    def from_query(cls, dtype: str, query: Mapping[str, Any]) -> "Problem":
        flags = {name: query[name] for name in ("trans_a", "trans_b", "const_rhs", "align")}
        return cls(query["m"], query["n"], query["k"], query["b"], dtype, **flags)

    def __str__(self) -> str:
        words = [f"{f'{self.batch}*' * (self.batch > 1)}{self.m}x{self.n}x{self.k}"]
        words += ["NT"[self.trans_a] + "NT"[self.trans_b]] * (self.trans_a or self.trans_b)
        words += ["const"] * self.const_rhs + [f"align {self.align}"] * bool(self.align)
        return " ".join(words)

    @property
    def data_type(self) -> DataType:
        return timed_type(self.dtype)

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    @cached_property
    def query(self) -> dict[str, Any]:
        """The keywords with which the runtime asks a heuristics file about this product."""
        return GEMM.features(self._lowered())

    def descriptors(self) -> tuple[TensorDescriptor, TensorDescriptor, TensorDescriptor]:
        """Those of a, b and the output."""
        batch = (self.batch,) * (self.batch > 1)
        return (
            self._matrix(self.m, self.k, self.trans_a),
            self._matrix(self.k, self.n, self.trans_b),
            TensorDescriptor((*batch, self.m, self.n), product_type(self.data_type)),
        )

    def _lowered(self) -> GemmProblem:
        a, b, out = self.descriptors()
        layouts = {"a": Layout(a), "b": Layout(b), "out": Layout(out)}
        return lower(ProductShape.between(a, b), layouts, constant_rhs=self.const_rhs)

    def _matrix(self, rows: int, columns: int, transposed: bool) -> TensorDescriptor:
        itemsize = self.data_type.itemsize
        lines, pitch = (columns, rows * itemsize) if transposed else (rows, columns * itemsize)
        while self.align and math.gcd(pitch, FULL_ALIGNMENT) != self.align:
            pitch += itemsize
        shape = self.batch, rows, columns
        strides = (lines * pitch, itemsize, pitch) if transposed else (lines * pitch, pitch, itemsize)
        return TensorDescriptor(shape[self.batch == 1 :], self.data_type, strides[self.batch == 1 :])


Tunable: TypeAlias = Problem | Sample
Topic: TypeAlias = tuple[str, str]  # a kind and a type, which have a tree to themselves


def topic_of(problem: Tunable) -> Topic:
    return problem.kind, problem.dtype


def from_query(kind: str, dtype: str, query: Mapping[str, Any]) -> Tunable | None:
    """What stands for a kernel that the runtime has configured. None if there is nothing to tune."""
    with suppress(InvalidArgumentError):
        return (
            Problem.from_query(dtype, query)
            if kind == Problem.kind
            else Sample.from_query(kind, dtype, query)
        )
    return None
