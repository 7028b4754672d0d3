"""Traces: which earlier trace serves a call, and when the function has to be called again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from acl.core import InvalidArgumentError, Keyed, Recent, logger
from acl.fusion._call import Call
from acl.fusion._program import Program
from acl.fusion._surroundings import Surroundings
from acl.fusion._trace import Outputs, Trace, Traced
from acl.graph import Input, Node, ancestry
from acl.runtime import Body, body_of

_FORMS_OF_ONE_SIGNATURE = 16


@dataclass(frozen=True)
class _Entry:
    """`sources` has each captured tensor's position in the surroundings, or itself if the trace made it."""

    key: object
    traced: Traced
    surroundings: Surroundings | None
    sources: Sequence[int | Body]

    def captured(self, roots: Sequence[object], call: Call) -> list[Body] | None:
        """The tensors that the function would capture now, or None if it would trace in another way."""
        if self.surroundings is None:
            return []
        if (values := self.surroundings.read(roots)) is None:
            return None
        if not self.sources:
            return []
        assert call.context is not None
        return [
            each if isinstance(each, Body) else body_of(values[each], "a captured tensor", call.context)
            for each in self.sources
        ]


class Traces:
    """One function's compiled forms in one context."""

    def __init__(self, limit: int) -> None:
        self._entries: Recent[object, _Entry] = Recent(limit)
        self._programs: Recent[object, Program] = Recent(limit)  # by graph, which two traces may share
        self._opaque: Recent[object, bool] = Recent(limit)

    def sharing_programs(self) -> "Traces":
        """Traces for one signature, which stay however many others this one meets."""
        own = Traces(_FORMS_OF_ONE_SIGNATURE)
        own._programs = self._programs
        return own

    def get(self, function: Any, call: Call, layouts: Keyed | None) -> tuple[Traced, list[Body]]:
        """The compiled function, and its inputs for this call. `layouts` describes `out`."""
        key, roots = (call.key, layouts), (function, *call.objects)
        # An id only says which entry to try first. Any object that looks the same may use it.
        place = (key, *map(id, call.objects)) if call.objects else key
        if (entry := self._entries.get(place)) and (captured := entry.captured(roots, call)) is not None:
            return entry.traced, call.bodies + captured
        for entry in {id(each): each for each in self._entries.values() if each.key == key}.values():
            if (captured := entry.captured(roots, call)) is not None:
                self._entries.put(place, entry)
                return entry.traced, call.bodies + captured

        closed = function._is_ours and not call.objects
        before = None if closed or self._opaque.get(place) else Surroundings(roots)
        trace = Trace(function, call)
        reason = "" if before is None else self._why_unrepeatable(trace, before, roots)
        traced = Traced(trace, layouts, self._compiler(call))
        if closed:
            self._entries.put(place, _Entry(key, traced, None, ()))
        elif before is not None and not reason:
            sources = [before.tensors.get(id(body), body) for body in trace.captured]
            self._entries.put(place, _Entry(key, traced, before, sources))
        elif before is not None:
            logger.info("%s will be traced again at its next call: %s", function._name, reason)
            if before.opaque:
                self._opaque.put(place, True)
        return traced, trace.bodies

    def _why_unrepeatable(self, trace: Trace, before: Surroundings, roots: Sequence[object]) -> str:
        changed = before.read(roots) is None
        for label, info in Surroundings(roots).traced if changed or before.opaque else ():
            if info._workload is trace.workload:
                raise InvalidArgumentError(
                    f"the function stores a traced tensor in {label}, which has no contents after the call; "
                    "return the tensor, or write into a real one with [...] = or +="
                )
        if before.opaque:
            return f"it can reach {before.opaque}"
        if changed:
            return "it changes what it can read"
        if any(id(body) not in before.tensors and not trace.made(body) for body in trace.captured):
            return "it finds a tensor by a way that cannot be followed"
        return trace.unrepeatable

    def _compiler(self, call: Call) -> Callable[[Mapping[str, Input], Outputs], Program]:
        def compile(inputs: Mapping[str, Input], outputs: Outputs) -> Program:
            assert call.context is not None
            key = _structure(inputs, outputs)
            return self._programs.get(key) or self._programs.put(
                key, Program(call.context._engine, inputs, outputs)
            )

        return compile


def _structure(inputs: Mapping[str, Input], outputs: Outputs) -> object:
    """Equal for graphs that compile alike."""
    nodes = ancestry([*inputs.values(), *(node for node, _ in outputs.values())])
    places = {node: place for place, node in enumerate(nodes)}

    def described(node: Node) -> object:
        own = [getattr(node, each.name) for each in fields(node) if each.name not in ("inputs", "call")]
        return type(node), repr(own), *map(places.get, node.inputs)

    ends = [(name, places[node], layout) for name, (node, layout) in outputs.items()]
    return *map(described, nodes), *[(name, places[node]) for name, node in inputs.items()], *ends
