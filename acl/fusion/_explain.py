"""What a graph was compiled to, and where its time goes."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from acl.compiler import Step
from acl.core import Sizes, TensorDescriptor, at_sizes
from acl.graph import Graph, Input, Node, Scalar, Viewed, ancestry
from acl.heuristics import ConfigSource
from acl.kernels import KernelConfig
from acl.runtime import Body, Engine, Program, Runner, Stream, Variant, copier, run_step, transfer

_SAMPLE_SECONDS = 0.002


@dataclass(frozen=True)
class KernelReport:
    """One kernel, with any helpers that pack its operands or add up its parts."""

    launches: tuple[str, ...]
    operators: tuple[str, ...]
    shape: tuple[int, ...]
    config: KernelConfig | None
    config_source: ConfigSource | None
    seconds: float  # run alone and back to back, so never less than the host's cost of launching it
    cut: str = ""  # why its result is stored, and not computed in the kernel that uses it


@dataclass(frozen=True)
class Explanation:
    """Prints as a table. `dot` is a drawing of the graph for Graphviz, with a box around each kernel."""

    kernels: tuple[KernelReport, ...]
    scratch_bytes: int
    dot: str = field(repr=False)

    def __str__(self) -> str:
        rows = [("", "kernel", "time", "result", "operators", "config", "stored because")]
        for number, each in enumerate(self.kernels):
            names, spent = " + ".join(each.launches), f"{each.seconds * 1e6:,.1f} us"
            config = f"{each.config} ({each.config_source})" if each.config else ""
            rows.append(
                (str(number), names, spent, str(each.shape), ", ".join(each.operators), config, each.cut)
            )
        widths = [min(60, max(map(len, column))) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def explain(
    program: Program, variant: Variant, sizes: Sizes, inputs: Sequence[Body] | None = None
) -> Explanation:
    """Without `inputs`, on zeros. Writes go to copies."""
    engine, compiled, graph = program.engine, variant.compiled, variant.work.graph
    stream = engine.new_stream()  # of its own, so that no fault on made-up data reaches the user
    if inputs is None:
        inputs = [_zeros(engine, each) for each in program.at(sizes).inputs]
    for name, body in (bodies := dict(zip(program.signature.tensors, inputs, strict=True))).items():
        body.require_memory(name)
        if name in graph.writes:
            bodies[name] = _zeros(engine, body.descriptor)
            engine.service(copier).run(stream, (body, bodies[name]))
    bodies |= zip(compiled.prepared, variant.prepared(engine.stream, inputs), strict=True)
    last_user = {name: step for step in compiled.steps for name in (*step.reads, *step.writes)}

    reports = []
    for step in compiled.steps:
        for name in set(step.writes) - bodies.keys():
            layout = compiled.outputs.get(name) or TensorDescriptor(compiled.sizes[name], "uint8")
            bodies[name] = engine.body(at_sizes(layout, sizes))
        seconds = _seconds(
            run_step(engine, step, sizes), stream, [bodies[name] for name in (*step.reads, *step.writes)]
        )
        launches = tuple(launch.name for launch in step.recipe.launches if not launch.on_rebind)
        shape, choice = at_sizes(step.group.root.shape, sizes), step.choice
        reports.append(
            KernelReport(
                launches,
                step.operators,
                shape,
                step.config,
                choice.source if choice else None,
                seconds,
                step.group.cut,
            )
        )
        for name in step.reads:
            if last_user[name] is step and name not in graph.writes:
                del bodies[name]
    return Explanation(
        tuple(reports), at_sizes(compiled.recipe.scratch_bytes, sizes), _drawing(graph, compiled.steps)
    )


def _zeros(engine: Engine, descriptor: TensorDescriptor) -> Body:
    body = engine.body(descriptor)
    transfer.write(
        engine,
        Body(TensorDescriptor(body.end, "uint8"), body.storage),
        np.broadcast_to(np.uint8(0), body.end),
    )
    return body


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


def _drawing(graph: Graph, steps: Sequence[Step]) -> str:
    """Each use of an operator is one vertex, however many nodes it is made of."""
    hosts = {node: number for number, step in enumerate(steps) for node in step.members}
    vertices: dict[object, tuple[int, Node]] = {}
    clusters: dict[int | None, set[object]] = {}
    edges: dict[tuple[int, int], None] = {}

    def vertex(node: Node) -> object:
        return node if isinstance(node, Input) else node.call

    placed: dict[object, int | None] = {}
    for node in ancestry([*graph.outputs.values(), *graph.writes.values()]):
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
