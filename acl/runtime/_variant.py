"""Variant: one compiled form of a graph, and the results of its work on constants."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from acl.compiler import Compiled, Options
from acl.core import Layout, Sizes, TensorDescriptor, TuningMode
from acl.graph import Graph
from acl.runtime._constants import Held, as_held, evaluate
from acl.runtime._engine import Engine
from acl.runtime._plan import Plan
from acl.runtime._runner import Job, Runner
from acl.runtime._storage import Body
from acl.runtime._stream import Stream


@dataclass(frozen=True)
class Work:
    """A graph, and how to compile it. `held` has those of its inputs that are constants given once."""

    graph: Graph
    options: Options = Options()  # noqa: RUF009 (frozen)
    held: Mapping[str, Held] = field(default_factory=dict)
    outputs: Mapping[str, TensorDescriptor] = field(default_factory=dict)  # a program fills this in


class Variant:
    """A graph compiled for a range of sizes and for one way in which its tensors lie."""

    def __init__(self, engine: Engine, work: Work, names: Sequence[str], compiled: Compiled) -> None:
        self.engine, self.work, self.compiled, graph = engine, work, compiled, work.graph
        self.tuning = TuningMode.NONE
        read = {name for step in compiled.steps for name in step.reads} - graph.writes.keys()
        sources = {name for step in compiled.constant_steps for name in step.reads}
        self._read = [place for place, name in enumerate(names) if name in read]
        self._updated = [place for place, name in enumerate(names) if name in graph.writes]
        self._sources = [(place, name) for place, name in enumerate(names) if name in sources]
        self._inputs = len(names)
        self._held = [name for name in work.held if name in read]
        self._results: dict[object, tuple[list[Body], list[int], list[object]]] = {}
        self.resident: list[Body] | None = None

        early, late = ([], compiled.prepared) if work.held else (compiled.prepared, [])
        given = [*(names[place] for place in self._read), *early, *(names[place] for place in self._updated)]
        self.plan = Plan(engine, compiled.chained, [*given, *graph.outputs, *self._held, *late])
        self._gathers = given != list(names)
        self._in_place = {given.index(name) for name in compiled.in_place if name in given}

    def job(self, sizes: Sizes, stream: Stream) -> Job:
        updated, gather = len(self._updated), self._gather if self._gathers else None
        written = updated + len(self.work.graph.outputs)
        return Job(self.plan, written, sizes, gather, self.hold(stream), self._in_place, updated)

    def unchained(self, names: Sequence[str], sizes: Sizes) -> Runner:
        """It gives every kernel a launch of its own, so that each can be timed."""
        plan = Plan(self.engine, self.compiled.recipe, self.plan.tensors)
        return _JobRunner(self.engine, names, lambda stream: replace(self.job(sizes, stream), plan=plan))

    def hold(self, stream: Stream) -> list[Body]:
        """The held constants that runs read, and the results of the work on them."""
        if (resident := self.resident) is None:
            held, pool, idle = self.work.held, self.engine.pool, self.engine.pool.idle_bytes
            resident = [held[name].fetch() for name in self._held] + (
                self._evaluate(stream, held) if held else []
            )
            for body in resident:
                body.storage.verify()
            if pool.idle_bytes > idle:  # with the sources, which nothing will ask for again
                pool.trim()
            self.resident = resident
        return resident

    def prepared(self, stream: Stream, inputs: Sequence[Body]) -> list[Body]:
        """The results of the work on constant inputs. They are kept until one of those is freed."""
        places, versions = list[object](), []
        for place, _ in self._sources:
            body = inputs[place]
            storage = body.storage
            places += storage.serial, body.place
            versions.append(0 if storage.is_constant else storage.version)  # a sketch is only told that it is
        if (known := self._results.get(key := tuple(places))) is not None and known[1] == versions:
            return known[0]
        bodies = self._evaluate(stream, {name: as_held(inputs[place]) for place, name in self._sources})
        forget = partial(_forget, weakref.ref(self), key)
        self._results[key] = (
            bodies,
            versions,
            [weakref.ref(inputs[at].storage, forget) for at, _ in self._sources],
        )
        return bodies

    def _evaluate(self, stream: Stream, constants: Mapping[str, Held]) -> list[Body]:
        compiled = self.compiled
        return evaluate(
            self.engine, stream, compiled.constant_steps, compiled.sizes, constants, compiled.prepared
        )

    def _gather(self, stream: Stream, given: Sequence[Body]) -> list[Body]:
        bodies = [given[place] for place in self._read]
        if self.compiled.prepared and not self.work.held:
            bodies += self.prepared(stream, given)
        if self._updated:
            bodies += [given[place] for place in self._updated]
        bodies += given[self._inputs :]
        return bodies


class _JobRunner(Runner):
    def __init__(self, engine: Engine, names: Sequence[str], job: Callable[[Stream], Job]) -> None:
        super().__init__(engine, names)
        self._make = job

    def _job(self, layouts: Sequence[Layout], stream: Stream) -> Job:
        return self._make(stream)


def _forget(variant: "weakref.ref[Variant]", key: object, _: object) -> None:
    if (alive := variant()) is not None:
        alive._results.pop(key, None)
