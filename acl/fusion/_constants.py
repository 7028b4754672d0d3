"""Work on constants: done once, and shared by every program that needs the same result."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

from acl.core import Offset, Pointer, TensorDescriptor
from acl.fusion._steps import Step
from acl.runtime import Body, Engine, Runner, Storage, Stream, digest

_unshared = itertools.count()


class _Results(WeakValueDictionary[bytes, Storage]):
    """By a digest of all that went into each. They live as long as some program holds them."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()


def evaluate(
    engine: Engine,
    stream: Stream,
    steps: Sequence[Step],
    sizes: Mapping[str, int],
    constants: Mapping[str, object],
    fetch: Callable[[str], Body],
    wanted: Sequence[str],
) -> list[Body]:
    """The buffers `wanted`, by running only those of the constant steps whose results nobody has.

    `constants` has for each a key that is equal only for equal contents. Each is fetched when first read.
    """
    results = engine.service(_Results)
    keys = {name: repr(key).encode() for name, key in constants.items()}
    for step in steps:
        key = digest([_description(step), *(keys[name] for name in step.reads)])
        keys |= {name: key + bytes([place]) for place, name in enumerate(step.writes)}

    bodies: dict[str, Body] = {}
    needed, due = set(wanted), []
    for step in reversed(steps):
        for name in needed.intersection(step.writes):
            if (storage := results.get(keys[name])) is not None:
                bodies[name] = Body(TensorDescriptor(sizes[name], "uint8"), storage)
        if any(name in needed and name not in bodies for name in step.writes):
            due.append(step)
            needed.update(step.reads)

    last_reader = {name: step for step in reversed(due) for name in step.reads}
    for step in reversed(due):
        bodies |= {name: fetch(name) for name in step.reads if name not in bodies}
        bodies |= {name: engine.body(TensorDescriptor(sizes[name], "uint8")) for name in step.writes}
        run_step(engine, step).run(stream, [bodies[name] for name in (*step.reads, *step.writes)])
        results.update({keys[name]: bodies[name].storage for name in step.writes})
        for name in step.reads:
            if last_reader[name] is step and name not in wanted:
                del bodies[name]
    return [bodies[name] for name in wanted]


def run_step(engine: Engine, step: Step) -> Runner:
    return Runner(engine, step.reads, step.writes, lambda layouts, device: step.recipe)


def contents(body: Body) -> object:
    """A key for `evaluate`. Memory that others can change gets a new one each time."""
    storage = body.storage
    if storage.is_constant:
        return storage.serial, body.place, 0
    return (storage.serial, body.place, storage.version) if storage.is_tracked else next(_unshared)


def _description(step: Step) -> str:
    """The step, whatever its buffers are called."""
    names = (*step.reads, *step.writes, *(name for name, _ in (*step.recipe.scratch, *step.recipe.state)))
    places = {name: str(place) for place, name in enumerate(names)}
    return repr(
        [
            (
                launch.source,
                launch.work_groups,
                [
                    replace(a, buffer=places[a.buffer]) if isinstance(a, Pointer | Offset) else a
                    for a in launch.arguments
                ],
            )
            for launch in step.recipe.launches
        ]
    )
