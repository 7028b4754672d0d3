"""Subject: what is exported, as a program for any sizes, and its recipe at some of them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from acl.compiler import Compiled
from acl.core import (
    FULL_ALIGNMENT,
    AclError,
    Assumptions,
    Atom,
    DeviceInfo,
    InvalidArgumentError,
    Sizes,
    TensorDescriptor,
    bounds,
    is_fixed,
    substituted,
    symbol_of,
    symbols_in,
)
from acl.export._reach import RELATIONS, conditions_of
from acl.onnx import Session
from acl.runtime import Body, Held, Planner, Program


class Planned(NamedTuple):
    """One recipe. `inputs` has its own name for each input of the file, and `stored` has the rest."""

    compiled: Compiled
    inputs: Sequence[str]
    stored: Mapping[str, Held]
    written: frozenset[str]


@dataclass(frozen=True)
class Subject:
    """`at` gives the program for some sizes, and those of its inputs that are stored in the file.

    If the program has other symbols than `inputs`, `meanings` gives each in terms of theirs.
    """

    inputs: Mapping[str, TensorDescriptor]
    at: Callable[[Sizes], tuple[Program, Mapping[str, Body]]]
    outputs: Sequence[str] | None = None  # if the program's own names will not do
    meanings: Mapping[Atom, int] = field(default_factory=dict)

    def planned(self, sizes: Sizes, planner: Planner) -> tuple[Planned, Assumptions]:
        """With the sizes for which it holds, in the symbols of `inputs`."""
        program, stored = self.at(sizes)
        shapes = program.at(self.own(sizes))
        graph, inputs = shapes.work.graph, [name for name in program.signature.tensors if name not in stored]
        for name in inputs:
            if graph.inputs[name].is_constant:
                raise InvalidArgumentError(
                    f"{name} is constant, so must be among the tensors that the file stores"
                )
        for name, each in shapes.work.outputs.items():
            require_forward(name, each)
        held = {**shapes.work.held, **{name: _held(body) for name, body in stored.items()}}
        unusual = {name: (x.alignment, None) for name, x in held.items() if x.alignment != FULL_ALIGNMENT}
        compiled = program.compiled(shapes, unusual, planner)
        planned = Planned(compiled, inputs, held, frozenset(graph.writes))
        return planned, self._translated(compiled.known, sizes) if self.meanings else compiled.known

    def own(self, sizes: Sizes) -> Sizes:
        """Those of the program's symbols."""
        return tuple((each, Assumptions(sizes).value(size)) for each, size in self.meanings.items()) or sizes

    def _translated(self, known: Assumptions, sizes: Sizes) -> Assumptions:
        found = Assumptions(sizes)
        for size, test in conditions_of(known, self.meanings):
            if not is_fixed(size := substituted(size, self.meanings)):
                found.require(size, RELATIONS[test])
        return found


def model_subject(
    session: Session, shapes: Mapping[str, Sequence[int] | TensorDescriptor] | None, device: DeviceInfo
) -> Subject:
    """Where it can, it has the symbols of `Session.run`. Kernels depend on bounds, and so do their bits."""
    program, names, outputs = session._whole(shapes, device)
    inputs = dict(zip(names, program.signature.tensors.values(), strict=True))
    plain = Subject(inputs, lambda sizes: (program, {}), outputs)
    symbols = symbols_in(extent for each in inputs.values() for extent in each.shape)
    if sum(x.operands[1] < x.operands[2] for x in symbols) > 1 or not all(
        x.is_dense for x in inputs.values()
    ):
        return plain
    general = session._general({name: each.shape for name, each in inputs.items()})
    pairs = (pair for name, x in inputs.items() for pair in zip(general[name], x.shape, strict=True))
    meanings = {symbol: size for extent, size in pairs if (symbol := symbol_of(extent))}
    as_run = session._whole(general, device)[0]
    found = replace(plain, at=lambda sizes: (as_run, {}), meanings=meanings)
    if meanings and all(bounds(size)[1] <= each.operands[2] for each, size in meanings.items()):
        with suppress(AclError):  # the plain one will meet it too, if it matters
            known = as_run.at(found.own(tuple((each, each.operands[2]) for each in symbols))).work.graph.known
            ends = (known.ranges[each] for each, size in meanings.items() if known and not is_fixed(size))
            if all(low < high for low, high in ends):  # or every size would need a recipe
                return found
    return plain


def state_of(recipes: Sequence[Planned]) -> set[object]:
    """The keys of the stored tensors that any recipe writes. Each gets memory of its own in the runner."""
    state = {x.key: (name, x) for each in recipes for name, x in each.stored.items() if name in each.written}
    for key, (name, held) in state.items():
        written = held.fetch()
        for each in recipes:
            itself = next((n for n, x in each.stored.items() if x.key == key), None)
            for other, body in ((n, x.fetch()) for n, x in each.stored.items() if n != itself):
                if max(body.low, written.low) < min(body.high, written.high):
                    raise InvalidArgumentError(f"{name} is written, and shares memory with {other}")
    return set(state)


def require_forward(name: str, tensor: TensorDescriptor) -> None:
    if any(bounds(stride)[1] < 0 for stride in tensor.strides):
        raise InvalidArgumentError(f"{name} has a negative stride, which an exported file cannot have")


def _held(body: Body) -> Held:
    return Held((body.storage.serial, body.place), lambda: body, body.alignment)
