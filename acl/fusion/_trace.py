"""Tracing: calls a Python function on symbolic tensors, and runs the graph that it builds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from numbers import Number
from types import NoneType
from typing import Any

import numpy as np

from acl.core import (
    ArgumentTypeError,
    InvalidArgumentError,
    Keyed,
    TensorDescriptor,
    arranged,
    keyed,
    mapped,
    tracing,
)
from acl.fusion._call import Call
from acl.fusion._program import Program
from acl.fusion._workload import GpuWorkloadContext, MemoryType, TensorInfo, input_node
from acl.graph import Input, Node
from acl.operators import new_body
from acl.runtime import Body, ClTensor, Context, Stream, body_of, next_serial, stream_of

# What a function may return beside tensors. Any other object might hide a traced tensor.
_PLAIN = NoneType, Number, str, bytes, Enum, slice, range, np.generic, np.dtype, np.ndarray, TensorDescriptor

Outputs = Mapping[str, tuple[Node, TensorDescriptor]]


class _Result:
    """Stands for a tensor in what a traced function returned."""


class Trace:
    """One call of a function. Its inputs are its tensor arguments, and then the tensors that it captures.

    `unrepeatable` says why the next call must run the function again, if it must.
    """

    def __init__(self, function: Callable[..., Any], call: Call) -> None:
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
        infos = [self._add_input(f"tensor argument {i}", body) for i, body in enumerate(call.bodies)]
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
        ends = zip(self._infos, self.inputs.values(), strict=True)
        self.written = {
            place: info._node for place, (info, node) in enumerate(ends) if info._node is not node
        }
        if any(self.made(self.bodies[place]) for place in self.written):
            self.unrepeatable = "it writes a tensor that it makes"
        if not self.results and not self.written and self.form is not None:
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

    def _add_input(self, name: str, body: Body) -> TensorInfo:
        constant = body.place is not None and body.storage.is_constant
        node = self.inputs[name] = input_node(body.descriptor, constant)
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

    def __init__(
        self, trace: Trace, layouts: Keyed | None, compile: Callable[[Mapping[str, Input], Outputs], Program]
    ) -> None:
        nodes, self._form, self._written = trace.results, trace.form, list(trace.written)
        self.outputs = [TensorDescriptor(node.shape, node.dtype) for node in nodes]
        self._keys = [keys for keys, each in keyed(self._form) if each is _Result]
        if layouts is not None:
            outs = arranged(layouts, self._keys)
            if [(each.shape, each.dtype) for each in outs] != [(node.shape, node.dtype) for node in nodes]:
                raise InvalidArgumentError(f"out is {outs}, but the results are {self.outputs}")
            self.outputs = outs
        outputs = {f"result {i}": pair for i, pair in enumerate(zip(nodes, self.outputs, strict=True))}
        names = list(trace.inputs)
        for place, node in trace.written.items():
            outputs[f"{names[place]} (written)"] = node, trace.bodies[place].descriptor
        self.program = compile(trace.inputs, outputs)

    def run(self, context: Context, inputs: list[Body], given: Keyed | None, queue: Any) -> Any:
        stream = stream_of(queue, context)
        if given is None:
            results = [new_body(context, descriptor) for descriptor in self.outputs]
        else:
            outs = arranged(given, self._keys)
            results = [body_of(each, "out", context) for each in outs]
        self.enqueue(stream, inputs, results)
        if given is None:
            outs = [ClTensor(context, body) for body in results]
        if self._form is _Result:
            return outs[0]
        remaining: Iterator[ClTensor] = iter(outs)
        return mapped(self._form, lambda each: next(remaining) if each is _Result else each)

    def enqueue(self, stream: Stream, inputs: Sequence[Body], results: Sequence[Body]) -> None:
        for place in self._written:
            names = list(self.program.inputs)
            for other, body in enumerate(inputs):
                if other != place and _overlap(body, inputs[place]):
                    raise InvalidArgumentError(
                        f"the function writes {names[place]}, which shares memory with {names[other]}; "
                        "pass one tensor, and take the views inside the function"
                    )
            results = [*results, inputs[place]]
        self.program.run(stream, inputs, results)


def _identities(nest: tuple[tuple[Any, ...], dict[str, Any]]) -> object:
    return [mapped(each, id) for each in nest]


def _overlap(one: Body, other: Body) -> bool:
    return None not in (one.place, other.place) and max(one.low, other.low) < min(one.high, other.high)
