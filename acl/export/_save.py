"""The public functions that export."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from acl._factory import create_context
from acl.compiler import Step
from acl.core import (
    ArgumentTypeError,
    Assumptions,
    Atom,
    Dim,
    InvalidArgumentError,
    QuantizedDescriptor,
    Signature,
    Sizes,
    TensorDescriptor,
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
from acl.export._file import FileWriter, Summary
from acl.export._subject import Subject, model_subject, require_forward
from acl.export._target import Target
from acl.fusion import FusedFunction, GpuWorkloadSketch, Retracer, TensorInfo, sketch_program
from acl.onnx import Session
from acl.operators import open_context
from acl.runtime import ClTensor, Context, PathLike, body_of, digest
from mlgo import fileio

_Shape: TypeAlias = Sequence[int] | TensorDescriptor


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
    return _save(model_subject(session, shapes, target.info), path, target, stepped)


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
    return _save(Subject(tracer.inputs, tracer.at), path, target)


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
    return _save(Subject(inputs, lambda sizes: (program, stored)), path, Target(context._engine, device_file))


def _save(
    subject: Subject, path: PathLike, target: Target, stepped: Mapping[Atom, int] | None = None
) -> Summary:
    name, signature = path_argument("path", path), Signature(subject.inputs)
    steps = {symbol: (stepped or {}).get(symbol, 1) for symbol, _ in next(signature.samples())}
    if len(names := [symbol.operands[0] for symbol in steps]) > len(set(names)):
        raise InvalidArgumentError(f"two of the Dims {', '.join(names)} have one name, and different ranges")
    for label, each in subject.inputs.items():
        if isinstance(each, QuantizedDescriptor):
            raise InvalidArgumentError(f"{label} is quantised, so must be a tensor that the file stores")
        require_forward(label, each)

    def probe(sizes: Sizes) -> tuple[bytes, Assumptions]:
        (compiled, *_), known = subject.planned(sizes, target.compile_unbuilt)
        return digest([*map(_arithmetic, (*compiled.constant_steps, *compiled.steps))]), known

    recipes = Coverage(steps, partial(subject.planned, planner=target.compile), probe).recipes(
        signature.samples()
    )
    with fileio.replacing(name) as file:
        return FileWriter(file, target, subject, steps).write(recipes)


def _arithmetic(step: Step) -> str:
    """All that can decide a step's bits. Its numbers count only if it keeps partial sums in memory."""
    recipe = step.recipe
    return repr(
        (step.config, recipe if recipe.scratch or recipe.state else [x.source for x in recipe.launches])
    )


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
