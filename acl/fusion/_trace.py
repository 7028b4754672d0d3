"""Tracing: calls a Python function on symbolic tensors, once for each signature, and runs the result."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from numbers import Number
from types import NoneType
from typing import Any

import numpy as np

from acl.cl._context import Context
from acl.cl._queue import stream_of
from acl.cl._storage import Body
from acl.cl._tensor import ClTensor, body_of
from acl.core._descriptor import TensorDescriptor
from acl.core._errors import ArgumentTypeError, InvalidArgumentError
from acl.core._syntax import tracing
from acl.fusion._nests import MAX_NESTING, NESTS, Keyed, arranged, keyed, mapped
from acl.fusion._nodes import Input, Node
from acl.fusion._program import Program
from acl.fusion._workload import GpuWorkloadContext, MemoryType, TensorInfo, input_node
from acl.operators._operator import new_body

_FLOATS = float, np.floating
# What a function may return beside tensors. Any other object might hide a traced tensor.
_PLAIN = NoneType, Number, str, bytes, Enum, slice, range, np.generic, np.dtype, np.ndarray, TensorDescriptor


class Call:
    """The tensors among some arguments, and a key that is equal for calls which trace alike."""

    def __init__(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> None:
        self.arguments, self.keywords = arguments, keywords
        self.context: Context | None = None
        self.bodies: list[Body] = []
        self.positions: dict[int, int] = {}  # by id of body; a tensor that is passed twice is one input
        self.key = *[self._key(each, 1) for each in arguments], self._key(keywords, 0) if keywords else None

    def _key(self, value: Any, depth: int) -> Any:
        if isinstance(value, ClTensor):
            if self.context is None:
                self.context = value.context
            body = body_of(value, "a tensor", self.context)
            position = self.positions.setdefault(id(body), len(self.bodies))
            if position == len(self.bodies):
                self.bodies.append(body)
            return position, body.descriptor._key, body.place is not None and body.storage.is_constant
        if isinstance(value, NESTS):
            if depth >= MAX_NESTING:
                raise InvalidArgumentError(f"arguments nest at most {MAX_NESTING} deep")
            items = value.items() if isinstance(value, dict) else value
            return type(value), *[self._key(each, depth + 1) for each in items]
        if isinstance(value, _FLOATS):
            return (float, "nan") if value != value else (float, value, math.copysign(1, value))
        if isinstance(value, slice):
            return slice, value.start, value.stop, value.step
        if type(value).__hash__ is None:
            advice = (
                "ctx.tensor() makes a tensor of it" if isinstance(value, np.ndarray) else "it is not hashable"
            )
            raise ArgumentTypeError(f"cannot take a {type(value).__name__} as an argument; {advice}")
        return type(value), value


class Trace:
    """The inputs of a function that is being traced: its arguments, then the tensors that it captures."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.workload = GpuWorkloadContext._for_child(context)
        self.inputs: dict[str, Input] = {}
        self.captured: list[Body] = []
        self._by_place: dict[object, TensorInfo] = {}

    def add_input(self, name: str, body: Body) -> TensorInfo:
        node = self.inputs[name] = input_node(
            body.descriptor, body.place is not None and body.storage.is_constant
        )
        return TensorInfo(self.workload, node, MemoryType.USER)

    def capture(self, tensor: ClTensor) -> TensorInfo:
        body = body_of(tensor, "a captured tensor", self.context)
        body.require_memory("a captured tensor")
        if body.place not in self._by_place:
            self._by_place[body.place] = self.add_input(f"captured tensor {len(self.captured)}", body)
            self.captured.append(body)
        return self._by_place[body.place]


class _Result:
    """Stands for a tensor in what a traced function returned."""


class Traced:
    """A function compiled for one signature. It refers to no context, so a context's cache can hold it."""

    def __init__(self, function: Callable[..., Any], call: Call, layouts: Keyed | None) -> None:
        assert call.context is not None
        trace = Trace(call.context)
        infos = [trace.add_input(f"tensor argument {place}", body) for place, body in enumerate(call.bodies)]
        nodes: list[Node] = []

        def symbolic(value: Any) -> Any:
            return infos[call.positions[id(value._body)]] if isinstance(value, ClTensor) else value

        def collect(value: Any) -> Any:
            value = trace.capture(value) if isinstance(value, ClTensor) else value
            if isinstance(value, _PLAIN):
                return value
            if not isinstance(value, TensorInfo):
                raise ArgumentTypeError(
                    f"a fused function cannot return a {type(value).__name__}; use a tuple, list or dict"
                )
            if value._workload is not trace.workload:
                raise InvalidArgumentError(
                    "the function returned a tensor that is left over from another trace"
                )
            nodes.append(value._node)
            return _Result

        token = tracing.set(trace)
        try:
            result = function(*mapped(call.arguments, symbolic), **mapped(call.keywords, symbolic))
        finally:
            tracing.reset(token)
        self._form = mapped(result, collect)
        if not nodes:
            raise InvalidArgumentError(
                "a fused function must return a tensor, or a tuple, list or dict of them"
            )
        self.outputs = [TensorDescriptor(node.shape, node.dtype) for node in nodes]
        self._keys = [keys for keys, each in keyed(self._form) if each is _Result]
        if layouts is not None:
            outs = arranged(layouts, self._keys)
            if [(each.shape, each.dtype) for each in outs] != [(node.shape, node.dtype) for node in nodes]:
                raise InvalidArgumentError(f"out is {outs}, but the results are {self.outputs}")
            self.outputs = outs
        outputs = {
            f"result {place}": pair for place, pair in enumerate(zip(nodes, self.outputs, strict=True))
        }
        self.captured = trace.captured
        self.program = Program(call.context._engine, trace.inputs, outputs)

    def run(self, context: Context, bodies: list[Body], given: Keyed | None, queue: Any) -> Any:
        stream = stream_of(queue, context)
        if given is None:
            results = [new_body(context, descriptor) for descriptor in self.outputs]
        else:
            outs = arranged(given, self._keys)
            results = [body_of(each, "out", context) for each in outs]
        self.program.run(stream, bodies + self.captured, results)
        if given is None:
            outs = [ClTensor(context, body) for body in results]
        if self._form is _Result:
            return outs[0]
        remaining: Iterator[ClTensor] = iter(outs)
        return mapped(self._form, lambda each: next(remaining) if each is _Result else each)


class Traces:
    """One function's compiled forms in one context, the latest used last."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._known: OrderedDict[object, Traced] = OrderedDict()

    def get(self, function: Callable[..., Any], call: Call, outs: Keyed | None) -> Traced:
        assert call.context is not None
        layouts = None
        if outs is not None:
            layouts = tuple([(keys, body_of(each, "out", call.context).descriptor) for keys, each in outs])
        key = call.key, layouts
        try:
            traced = self._known[key]
            self._known.move_to_end(key)
        except KeyError:
            traced = None
        except TypeError as error:
            raise ArgumentTypeError(f"arguments other than tensors must be hashable: {error}") from None
        if traced is None:
            traced = self._known.setdefault(key, Traced(function, call, layouts))
            if len(self._known) > self._limit:
                with suppress(KeyError):  # another thread got there first
                    self._known.popitem(last=False)
        return traced
