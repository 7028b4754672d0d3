"""Traces: which earlier trace serves a call, and when the function has to be called again."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from acl.core import (
    FLOATS,
    InvalidArgumentError,
    Ranged,
    Recent,
    Signature,
    Sizes,
    at_sizes,
    logger,
    mapped,
)
from acl.fusion._call import Call
from acl.fusion._declarations import Declaration, SizeHistory, declaration_for
from acl.fusion._surroundings import Surroundings
from acl.fusion._trace import Trace, Traced
from acl.graph import Graph, Input, Node, Scalar, ancestry
from acl.runtime import Body, Program, Work, body_of

_FORMS_OF_ONE_SIGNATURE = 16
_INCIDENTAL = "inputs", "call", "made"


@dataclass(frozen=True)
class _Entry:
    """`sources` has each captured tensor's position in the surroundings, or itself if the trace made it."""

    key: object
    traced: Traced
    surroundings: Surroundings | None
    sources: Sequence[int | Body]
    structure: Graph | None = None  # to hold against a trace with numbers, if the function saw Dims unawares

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
        self._general: Ranged[_Entry] = Ranged(limit)  # those with Dims
        self._programs: Recent[object, Program] = Recent(limit)  # by graph, which two traces may share
        self._opaque: Recent[object, bool] = Recent(limit)
        self._sizes = SizeHistory(limit)

    def sharing_programs(self) -> "Traces":
        """Traces for one signature, which stay however many others this one meets."""
        own = Traces(_FORMS_OF_ONE_SIGNATURE)
        own._programs, own._general = self._programs, self._general
        return own

    def get(
        self, function: Any, call: Call, declared: Declaration | None = None
    ) -> tuple[Traced, list[Body]]:
        """The compiled function and its inputs for this call, which must fit `declared` if that is given."""
        key = place = call.key
        roots: tuple[object, ...] = (function,)
        if (
            call.objects
        ):  # an id only says which entry to try first; any object that looks the same may use it
            roots, place = (function, *call.objects), (key, *map(id, call.objects))
        if (entry := self._entries.get(place)) and (captured := entry.captured(roots, call)) is not None:
            return entry.traced, call.bodies + captured
        earlier = {id(each): each for each in self._entries.values() if each.key == key}.values()
        found = _serving(earlier, roots, call)
        if found is None and declared is not None:
            sizes = declared.signature.sizes([body.descriptor.shape for body in call.bodies])
            found = self.general(function, call, declared, sizes)
        elif found is None and (match := declaration_for(function._declared, call)):
            found = self.general(function, call, *match)
        entry, inputs = found or self._undeclared(function, call, place)
        if entry.key is not None:
            self._entries.put(place, replace(entry, key=key) if entry.key != key else entry)
        return entry.traced, inputs

    def general(
        self, function: Any, call: Call, declared: Declaration, sizes: Sizes
    ) -> tuple[_Entry, list[Body]]:
        """An entry with Dims that holds at these sizes."""
        if found := _serving(self._general.all(declared, sizes), (function, *call.objects), call):
            return found
        known, fixed = declared.signature.assumed(sizes)
        with known.opened():
            trace, complete = self._trace(
                function, call, (declared, *map(id, call.objects)), declared.inputs(fixed)
            )
        graph = replace(trace.graph, known=known)
        entry = complete(self._program(call, graph, declared.signature))
        if declared.is_guessed and trace.workload._sizes_were_read:
            entry = replace(entry, structure=graph)
        if entry.key is not None:
            self._general.put(declared, known, entry)
        return entry, trace.bodies

    def _undeclared(self, function: Any, call: Call, place: object) -> tuple[_Entry, list[Body]]:
        """Sizes that keep changing become Dims, if the function then does what it does with numbers."""
        history = None if function._is_ours else self._sizes
        guess = history and declaration_for(history.guesses(call), call)
        found = guess and _serving(self._general.all(*guess), (function, *call.objects), call)
        if found and found[0].structure is None:
            return found
        trace, complete = self._trace(function, call, place)
        entry = complete(self._program(call, trace.graph))
        if history and not found and entry.key is not None and (guess := guess or history.note(call)):
            try:
                found = self.general(function, call, *guess)
            except Exception as error:  # whatever the function makes of a Dim
                logger.info("%s cannot be traced for many sizes at once: %r", function._name, error)
        if guess and found and found[0].key is not None:
            general, graph = found[0].traced, found[0].structure
            if graph is None or (
                _structure(graph, guess[1]) == _structure(trace.graph)
                and repr(mapped(general.form, partial(at_sizes, sizes=guess[1]))) == repr(trace.form)
                and found[1] == trace.bodies
            ):
                return found
        return entry, trace.bodies

    def _trace(
        self, function: Any, call: Call, place: object, inputs: Sequence[Input] | None = None
    ) -> tuple[Trace, Callable[[Program], _Entry]]:
        """The trace, and its entry once it has a program. That has no key if it cannot be used again."""
        roots, closed = (function, *call.objects), function._is_ours and not call.objects
        before = None if closed or self._opaque.get(place) else Surroundings(roots)
        trace = Trace(function, call, inputs)
        if before is not None and (reason := self._why_unrepeatable(trace, before, roots)):
            logger.info("%s will be traced again at its next call: %s", function._name, reason)
            if before.opaque:
                self._opaque.put(place, True)
            before = None
        key = call.key if closed or before is not None else None
        sources = [before.tensors.get(id(body), body) for body in trace.captured] if before else []
        return trace, lambda program: _Entry(key, Traced(trace, program), before, sources)

    def _program(self, call: Call, graph: Graph, declared: Signature | None = None) -> Program:
        assert call.context is not None
        known = graph.known
        tensors = {
            **{name: node.descriptor for name, node in graph.inputs.items()},
            **(declared.tensors if declared else {}),
        }
        key = (
            _structure(graph),
            *tensors.values(),
            *(known.ranges.items() if known else ()),
            *(known.conditions if known else ()),
        )
        return self._programs.get(key) or self._programs.put(
            key,
            Program(call.context._engine, Signature(tensors), list(graph.outputs), lambda fixed: Work(graph)),
        )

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


def _serving(
    entries: Iterable[_Entry], roots: Sequence[object], call: Call
) -> tuple[_Entry, list[Body]] | None:
    for entry in entries:
        if (captured := entry.captured(roots, call)) is not None:
            return entry, call.bodies + captured
    return None


def _structure(graph: Graph, sizes: Sizes = ()) -> object:
    """Equal for graphs that compile alike, with their Dims taken at `sizes` if those are given."""
    ends = [*graph.inputs.items(), *graph.outputs.items(), *graph.writes.items()]
    places = {node: place for place, node in enumerate(ancestry(node for _, node in ends))}

    def described(node: Node) -> object:
        own = at_sizes(
            tuple([getattr(node, each.name) for each in fields(node) if each.name not in _INCIDENTAL]), sizes
        )
        if sizes and isinstance(node, Scalar) and node.dtype in FLOATS:
            own = *own[:-1], float(own[-1])
        return type(node), repr(own), *map(places.get, node.inputs)

    return *map(described, places), *[(name, places[node]) for name, node in ends]
