"""What a graph was compiled to, and where its time goes."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from acl.core import TensorDescriptor
from acl.fusion._constants import run_step
from acl.fusion._program import Program
from acl.fusion._steps import Step
from acl.graph import Input, Node, Scalar, Viewed, ancestry
from acl.kernels import GemmConfig
from acl.operators import ConfigSource
from acl.runtime import Body, Runner, Stream, transfer

_SAMPLE_SECONDS = 0.002


@dataclass(frozen=True)
class KernelReport:
    """One kernel, with any helpers that pack its operands or add up its parts."""

    launches: tuple[str, ...]
    operators: tuple[str, ...]
    shape: tuple[int, ...]
    config: GemmConfig | None
    config_source: ConfigSource | None
    seconds: float  # run alone and back to back, so never less than the host's cost of launching it


@dataclass(frozen=True)
class Explanation:
    """Prints as a table. `dot` is a drawing of the graph for Graphviz, with a box around each kernel."""

    kernels: tuple[KernelReport, ...]
    scratch_bytes: int
    dot: str = field(repr=False)

    def __str__(self) -> str:
        rows = [("", "kernel", "time", "result", "operators", "config")]
        for number, each in enumerate(self.kernels):
            names, spent = " + ".join(each.launches), f"{each.seconds * 1e6:,.1f} us"
            config = f"{each.config} ({each.config_source})" if each.config else ""
            rows.append((str(number), names, spent, str(each.shape), ", ".join(each.operators), config))
        widths = [min(60, max(map(len, column))) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def explain(program: Program, inputs: Sequence[Body] | None) -> Explanation:
    engine = program.engine
    if inputs is None:
        inputs = [engine.body(node.descriptor) for node in program.inputs.values()]
        for body in inputs:
            whole = Body(TensorDescriptor(body.end, "uint8"), body.storage)
            transfer.write(engine, whole, np.broadcast_to(np.uint8(0), body.end))
    bodies = dict(zip(program.inputs, inputs, strict=True))
    bodies |= zip(program.prepared, program.prepare(engine.stream, inputs), strict=True)
    steps = program.lowering.steps({name: body.alignment for name, body in bodies.items()})
    steps = [step for step in steps if not step.is_constant]
    last_reader = {name: step for step in steps for name in step.reads}

    reports, stream = [], engine.new_stream()  # of its own, so that no fault on made-up data reaches the user
    for step in steps:
        for name in step.writes:
            given = program.outputs.get(name)
            bodies[name] = engine.body(
                given[1] if given else TensorDescriptor(program.lowering.sizes[name], "uint8")
            )
        seconds = _seconds(
            run_step(engine, step), stream, [bodies[name] for name in (*step.reads, *step.writes)]
        )
        launches = tuple(launch.name for launch in step.recipe.launches if not launch.on_rebind)
        shape = step.group.root.shape
        reports.append(
            KernelReport(launches, operators_of(step), shape, step.config, step.config_source, seconds)
        )
        for name in step.reads:
            if last_reader[name] is step:
                del bodies[name]
    return Explanation(tuple(reports), program.plan.scratch_bytes, _drawing(program))


def _seconds(runner: Runner, stream: Stream, bodies: list[Body]) -> float:
    def mean_of(runs: int) -> float:
        started = time.perf_counter()
        for _ in range(runs):
            runner.run(stream, bodies)
        stream.finish()
        return (time.perf_counter() - started) / runs

    mean_of(1)
    runs = max(1, int(_SAMPLE_SECONDS / mean_of(1)))
    return statistics.median(mean_of(runs) for _ in range(3))


def operators_of(step: Step) -> tuple[str, ...]:
    return tuple(label for _, label in sorted({(node.call, node.label) for node in step.group.members}))


def _drawing(program: Program) -> str:
    """Each use of an operator is one vertex, however many nodes it is made of."""
    hosts = {node: number for number, step in enumerate(program.steps) for node in step.group.members}
    vertices: dict[object, tuple[int, Node]] = {}
    clusters: dict[int | None, set[object]] = {}
    edges: dict[tuple[int, int], None] = {}

    def vertex(node: Node) -> object:
        return node if isinstance(node, Input) else node.call

    placed: dict[object, int | None] = {}
    for node in ancestry(node for node, _ in program.outputs.values()):
        if isinstance(node.inputs[0] if isinstance(node, Viewed) else node, Scalar):
            continue
        number = vertices.get(vertex(node), (len(vertices),))[0]
        vertices[vertex(node)] = number, node
        placed[vertex(node)] = hosts.get(node, placed.get(vertex(node)))
        sources = (vertices[vertex(each)][0] for each in node.inputs if vertex(each) in vertices)
        edges |= {(source, number): None for source in sources if source != number}
    for key, host in placed.items():
        clusters.setdefault(host, set()).add(key)

    lines = ["digraph {", "    node [shape=box, style=rounded];"]
    for host, keys in clusters.items():
        members = sorted((vertices[key] for key in keys), key=lambda each: each[0])
        body = [f'n{number} [label="{node.label}\\n{node.dtype} {node.shape}"];' for number, node in members]
        if host is not None:
            body = [
                f"subgraph cluster_{host} {{",
                f'    label="kernel {host}";',
                *(f"    {b}" for b in body),
                "}",
            ]
        lines += [f"    {line}" for line in body]
    return "\n".join([*lines, *(f"    n{source} -> n{target};" for source, target in edges), "}"])
