"""From a graph to a plan: the compiler's recipe, with its programs built and tried.

The compiler never calls a driver. If a kernel does not build, or its family fails a trial, that becomes a
fact about the device and the graph is compiled again.
"""

from collections.abc import Mapping
from contextlib import suppress

from acl.compiler import Compiled, DeviceFacts, Options, WorkGroupLimitError, compile_graph
from acl.core import BuildError, Layout, Sizes, warn
from acl.graph import Graph
from acl.heuristics import Chooser
from acl.runtime._building import build_programs
from acl.runtime._engine import Engine
from acl.runtime._trial import judge, trial_launches
from acl.runtime._tuned import recaller


def chooser_of(engine: Engine) -> Chooser:
    settings, recalled = engine.settings, recaller(engine)
    return Chooser(
        engine.info, engine.ip_target, settings.heuristics, settings.heuristics_file, settings.mode, recalled
    )


def plan_graph(
    engine: Engine, graph: Graph, options: Options, layouts: Mapping[str, Layout], sizes: Sizes
) -> Compiled:
    """The programs of the result are in the engine's cache."""
    chooser = chooser_of(engine)
    while True:
        target = DeviceFacts(engine.info, chooser, dict(engine.unbuildable), dict(engine.trials))
        compiled = compile_graph(graph, target, options, layouts, sizes)
        untried = [each for each in compiled.trials if each not in engine.trials]
        launches = [
            *compiled.launches,
            *(launch for each in untried for launch in trial_launches(engine, *each)),
        ]
        with suppress(
            BuildError, WorkGroupLimitError
        ):  # the next round meets it, and goes another way or raises
            build_programs(engine, launches)
        engine.trials |= {each: judge(engine, *each) for each in untried}
        failed = (engine.trials[each] and each not in target.failed_trials for each in compiled.trials)
        if not any(failed) and not any(launch.program in engine.unbuildable for launch in compiled.launches):
            break
    for note in compiled.notes:
        warn(note)
    for observer in engine.shape_observers:
        for choice in compiled.choices:
            if choice.is_tunable:
                observer(choice.kind, choice.dtype, choice.query)
    return compiled
