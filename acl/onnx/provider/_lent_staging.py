"""Staging for onnxruntime's tensors.

onnxruntime spends about as long on each tensor of a run as `Staging` does. To make up for that, the small
ones are copied by one call to C for each side. Large outputs are computed in onnxruntime's memory.
"""

from array import array
from collections.abc import Sequence
from typing import Any
from weakref import ref

from acl.core import Array, TensorDescriptor
from acl.onnx._staging import Staging, _Packed
from acl.onnx.provider._loan import Loan
from acl.onnx.provider._memory import array_at
from acl.runtime import Body, Program, Shapes, address_of


class _Side:
    """A table of the tensors in an arena, and the others by their places here and in the loan."""

    def __init__(self, packed: _Packed, indices: Sequence[int]) -> None:
        start, words = address_of(packed.used), array("q")
        self.apart: list[tuple[int, int, TensorDescriptor]] = []
        for place, (index, body, layout) in enumerate(
            zip(indices, packed.bodies, packed.tensors, strict=False)
        ):
            if body is None:
                self.apart.append((place, index, layout))
            else:
                words.extend(_row(index, start + body.offset, layout))
        self.packed, self.table = packed, words.tobytes()


class Route:
    """A program at some sizes, and where its tensors go. `sources` are the places of its inputs in a loan."""

    def __init__(self, program: Program, shapes: Shapes, sources: Sequence[int] = ()) -> None:
        self.program = ref(program)  # the session decides how long that is kept
        self.shapes, self.sources = shapes, sources
        self.layouts: object = None  # the staging's, when the sides were found. They change with its arenas
        self.sides: tuple[_Side, _Side]


class LentStaging(Staging):
    def run_lent(
        self, program: Program, route: Route, loan: Loan, inputs: Sequence[Array | Body] | None = None
    ) -> None:
        """Without `inputs`, the program takes the loan's."""
        with self._lock:
            if route.layouts is not self._layouts or not self._is_clear:
                given, made = self._begin(program, route.shapes, 0)
                route.sides = _Side(given, route.sources), _Side(made, range(len(made.tensors)))
                route.layouts = self._layouts
            self._is_clear = False
            sent, gathered = route.sides
            given, made = sent.packed, gathered.packed
            if inputs is None:
                loan.copy_inputs(sent.table)
            bodies: list[Any] = [
                *(given.bodies if inputs is None else self._sent(given, inputs)),
                *made.bodies,
            ]
            for place, index, layout in sent.apart:
                lent = array_at(loan.addresses[index], layout.shape, layout.dtype.numpy)
                bodies[place] = self._sent_apart(lent, layout)
            outputs, results = [], []
            for place, index, layout in gathered.apart:
                address = loan.make_outputs(array("q", _row(index, 0, layout)).tobytes())
                results.append(result := array_at(address, layout.shape, layout.dtype.numpy))
                outputs.append(body := self._sharing(result, layout) or self._engine.body(layout))
                bodies[len(given.bodies) + place] = body
            self._launch(program, given, made, bodies, outputs, results)
            self._arenas[1].storage.verify()
            loan.make_outputs(gathered.table)


def _row(index: int, address: int, layout: TensorDescriptor) -> tuple[int, ...]:
    return index, address, layout.nbytes, len(layout.shape), *layout.shape
