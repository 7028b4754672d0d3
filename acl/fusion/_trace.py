"""Tracing: calls a Python function on symbolic tensors, and runs the graph that it builds."""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from numbers import Number
from types import NoneType
from typing import Any

import numpy as np

from acl.core import (
    ArgumentTypeError,
    Dim,
    InvalidArgumentError,
    TensorDescriptor,
    arranged,
    at_sizes,
    keyed,
    mapped,
    tracing,
)
from acl.fusion._call import Call, argument_names, is_constant
from acl.fusion._workload import GpuWorkloadContext, MemoryType, TensorInfo
from acl.graph import Graph, Input, Node, input_node
from acl.operators import new_body
from acl.runtime import Body, ClTensor, Context, Program, Shapes, body_of, next_serial, stream_of

# What a function may return beside tensors. Any other object might hide a traced tensor.
_PLAIN = (
    NoneType,
    Dim,
    Number,
    str,
    bytes,
    Enum,
    slice,
    range,
    np.generic,
    np.dtype,
    np.ndarray,
    TensorDescriptor,
)


class _Result:
    """Stands for a tensor in what a traced function returned."""


class Trace:
    """One call of a function. Its inputs are its tensor arguments, and then the tensors that it captures.

    `unrepeatable` says why the next call must run the function again, if it must. `inputs` may give the
    arguments other nodes than their own, such as ones with Dims.
    """

    def __init__(
        self, function: Callable[..., Any], call: Call, inputs: Sequence[Input] | None = None
    ) -> None:
        assert call.context is not None
        self.context = call.context
        self.workload = GpuWorkloadContext._for_child(call.context)
        self.inputs: dict[str, Input] = {}
        self.bodies: list[Body] = []
        self.results: list[Node] = []
        self.unrepeatable = ""
        self._infos: list[TensorInfo] = []
        self._captured: dict[int, TensorInfo] = {}  # by id of body
        self._first_serial = next_serial()
        nodes: Sequence[Input | None] = inputs or [None] * len(call.bodies)
        infos = list(map(self._add_input, argument_names(len(call.bodies)), call.bodies, nodes))
        self._arguments = len(infos)
        arguments, keywords = call.replaced(infos.__getitem__)

        token = tracing.set(self)
        try:
            self.form = mapped(function(*arguments, **keywords), self._collect)
        finally:
            tracing.reset(token)
        if _identities((arguments, keywords)) != _identities(call.replaced(infos.__getitem__)):
            raise InvalidArgumentError(
                "the function changes a list or dict that it is given, which its caller would not see; "
                "return the new value, or write into a tensor with [...] = or +="
            )
        ends = list(zip(self.inputs.items(), self._infos, self.bodies, strict=True))
        written = {name: info._node for (name, node), info, _ in ends if info._node is not node}
        self.graph = Graph(self.inputs, {f"result {i}": node for i, node in enumerate(self.results)}, written)
        if any(name in written and self.made(body) for (name, _), _, body in ends):
            self.unrepeatable = "it writes a tensor that it makes"
        if not self.results and not written and self.form is not None:
            raise InvalidArgumentError(
                "a fused function must return a tensor, or a tuple, list or dict of them, or write one"
            )

    @property
    def captured(self) -> list[Body]:
        return self.bodies[self._arguments :]

    def made(self, body: Body) -> bool:
        """Whether the function itself made the memory."""
        return body.place is not None and body.storage.serial > self._first_serial

    def capture(self, tensor: ClTensor) -> TensorInfo:
        body = body_of(tensor, "a captured tensor", self.context)
        if id(body) not in self._captured:
            body.require_memory("a captured tensor")
            self._captured[id(body)] = self._add_input(f"captured tensor {len(self._captured)}", body)
        return self._captured[id(body)]

    def is_private(self, body: Body) -> bool:
        """Whether the host may fill it now: the function made it, and has not used it yet."""
        return self.made(body) and not body.storage.exposed and id(body) not in self._captured

    def note_host_read(self, body: Body) -> None:
        for other, info, node in zip(self.bodies, self._infos, self.inputs.values(), strict=True):
            if info._node is not node and _overlap(body, other):
                raise InvalidArgumentError(
                    "a fused function cannot read on the host a tensor that it has written; return the tensor"
                )
        self.unrepeatable = "it reads a tensor on the host"

    def _add_input(self, name: str, body: Body, node: Input | None = None) -> TensorInfo:
        node = self.inputs[name] = node or input_node(body.descriptor, is_constant(body))
        self._infos.append(TensorInfo(self.workload, node, MemoryType.USER))
        self.bodies.append(body)
        return self._infos[-1]

    def _collect(self, value: Any) -> Any:
        value = self.capture(value) if isinstance(value, ClTensor) else value
        if isinstance(value, np.ndarray):
            self.unrepeatable = "it returns an array"
        if isinstance(value, _PLAIN):
            return value
        if not isinstance(value, TensorInfo):
            raise ArgumentTypeError(
                f"a fused function cannot return a {type(value).__name__}; use a tuple, list or dict"
            )
        if value._workload is not self.workload:
            raise InvalidArgumentError("the function returned a tensor that is left over from another trace")
        self.results.append(value._node)
        return _Result


class Traced:
    """A trace, compiled. It refers to no context and no tensor, so a context's cache can hold it."""

    def __init__(self, trace: Trace, program: Program) -> None:
        self.program, self.form = program, trace.form
        self._keys = result_keys(self.form)

    def outs(self, context: Context, given: Any, shapes: Shapes) -> tuple[list[ClTensor], list[Body]]:
        """The tensors in what was given as `out`, in the order of the results."""
        is_plain = type(given) is ClTensor and self.form is _Result
        outs = [given] if is_plain else arranged(keyed(given), self._keys)
        bodies: list[Body] = []
        for wanted in shapes.outputs:
            bodies.append(body := body_of(outs[len(bodies)], "out", context))
            layout = body.descriptor
            if layout._key != wanted._key and (layout.shape, layout.dtype) != (wanted.shape, wanted.dtype):
                raise InvalidArgumentError(f"out is {layout}, but the results are {list(shapes.outputs)}")
        return outs, bodies

    def run(self, context: Context, inputs: list[Body], given: Any, queue: Any) -> Any:
        stream, shapes = stream_of(queue, context), self.program.shapes(inputs)
        if given is None:
            results = [new_body(context, descriptor) for descriptor in shapes.outputs]
        else:
            outs, results = self.outs(context, given, shapes)
        self.program.run(stream, inputs + results)
        if given is None:
            outs = [ClTensor(context, body) for body in results]
        if self.form is _Result:
            return outs[0]
        remaining: Iterator[ClTensor] = iter(outs)

        def filled(each: Any) -> Any:
            return next(remaining) if each is _Result else at_sizes(each, shapes.sizes)

        return mapped(self.form, filled)


def result_keys(form: Any) -> list[tuple[object, ...]]:
    """For each result, the keys of the dicts on the way to it."""
    return [keys for keys, each in keyed(form) if each is _Result]


def _identities(nest: tuple[tuple[Any, ...], dict[str, Any]]) -> object:
    return [mapped(each, id) for each in nest]


def _overlap(one: Body, other: Body) -> bool:
    return None not in (one.place, other.place) and max(one.low, other.low) < min(one.high, other.high)
