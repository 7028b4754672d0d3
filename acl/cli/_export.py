"""`acl export`: write an ONNX model as one file that runs without Python."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import acl
from acl.cli import _model, _options
from acl.cli._files import check_outputs
from acl.cli._output import complain, print_fields, print_json, size_text

if TYPE_CHECKING:
    from acl.onnx import Picture, ValueInfo

_RANGE = re.compile(r"(\d{1,16})(?:\.\.(\d{1,16})(?::(\d{1,16}))?)?", re.ASCII)


def export(
    model: Annotated[str, typer.Argument(metavar="MODEL.onnx", help="The model.")],
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="FILE", help="Default: MODEL.aclx here.")
    ] = None,
    dim: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=RANGE",
            help="The sizes of a symbolic extent: 1, or 1..256, or for multiples 32..960:32. Repeatable.",
        ),
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT=N,...",
            help="The whole shape of an input, of numbers and names from --dim. Repeatable.",
        ),
    ] = None,
    device_file: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Export for the device that 'acl devices --save' described."),
    ] = None,
    picture: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT[,KEY=VALUE]...",
            help="An input for a camera's bytes, as in images,pixels=bgr,mean=124:116:104. Repeatable.",
        ),
    ] = None,
    precision: _model.PrecisionOption = _model.Precision.F32,
    keep_f32: _model.KeepF32 = None,
    fast_math: Annotated[bool, typer.Option("--fast-math", help="As enable_fast_math: less exact.")] = False,
    device: _options.Device = None,
    heuristics: _options.Heuristics = None,
    ip_target: _options.IpTarget = None,
    as_json: _options.Json = False,
) -> None:
    """Write an ONNX model as one file, for the C runner that 'acl config --runner' names."""
    from acl.export import read_device, save_model

    output, ranges = f"{Path(model).stem}.aclx" if output is None else output, _ranges(dim or ())
    _refuse_repeats([each.partition(",")[0] for each in picture or ()], "--picture")
    _refuse_repeats([each.rpartition("=")[0] or each for each in shape or ()], "--shape")
    pictures = dict(map(_picture, picture or ()))
    check_outputs({"-o": output}, [*_model.model_files(model), device_file, heuristics])
    if device_file is not None:
        described = read_device(device_file).info
        ip_target = ip_target or (described.ip_target if heuristics else None)
    with ExitStack() as stack:
        context = stack.enter_context(_options.open_context(device, heuristics, ip_target, fast_math))
        load = partial(acl.onnx.Session, context=context, precision=precision.value, keep_f32=keep_f32 or ())
        session = stack.enter_context(load(model, pictures=pictures))
        shapes = _shapes(
            session.get_inputs(), {name: size for name, (size, _) in ranges.items()}, shape or ()
        )
        steps = {name: step for name, (size, step) in ranges.items() if isinstance(size, acl.Dim)}
        if steps:
            complain("acl: choosing kernels for every size, which takes a minute or two for a large model")
        with _model.showing_builds(context):
            summary = save_model(session, output, shapes, steps=steps, device_file=device_file)
    if as_json:
        print_json({"file": output, **asdict(summary)})
        return
    dims = (
        f"{name}={low}..{high}{f':{step}' * (step > 1)}" for name, (low, high, step) in summary.dims.items()
    )
    print_fields(
        [
            (
                "Wrote",
                f"{output}, {size_text(summary.size)}, of which {size_text(summary.weights)} are weights",
            ),
            ("Device", summary.device),
            ("Inputs", ", ".join(summary.inputs) or "none"),
            ("Outputs", ", ".join(summary.outputs)),
            ("Dims", " ".join(dims) or "none"),
            ("Recipes", f"{summary.recipes}, with {summary.programs} programs"),
        ]
    )


def _refuse_repeats(names: Sequence[str], option: str) -> None:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise typer.BadParameter(f"{repeated[0]!r} is given twice", param_hint=option)


def _picture(text: str) -> tuple[str, "Picture"]:
    (name, *settings), known = text.split(","), [each.name for each in fields(acl.onnx.Picture)]
    given: dict[str, Any] = {}
    try:
        for key, _, value in (each.partition("=") for each in settings):
            if key not in known:
                raise ValueError(f"{key!r} is not one of {', '.join(known)}")
            given[key] = [*map(float, value.split(":"))] if key in ("mean", "scale") else value
        return name, acl.onnx.Picture(**given)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--picture") from None


def _ranges(given: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Each as a number or a Dim, with its step."""
    found = {}
    for text in given:
        name, _, sizes = text.rpartition("=")
        if not name or not (match := _RANGE.fullmatch(sizes)):
            raise typer.BadParameter(
                f"{text!r} is not like length=8, length=1..256 or width=32..960:32", param_hint="--dim"
            )
        low, high, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if low > high or not step or name in found:
            reason = "is its second range" if name in found else "has no sizes"
            raise typer.BadParameter(f"{text!r} {reason}", param_hint="--dim")
        found[name] = low if low == high else acl.Dim(name, min=low, max=high), step
    return found


def _shapes(
    inputs: Sequence["ValueInfo"], sizes: dict[str, int], given: Sequence[str]
) -> dict[str, list[int]]:
    extents: dict[str, Sequence[int | str | None] | None] = {each.name: each.shape for each in inputs}
    for text in given:
        name, equals, listed = text.rpartition("=")
        if not equals or name not in extents:
            known = ", ".join(map(repr, extents)) or "none"
            raise typer.BadParameter(
                f"{text!r} is not an input, '=' and a shape; the inputs are {known}", param_hint="--shape"
            )
        words = [word.strip() for word in listed.split(",")] if listed else []
        if bad := [word for word in words if word not in sizes and not (word.isdecimal() and len(word) < 17)]:
            raise typer.BadParameter(
                f"{bad[0]!r} is neither a size nor a name that --dim gives", param_hint="--shape"
            )
        extents[name] = [word if word in sizes else int(word) for word in words]
    symbols = dict.fromkeys(x for shape in extents.values() for x in shape or () if isinstance(x, str))
    if unknown := [name for name in sizes if name not in symbols]:
        known = ", ".join(map(repr, symbols)) or "none"
        raise typer.BadParameter(
            f"the inputs have no extent {unknown[0]!r}; they have {known}", param_hint="--dim"
        )
    wanted = [f"--shape {name}=SIZE,..." for name, shape in extents.items() if shape is None or None in shape]
    if wanted := wanted + [f"--dim {name}=MIN..MAX" for name in symbols if name not in sizes]:
        raise acl.InvalidArgumentError(f"the model leaves sizes open; give {' '.join(wanted)}")
    return {
        name: [sizes[x] if isinstance(x, str) else x or 0 for x in shape or ()]
        for name, shape in extents.items()
    }
