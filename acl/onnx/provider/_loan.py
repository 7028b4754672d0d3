"""Loan: the tensors that onnxruntime lends for one run. bindings/shim/parts.h describes the tables."""

from collections.abc import Sequence
from typing import Protocol


class Loan(Protocol):
    addresses: Sequence[int]  # of the inputs
    shapes: bytes  # of int64: the rank and then the extents of each input

    def copy_inputs(self, table: bytes) -> None: ...

    def make_outputs(self, table: bytes) -> int:
        """Gives the address of the last."""
