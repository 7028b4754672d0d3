"""Retracer: a fused function as a program for any sizes, with nothing compiled. It serves exporting."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from acl.core import (
    InvalidArgumentError,
    Signature,
    Sizes,
    TensorDescriptor,
    UnsupportedConfigError,
    arranged,
    leaves,
)
from acl.fusion._call import Call
from acl.fusion._declarations import Declaration
from acl.fusion._fuse import FusedFunction
from acl.fusion._trace import Trace, result_keys
from acl.graph import Node
from acl.operators import open_context
from acl.runtime import Body, Context, Program, Work


class Retracer:
    """`inputs` has the descriptors among the arguments, under the names of the function's parameters."""

    def __init__(
        self,
        function: FusedFunction,
        arguments: tuple[Any, ...],
        keywords: Mapping[str, Any],
        context: Context | None,
        default: Callable[[], Context],
    ) -> None:
        self._function, self._call = function, Call(arguments, keywords, described=True)
        call = self._call
        if context is not None and call.context not in (None, context):
            raise InvalidArgumentError("the tensors among the arguments belong to another context")
        self.context = call.context = open_context(context or call.context or default())
        self._declared = Declaration.of(call, [body.descriptor for body in call.bodies])
        self._result_keys: list[Any] | None = None
        names: dict[Body, str] = {}
        with suppress(TypeError, ValueError):  # the trace will say what is wrong with the arguments
            for name, value in (
                inspect.signature(function._function).bind(*call.arguments, **call.keywords).arguments.items()
            ):
                found = [each for each in leaves([value]) if isinstance(each, Body)]
                names |= {x: name if x is value else f"{name}[{place}]" for place, x in enumerate(found)}
        self.inputs: dict[str, TensorDescriptor] = {
            names.get(body, label): body.descriptor
            for label, body in zip(self._declared.signature.tensors, call.bodies, strict=True)
            if body.place is None
        }

    def at(self, sizes: Sizes) -> tuple[Program, dict[str, Body]]:
        """The program, and those of its inputs that are real tensors."""
        known, fixed = self._declared.signature.assumed(sizes)
        with known.opened():
            trace = Trace(self._function, self._call, self._declared.inputs(fixed))
        graph = replace(trace.graph, known=known, outputs=self._in_first_order(trace))
        real = {name: x for name, x in zip(graph.inputs, trace.bodies, strict=True) if x.place is not None}
        if trace.unrepeatable and graph.writes.keys() & real.keys():
            raise InvalidArgumentError(
                f"{self._function._name} needs Python at each call: {trace.unrepeatable}"
            )
        tensors = {name: node.descriptor for name, node in graph.inputs.items()}
        signature = Signature({**tensors, **self._declared.signature.tensors})
        return Program(self.context._engine, signature, list(graph.outputs), lambda _: Work(graph)), real

    def _in_first_order(self, trace: Trace) -> dict[str, Node]:
        """A file knows its outputs by their places, and a dict's order may change with the sizes."""
        outputs = trace.graph.outputs
        results = [*zip(result_keys(trace.form), outputs.values(), strict=True)]
        if self._result_keys is None:
            self._result_keys = [keys for keys, _ in results]
        if Counter(keys for keys, _ in results) != Counter(self._result_keys):
            raise UnsupportedConfigError("the outputs change in number or in their keys with the sizes")
        return dict(zip(outputs, arranged(results, self._result_keys), strict=True))
