"""The three things that can be exported, each as a program for every size."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from acl._factory import create_context
from acl.core import (
    FULL_ALIGNMENT,
    ArgumentTypeError,
    Assumptions,
    Atom,
    Dim,
    InvalidArgumentError,
    QuantizedDescriptor,
    Signature,
    Sizes,
    TensorDescriptor,
    bounds,
    ceil_div,
    extents,
    instance,
    integer,
    substituted,
    symbols_in,
    with_fixed,
)
from acl.core import path as path_argument
from acl.export._coverage import Coverage
from acl.export._file import FileWriter, Planned, Summary
from acl.export._target import Target
from acl.fusion import FusedFunction, GpuWorkloadSketch, Retracer, TensorInfo, sketch_program
from acl.onnx import Session
from acl.operators import open_context
from acl.runtime import Body, ClTensor, Context, Held, PathLike, Program, body_of
from mlgo import fileio

_Shape: TypeAlias = Sequence[int] | TensorDescriptor


class _Subject(NamedTuple):
    """`at` gives the program for some sizes, and those of its inputs that are stored in the file."""

    inputs: Mapping[str, TensorDescriptor]
    at: Callable[[Sizes], tuple[Program, Mapping[str, Body]]]
    outputs: Sequence[str] | None = None  # if the program's own names will not do


def save_model(
    session: Session,
    path: PathLike,
    shapes: Mapping[str, _Shape] | None = None,
    *,
    steps: Mapping[str, int] | None = None,
    device_file: PathLike | None = None,
) -> Summary:
    """Export an ONNX model for the `shapes` that `Session.compile` takes.

    A Dim whose name is in `steps` takes only the multiples of that number.
    """
    target = Target(open_context(instance("session", session, Session).context)._engine, device_file)
    stepped: dict[Atom, int] = {}
    if steps:
        shapes, stepped = _in_steps(instance("shapes", shapes, dict), instance("steps", steps, dict))
    program, inputs, outputs = session._whole(shapes, target.info)
    described = dict(zip(inputs, program.signature.tensors.values(), strict=True))
    return _save(_Subject(described, lambda sizes: (program, {}), outputs), path, target, stepped)


def save_function(
    function: FusedFunction,
    path: PathLike,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any] | None = None,
    *,
    context: Context | None = None,
    device_file: PathLike | None = None,
) -> Summary:
    """Export a fused function. Each descriptor among its arguments stands for an input of the file.

    The tensors that it is given or captures are stored. One that it writes is state, kept between runs.
    """
    instance("function", function, FusedFunction, "acl.fuse() makes one")
    if not isinstance(arguments, list | tuple):
        raise ArgumentTypeError(f"arguments must be a list or a tuple, not {type(arguments).__name__}")
    named = instance("keywords", keywords or {}, dict)
    tracer = Retracer(function, tuple(arguments), named, context, create_context)
    target = Target(tracer.context._engine, device_file)
    return _save(_Subject(tracer.inputs, tracer.at), path, target)


def save_sketch(
    sketch: GpuWorkloadSketch,
    path: PathLike,
    tensors: Mapping[TensorInfo, ClTensor] | None = None,
    *,
    device_file: PathLike | None = None,
) -> Summary:
    """Export a sketch. The `tensors` are stored, and must include its constants. The others are inputs."""
    context, program, ids = sketch_program(sketch)
    declared, names, stored = program.signature.tensors, {id: name for name, id in ids}, {}
    for info, tensor in instance("tensors", tensors or {}, dict).items():
        sketch._require_own("each key of tensors", info)
        if (name := names.get(info.id)) is not None:
            stored[name] = body = body_of(tensor, name, context)
            body.require_memory(name)
            if body.descriptor != declared.get(name):
                wanted = (
                    f"the sketch reads {declared[name]}" if name in declared else "an output cannot be stored"
                )
                raise InvalidArgumentError(f"{name} is {body.descriptor}, but {wanted}")
    inputs = {name: each for name, each in declared.items() if name not in stored}
    return _save(
        _Subject(inputs, lambda sizes: (program, stored)), path, Target(context._engine, device_file)
    )


def _save(
    subject: _Subject, path: PathLike, target: Target, stepped: Mapping[Atom, int] | None = None
) -> Summary:
    name, signature = path_argument("path", path), Signature(subject.inputs)
    steps = {symbol: (stepped or {}).get(symbol, 1) for symbol, _ in next(signature.samples())}
    if len(names := [symbol.operands[0] for symbol in steps]) > len(set(names)):
        raise InvalidArgumentError(f"two of the Dims {', '.join(names)} have one name, and different ranges")
    for label, each in subject.inputs.items():
        if isinstance(each, QuantizedDescriptor):
            raise InvalidArgumentError(f"{label} is quantised, so must be a tensor that the file stores")
        _require_forward(label, each)
    recipes = Coverage(steps, lambda sizes: _planned(*subject.at(sizes), sizes, target)).recipes(
        signature.samples()
    )
    with fileio.replacing(name) as file:
        outputs = subject.outputs or list(recipes[0].compiled.outputs)
        return FileWriter(file, target, steps).write(subject.inputs, outputs, recipes)


def _planned(
    program: Program, stored: Mapping[str, Body], sizes: Sizes, target: Target
) -> tuple[Planned, Assumptions]:
    shapes = program.at(sizes)
    graph, inputs = shapes.work.graph, [name for name in program.signature.tensors if name not in stored]
    for name in inputs:
        if graph.inputs[name].is_constant:
            raise InvalidArgumentError(
                f"{name} is constant, so must be among the tensors that the file stores"
            )
    for name, each in shapes.work.outputs.items():
        _require_forward(name, each)
    for name in graph.writes.keys() & stored.keys():
        for other, body in stored.items():
            if other != name and max(body.low, stored[name].low) < min(body.high, stored[name].high):
                raise InvalidArgumentError(f"{name} is written, and shares memory with {other}")
    held = {**shapes.work.held, **{name: _held(body) for name, body in stored.items()}}
    unusual = {name: (x.alignment, None) for name, x in held.items() if x.alignment != FULL_ALIGNMENT}
    compiled = program.compiled(shapes, unusual, target.compile)
    return Planned(compiled, inputs, held, frozenset(graph.writes)), compiled.known


def _held(body: Body) -> Held:
    return Held((body.storage.serial, body.place), lambda: body, body.alignment)


def _require_forward(name: str, tensor: TensorDescriptor) -> None:
    if any(bounds(stride)[1] < 0 for stride in tensor.strides):
        raise InvalidArgumentError(f"{name} has a negative stride, which an exported file cannot have")


def _in_steps(
    shapes: Mapping[str, _Shape], steps: Mapping[str, int]
) -> tuple[dict[str, _Shape], dict[Atom, int]]:
    """With each of those Dims as a multiple of a new one, and the step of each new one."""
    described = {name: x for name, x in shapes.items() if isinstance(x, TensorDescriptor)}
    given = {name: extents(f"the shape of {name!r}", getattr(x, "shape", x)) for name, x in shapes.items()}
    symbols = {each.operands[0]: each for each in symbols_in(n for shape in given.values() for n in shape)}
    values, stepped = {}, {}
    for name, step in steps.items():
        if name not in symbols:
            raise InvalidArgumentError(
                f"steps names {name!r}, but the Dims are {', '.join(symbols) or 'none'}"
            )
        _, least, most = symbols[name].operands
        if integer(f"the step of {name}", step) < 1 or ceil_div(least, step) > most // step:
            raise InvalidArgumentError(f"{name} runs from {least} to {most}, so cannot have the step {step}")
        dim = Dim(name, min=ceil_div(least, step), max=most // step)
        values[symbols[name]], stepped[symbols_in([dim])[0]] = dim * step, step
    found: dict[str, _Shape] = {name: [substituted(n, values) for n in x] for name, x in given.items()}
    return found | {name: with_fixed(each, values) for name, each in described.items()}, stepped
