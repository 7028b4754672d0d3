"""Writes the file: its parts as they come, and then the table that names them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from struct import pack
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from acl.core import (
    FULL_ALIGNMENT,
    Array,
    Assumptions,
    Atom,
    DataType,
    Launch,
    Recipe,
    TensorDescriptor,
    UnsupportedConfigError,
)
from acl.export._encoding import Formulas, Raw, checksum, encoded
from acl.export._plans import PlanWriter, given_buffers
from acl.export._reach import conditions_of
from acl.export._subject import Planned, Subject, state_of
from acl.export._target import Target
from acl.runtime import Body, Held, digest, transfer, trial_rounds

FORMAT_VERSION = 1
MAGIC, HEADER_BYTES = b"ACLX\r\n\x1a\n", 48
_INPUT, _OUTPUT, _UPDATED = range(3)


@dataclass(frozen=True)
class Summary:
    """What was written. Sizes are in bytes, and each Dim has its least size, its greatest and its step."""

    device: str
    size: int
    weights: int
    recipes: int
    programs: int
    dims: Mapping[str, tuple[int, int, int]]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class _Constant(NamedTuple):
    place: int
    start: int = 0  # of the tensor's element 0


class FileWriter:
    """Equal weights, sources, plans and steps are stored once, however many recipes have them."""

    def __init__(self, file: BinaryIO, target: Target, subject: Subject, steps: Mapping[Atom, int]) -> None:
        self._file, self._target, self._subject, self._dims = file, target, subject, steps
        self._formulas = partial(Formulas, steps, subject.meanings)
        self._parts: list[tuple[int, Raw, bool]] = []
        self._programs: list[tuple[Any, ...]] = []
        self._constants: list[tuple[bool, int]] = []
        self._steps: list[tuple[int, list[int], int]] = []
        self._part_places: dict[object, int] = {}
        self._program_places: dict[Launch, int] = {}  # by a launch with no arguments
        self._stored: dict[object, _Constant] = {}
        self._made: dict[object, list[int]] = {}
        self._state: set[object] = set()

    def write(self, ranged: Sequence[tuple[Planned, Assumptions]]) -> Summary:
        recipes, inputs = [each for each, _ in ranged], self._subject.inputs
        outputs = self._subject.outputs or list(recipes[0].compiled.outputs)
        self._state = state_of(recipes)
        self._file.write(bytes(HEADER_BYTES))
        formulas, tensors = self._formulas(), list[tuple[Any, ...]]()
        for place, (name, each) in enumerate(inputs.items()):
            role = _UPDATED if any(x.inputs[place] in x.written for x in recipes) else _INPUT
            tensors.append((name, *_kind(each, role), _layout(formulas, each)))
        kinds = {tuple(_kind(x, _OUTPUT) for x in each.compiled.outputs.values()) for each in recipes}
        if len(kinds) > 1:
            raise UnsupportedConfigError("the outputs change in number, type or rank with the sizes")
        tensors += [(name, *kind) for name, kind in zip(outputs, *kinds, strict=True)]

        listed = [self._recipe(*each) for each in ranged]
        leaned_on = sorted({trial for each in recipes for trial in each.compiled.trials})
        trials = [self._trial(*each) for each in leaned_on if not self._target.verdicts.get(each)]
        dims = [(x.operands[0], x.operands[1] * n, x.operands[2] * n, n) for x, n in self._dims.items()]
        table = encoded(
            (
                *(self._parts, self._target.needs([*self._program_places]), dims, formulas.entries, tensors),
                *(self._programs, self._constants, self._steps, trials, listed),
            )
        )
        self._file.write(table)
        size = self._file.tell()
        self._file.seek(0)
        self._file.write(MAGIC + pack("<QQQ", FORMAT_VERSION, size, len(table)) + checksum(table))
        return Summary(
            device=self._target.info.name,
            size=size,
            weights=sum(size for size, _, is_weights in self._parts if is_weights),
            recipes=len(recipes),
            programs=len(self._programs),
            dims={name: (least, most, step) for name, least, most, step in dims},
            inputs=tuple(inputs),
            outputs=tuple(outputs),
        )

    def _recipe(self, planned: Planned, known: Assumptions) -> tuple[Any, ...]:
        compiled, formulas, made = planned.compiled, self._formulas(), dict[str, _Constant]()

        def constant(name: str) -> _Constant:
            return made[name] if name in made else self._weights(planned.stored[name])

        for step in compiled.constant_steps:
            reads = [*map(constant, step.reads)]
            slots = {name: each.start for name, each in zip(step.reads, reads, strict=True)}
            plan = self._plan(step.recipe, slots | dict.fromkeys(step.writes, 0))
            writes = self._step(plan, [x.place for x in reads], [compiled.sizes[x] for x in step.writes])
            made |= zip(step.writes, map(_Constant, writes), strict=True)
        tensors = dict.fromkeys([*planned.inputs, *compiled.outputs])
        constants = {name: constant(name) for name in given_buffers(compiled.chained) if name not in tensors}
        plan = self._plan(compiled.chained, tensors | {name: each.start for name, each in constants.items()})
        conditions = [(formulas.of(size), test) for size, test in conditions_of(known, self._dims)]
        layouts = [_layout(formulas, each) for each in compiled.outputs.values()]
        return formulas.entries, conditions, layouts, plan, [each.place for each in constants.values()]

    def _step(self, plan: int, reads: list[int], sizes: Sequence[int]) -> list[int]:
        if (key := (plan, *reads, *sizes)) not in self._made:
            self._made[key] = writes = [*range(len(self._constants), len(self._constants) + len(sizes))]
            self._constants += [(False, size) for size in sizes]
            self._steps.append((plan, reads + writes, len(reads)))
        return self._made[key]

    def _weights(self, held: Held) -> _Constant:
        if held.key not in self._stored:
            body = held.fetch()
            span = Body(TensorDescriptor(body.end - body.start, "uint8"), body.storage, body.start)
            data, start = transfer.read(self._target.engine, span), body.offset - body.start
            if padding := -start % FULL_ALIGNMENT:
                data = np.pad(data, (padding, 0))
            part = self._part(data, is_weights=True)
            key = ("state", held.key) if held.key in self._state else ("contents", part, start)
            if key not in self._stored:
                self._stored[key] = _Constant(len(self._constants), start + padding)
                self._constants.append((True, part))
            self._stored[held.key] = self._stored[key]
        return self._stored[held.key]

    def _trial(self, family: str, dtype: DataType) -> tuple[Any, ...]:
        recipe, names, rounds = trial_rounds(self._target.info, family, dtype)
        listed = [([self._part(x) for x in inputs], out.nbytes, checksum(out)) for *inputs, out in rounds]
        plan = self._plan(recipe, dict.fromkeys(names, 0))
        identity = digest(["trial", *(self._programs[self._program(each)][1] for each in recipe.launches)])
        return family, identity, plan, listed

    def _plan(self, recipe: Recipe, slots: Mapping[str, int | None]) -> int:
        return self._part(PlanWriter(recipe, slots, self._formulas(), self._program).encoded())

    def _program(self, launch: Launch) -> int:
        if (key := replace(launch, work_groups=0, arguments=(), on_rebind=False)) not in self._program_places:
            source, options, prelude, quick_options = self._target.texts(launch)
            target, self._program_places[key] = launch.ptx_target or "", len(self._programs)
            texts = self._part(source.encode()), options, target, self._part(prelude.encode()), quick_options
            self._programs.append((launch.name, digest(["exported", source, options, target]), *texts))
        return self._program_places[key]

    def _part(self, data: bytes | Array, is_weights: bool = False) -> int:
        view = memoryview(data if isinstance(data, bytes) else data.reshape(-1).view(np.uint8).data)
        if (key := (hashlib.sha256(view).digest(), is_weights)) not in self._part_places:
            self._part_places[key] = len(self._parts)
            self._parts.append((view.nbytes, checksum(data), is_weights))
            self._file.write(view)
        return self._part_places[key]


def _kind(tensor: TensorDescriptor, role: int) -> tuple[str, int, int, int]:
    return tensor.dtype.value, tensor.dtype.itemsize, role, tensor.ndim


def _layout(formulas: Formulas, tensor: TensorDescriptor) -> tuple[int, ...]:
    return tuple(formulas.of(n) for pair in zip(tensor.shape, tensor.strides, strict=True) for n in pair)
