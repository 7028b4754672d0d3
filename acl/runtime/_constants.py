"""Work on constants: done once, and shared by every program that needs the same result."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakValueDictionary

from acl.compiler import Step
from acl.core import FULL_ALIGNMENT, Offset, Pointer, Sizes, TensorDescriptor, at_sizes
from acl.runtime._cache import digest
from acl.runtime._engine import Engine
from acl.runtime._runner import RecipeRunner, Runner
from acl.runtime._storage import Body, Storage
from acl.runtime._stream import Stream

_unshared = itertools.count()


class Held(NamedTuple):
    """A constant that a program is given once. `key` is equal only for equal contents."""

    key: object
    fetch: Callable[[], Body]
    alignment: int = FULL_ALIGNMENT


class _Results(WeakValueDictionary[bytes, Storage]):
    """By a digest of all that went into each. They live as long as some program holds them."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()


def evaluate(
    engine: Engine,
    stream: Stream,
    steps: Sequence[Step],
    sizes: Mapping[str, int],
    constants: Mapping[str, Held],
    wanted: Sequence[str],
) -> list[Body]:
    """The buffers `wanted`, by running only those of the constant steps whose results nobody has.

    Each of `constants` is fetched when first read.
    """
    results = engine.service(_Results)
    keys = {name: repr(each.key).encode() for name, each in constants.items()}
    for step in steps:
        room = repr([sizes[name] for name in step.writes])  # an image may need more than is written
        key = digest([_description(step), room, *(keys[name] for name in step.reads)])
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
        bodies |= {name: constants[name].fetch() for name in step.reads if name not in bodies}
        bodies |= {name: engine.body(TensorDescriptor(sizes[name], "uint8")) for name in step.writes}
        run_step(engine, step).run(stream, [bodies[name] for name in (*step.reads, *step.writes)])
        results.update({keys[name]: bodies[name].storage for name in step.writes})
        for name in step.reads:
            if last_reader[name] is step and name not in wanted:
                del bodies[name]
    return [bodies[name] for name in wanted]


def run_step(engine: Engine, step: Step, sizes: Sizes = ()) -> Runner:
    recipe = at_sizes(step.recipe, sizes)
    return RecipeRunner(engine, step.reads, step.writes, lambda layouts, device: recipe)


def as_held(body: Body) -> Held:
    """Memory that others can change gets a new key each time."""
    storage = body.storage
    key = storage.serial, body.place, 0 if storage.is_constant else storage.version
    return Held(
        key if storage.is_constant or storage.is_tracked else next(_unshared), lambda: body, body.alignment
    )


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
