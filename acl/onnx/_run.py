"""Run: what the host does between the stages of one run. It reads values, binds Dims, and counts loops."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias, cast

import numpy as np

from acl.core import (
    AclError,
    Array,
    Assumptions,
    Atom,
    Dim,
    InvalidArgumentError,
    InvalidStateError,
    TensorDescriptor,
    bounds,
    symbol_of,
)
from acl.onnx._cutting import MOST_DIMS, Form, Loop
from acl.onnx._graph import DRAWS
from acl.onnx._plan import Sequel, sequel_of
from acl.onnx._stage import Stage
from acl.onnx._value import Value
from acl.runtime import Body, Engine, Program, Shapes, copier, transfer

Data: TypeAlias = Array | Body
# Runs a program, and gives its outputs: arrays, and then so many that stay on the device.
Launcher: TypeAlias = Callable[[Program, Shapes, Sequence[Data], int], list[Any]]

_MOST_EXTENT = (1 << 40) - 1
_MOST_EXACT = 1 << 24  # in float32
_NO_BYTES = np.empty(0, np.uint8)


def shape_of(data: Data) -> tuple[int, ...]:
    return data.descriptor.shape if isinstance(data, Body) else data.shape


@lru_cache(1 << 12)
def _dim(name: str, place: int) -> tuple[int, Atom]:
    """For an element of a value that is read, or an axis of one that a loop makes."""
    dim = Dim(f"{name}[{place}]", min=0, max=_MOST_EXTENT)
    return dim, cast(Atom, symbol_of(dim))


def _bound(name: str, array: Array, sizes: dict[Atom, int]) -> Any:
    """The elements, with a Dim for each that may be a size; or the bytes, if they cannot be sizes.

    Those from -1 to 1 change what operators do, so stay numbers.
    """
    if array.size > MOST_DIMS or not (array.dtype.kind in "iu" or array.dtype == np.float32):
        return array.tobytes()
    numbers, most = array.reshape(-1).tolist(), _MOST_EXTENT
    if array.dtype.kind == "f":
        if not all(
            each.is_integer() and repr(each) != "-0.0" and abs(each) <= _MOST_EXACT for each in numbers
        ):
            return array.tobytes()
        numbers = [*map(int, numbers)]
    for place, number in enumerate(numbers):
        if 2 <= abs(number) <= most:
            dim, symbol = _dim(name, place)
            numbers[place], sizes[symbol] = dim if number > 0 else -dim, abs(number)
    return tuple(numbers)


def _known(array: Array, bound: Any) -> Value:
    if isinstance(bound, bytes):
        return Value(array.copy(), None)
    return Value(np.array(bound, object).reshape(array.shape), None, dtype=array.dtype.name)


def _widened(
    name: str, shape: Sequence[int], usual: Sequence[tuple[int, int]], sizes: dict[Atom, int]
) -> tuple[int, ...]:
    """With a Dim of its own for each extent that is not the usual one. `usual` has each, and its value."""
    extents = []
    for axis, extent in enumerate(shape):
        if len(usual) == len(shape) and usual[axis][1] == extent:
            extents.append(usual[axis][0])
        else:
            dim, symbol = _dim(f"{name}.shape", axis)
            extents.append(dim)
            sizes[symbol] = extent
    return tuple(extents)


@dataclass
class Run:
    engine: Engine
    launch: Launcher
    draws: Iterator[int]
    options: Any = None

    def up_to_last(
        self, stage: Stage, values: dict[str, Data], sizes: dict[Atom, int]
    ) -> tuple[Program, Shapes, list[Data]]:
        """Run every stage but the last, and give that one's program and inputs. It changes both dicts."""
        while True:
            if getattr(self.options, "terminate", False):
                raise InvalidStateError("the run was stopped, because its options say terminate")
            inputs = self._inputs(stage, values, sizes)
            program, shapes = stage.plan(tuple(map(shape_of, inputs)))
            if (sequel := sequel_of(shapes)) is None:
                return program, shapes, inputs
            sizes.update(shapes.sizes)
            if sequel.made:
                values.update(
                    zip(sequel.made, self.launch(program, shapes, inputs, sequel.kept), strict=True)
                )
            if sequel.loop is None:
                stage = self._read(stage, sequel, values, sizes)
            else:
                stage = self._loop(stage, sequel, sequel.loop, values, sizes)
            values = {name: values[name] for name in stage.tensors if name != DRAWS}

    def _inputs(self, stage: Stage, values: Mapping[str, Data], sizes: Mapping[Atom, int]) -> list[Data]:
        inputs = [np.array(next(self.draws), np.uint64) if x == DRAWS else values[x] for x in stage.tensors]
        return inputs + [_NO_BYTES.reshape(0, sizes[symbol]) for symbol in stage.symbols]

    def _read(
        self, stage: Stage, sequel: Sequel, values: Mapping[str, Data], sizes: dict[Atom, int]
    ) -> Stage:
        found = {}
        for name in sequel.read:
            array = transfer.read(self.engine, data) if isinstance(data := values[name], Body) else data
            found[name] = array, _bound(name, array, sizes)
        key = tuple([(array.shape, bound) for array, bound in found.values()])
        return stage.following(sequel, key, lambda: {name: _known(*each) for name, each in found.items()})

    def _loop(
        self, stage: Stage, sequel: Sequel, loop: Loop, values: dict[str, Data], sizes: dict[Atom, int]
    ) -> Stage:
        counter, condition, *carried = loop.start.outputs
        what, known = f"the loop {loop.end.label!r}", Assumptions(tuple(sizes.items()))
        most, goes_on = _sole(what, values.get(counter)), _sole(what, values.get(condition)) in (None, True)
        layouts = [cast(TensorDescriptor, sequel.given[name]) for name in carried]
        # An extent such as n - 3 is valid only for some sizes, so the body gets a Dim of its own for it.
        usual = [[(n, known.value(n) if bounds(n)[0] >= 0 else -1) for n in each.shape] for each in layouts]
        state: list[Any] = [values[name] for name in carried]
        stacks: list[list[Body]] = [[] for _ in loop.end.attributes["empty_shapes"]]
        steady: list[list[tuple[int, int]]] = [[] for _ in stacks]
        count_shape, condition_shape = ((1,) * rank for rank in loop.start.attributes["ranks"])
        always: dict[str, Form] = {
            counter: TensorDescriptor(count_shape, "int64"),
            condition: Value(np.ones(condition_shape, bool), None),
        }

        for name, data in values.items():  # once, and not at each trip
            if not isinstance(data, Body) and data.size > MOST_DIMS:
                values[name] = body = self.engine.body(TensorDescriptor(data.shape, data.dtype))
                transfer.write(self.engine, body, data)

        def entered(trip: int) -> tuple[Stage, dict[str, Data], dict[Atom, int]]:
            inner, given = dict(sizes), values | dict(zip(carried, state, strict=True))
            given[counter] = np.full(count_shape, trip, np.int64)
            return self._following(stage, sequel, carried, state, usual, inner, always), given, inner

        for trip in itertools.count():
            if not goes_on or (most is not None and trip >= most):
                break
            program, shapes, inputs = self.up_to_last(*entered(trip))
            again, *results = self.launch(program, shapes, inputs, len(shapes.outputs) - 1)
            goes_on, state = bool(_sole(what, again)), results[: len(carried)]
            for stack, result in zip(stacks, results[len(carried) :], strict=True):
                stack.append(result)
            if not trip:
                made = list(shapes.work.outputs.values())[1 + len(carried) :]
                steady = [[(0, 0), *((n, -1 if isinstance(n, Dim) else n) for n in x.shape)] for x in made]

        if stacks and not trip:
            state += self._empty_stacks(loop, *entered(0))
        else:
            state += [self._stacked(what, stack) for stack in stacks]
        values.update(zip(loop.end.outputs, state, strict=True))
        return self._following(stage, sequel, loop.end.outputs, state, usual + steady, sizes)

    def _following(
        self,
        stage: Stage,
        sequel: Sequel,
        names: Sequence[str],
        state: Sequence[Body],
        usual: Sequence[Any],
        sizes: dict[Atom, int],
        for_body: Mapping[str, Form] | None = None,
    ) -> Stage:
        key = tuple(_widened(*each, sizes) for each in zip(names, map(shape_of, state), usual, strict=True))

        def forms() -> dict[str, Form]:
            layouts = (
                TensorDescriptor(shape, x.descriptor.dtype) for shape, x in zip(key, state, strict=True)
            )
            return {**dict(zip(names, layouts, strict=True)), **(for_body or {})}

        return stage.following(sequel, key, forms, for_body is not None)

    def _empty_stacks(
        self, loop: Loop, body: Stage, values: Mapping[str, Data], sizes: Mapping[Atom, int]
    ) -> list[Body]:
        """For a loop that makes no trip. An extent that is neither declared nor fixed by the body is 0."""
        shapes = loop.end.attributes["empty_shapes"]
        with suppress(AclError):  # the body need not suit values that it never runs on
            if found := body.result_shapes(tuple(map(shape_of, self._inputs(body, values, sizes)))):
                shapes = [*map(_filled_in, shapes, found[-len(shapes) :])]
        layouts = zip(shapes, loop.end.inputs[-len(shapes) :], strict=True)
        return [self.engine.body(TensorDescriptor(shape, body.types[name])) for shape, name in layouts]

    def _stacked(self, what: str, parts: Sequence[Body]) -> Body:
        engine, layout = self.engine, parts[0].descriptor
        if (other := next((each for each in parts if each.descriptor != layout), None)) is not None:
            raise InvalidArgumentError(f"{what} cannot stack the results {layout} and {other.descriptor}")
        whole, copy = (
            engine.body(TensorDescriptor((len(parts), *layout.shape), layout.dtype)),
            engine.service(copier),
        )
        for place, part in enumerate(parts):
            copy.run(engine.stream, (part, Body(layout, whole.storage, place * layout.nbytes)))
        return whole


def _filled_in(declared: Sequence[int], item: Sequence[int]) -> tuple[int, ...]:
    """The shape of a stack of no items."""
    known = declared[1:] if len(declared) == 1 + len(item) else [0] * len(item)
    return 0, *(
        usual if isinstance(extent, Dim) else extent for usual, extent in zip(known, item, strict=True)
    )


def _sole(what: str, array: Any) -> Any:
    if array is not None and array.size != 1:
        raise InvalidArgumentError(
            f"{what} has a count or a condition of the shape {array.shape}; expected one element"
        )
    return None if array is None else array.item()
