"""`acl gemm`: multiply matrices from .npy files."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import typer

import acl
from acl.cli import _options
from acl.cli._files import check_outputs, replacing
from acl.cli._npy import SAVED_BFLOAT16, read_array, savable, write_array
from acl.cli._output import complain, print_fields, print_json, size_text
from acl.core import FLOATS, Array


def gemm(
    a: Annotated[str, typer.Argument(metavar="A.npy", help="The left matrix, or a batch of them.")],
    b: Annotated[str, typer.Argument(metavar="B.npy", help="The right matrix, or a batch of them.")],
    output: Annotated[str, typer.Option("-o", "--output", metavar="FILE", help="The .npy file to write.")],
    c: Annotated[str | None, typer.Option("-c", "--c", metavar="FILE", help="A .npy file to add.")] = None,
    alpha: Annotated[float, typer.Option(help="Scales the product.")] = 1.0,
    beta: Annotated[float | None, typer.Option(help="Scales C. Default: 1 with --c.")] = None,
    trans_a: Annotated[bool, typer.Option("--trans-a", help="Transpose each matrix of A.")] = False,
    trans_b: Annotated[bool, typer.Option("--trans-b", help="Transpose each matrix of B.")] = False,
    dtype: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Convert the inputs to f32, f16 or bf16.")
    ] = None,
    device: _options.Device = None,
    heuristics: _options.Heuristics = None,
    ip_target: _options.IpTarget = None,
    config: _options.Config = None,
    explain: Annotated[bool, typer.Option("--explain", help="Say which kernels ran, and why.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Like --explain, as JSON.")] = False,
) -> None:
    """Compute alpha * A @ B + beta * C from .npy files.

    Shapes broadcast as in NumPy. A bf16 result is saved as float32, which holds it exactly.
    """
    if beta and c is None:
        raise typer.BadParameter("there is no --c for it to scale", param_hint="--beta")
    asked = None if dtype is None else _options.float_type(dtype)
    paths = [a, b] if c is None else [a, b, c]
    check_outputs({"-o": output}, [*paths, heuristics])
    arrays = {path: _numbers(path, asked) for path in dict.fromkeys(paths)}
    element = asked or _common_type(arrays)

    with _options.open_context(device, heuristics, ip_target) as context:
        tensors = {path: context.tensor(_convert(path, each, element)) for path, each in arrays.items()}
        operands = [
            tensors[path].mT if transposed and tensors[path].ndim > 1 else tensors[path]
            for path, transposed in zip(paths, (trans_a, trans_b, False), strict=False)
        ]
        descriptors = (operand.descriptor for operand in operands)
        operator = acl.Gemm(context, *descriptors, alpha=alpha, beta=beta, config=config)
        result = operator(*operands).numpy()
        report = _report(context, operator, output)
    with replacing(output) as file:
        write_array(file, savable(result))
    if element is acl.DataType.FLOAT16 and (infinite := np.count_nonzero(np.isinf(result))):
        complain(f"acl: warning: {infinite:,} of the results are infinite in f16; --dtype f32 has more range")
    if as_json:
        print_json(report)
    elif explain:
        _explain(report, heuristics)


def _numbers(path: str, asked: acl.DataType | None) -> Array:
    array = read_array(path)
    if array.dtype == SAVED_BFLOAT16:
        if asked is not acl.DataType.BFLOAT16:
            raise acl.InvalidArgumentError(
                f"{path} holds 2-byte items of no stated type; if they are bfloat16, pass --dtype bf16"
            )
        return array.view(asked.numpy)
    if array.dtype.kind not in "biuf":
        raise acl.InvalidArgumentError(f"{path} holds {array.dtype}, not real numbers")
    return array


def _common_type(arrays: Mapping[str, Array]) -> acl.DataType:
    names = {path: array.dtype.name for path, array in arrays.items()}
    for path, name in names.items():
        if name not in FLOATS:
            raise acl.InvalidArgumentError(
                f"{path} holds {name}, which is not supported; pass --dtype f32 to convert it"
            )
    name, *others = set(names.values())
    if others:
        given = ", ".join(f"{path} holds {each}" for path, each in names.items())
        raise acl.InvalidArgumentError(
            f"{given}; pass --dtype f32 or --dtype f16 to convert them to one type"
        )
    return acl.DataType(name)


def _convert(path: str, array: Array, dtype: acl.DataType) -> Array:
    if array.dtype == dtype.numpy:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype.numpy)
        overflowed = np.isinf(converted) & np.isfinite(array)
    if overflowed.any():
        raise acl.InvalidArgumentError(
            f"{path} holds {array[overflowed][0]:g}, which is too large for {FLOATS[dtype]}"
        )
    return converted


def _report(context: acl.ClContext, operator: acl.Gemm, output: str) -> dict[str, Any]:
    return {
        "output": output,
        "shape": operator.output_descriptor.shape,
        "dtype": FLOATS[operator.output_descriptor.dtype],
        "device": context.device.name,
        "ip_target": context.ip_target,
        "config": str(operator.config),
        "config_source": operator.config_source,
        "kernels": [
            {"name": each.name, "work_groups": each.work_groups, "work_group_size": each.work_group_size}
            for each in operator.kernels
        ],
        "scratch_bytes": operator.scratch_bytes,
        "notes": operator.notes,
    }


def _explain(report: Mapping[str, Any], heuristics: str | None) -> None:
    source = report["config_source"]
    if source == "file":
        source = f"file {heuristics}"
    elif heuristics and source != "explicit":
        source += f", since {heuristics} gives no config for this product"
    kernel = "{name} (work-groups: {work_groups}, items in each: {work_group_size})"
    print_fields(
        [
            ("Result", "{dtype} {shape} in {output}".format_map(report)),
            ("Device", "{device} ({ip_target})".format_map(report)),
            ("Config", report["config"]),
            ("Source", source),
            *(("Kernel", kernel.format_map(each)) for each in report["kernels"]),
            ("Scratch", size_text(report["scratch_bytes"])),
            *(("Note", note) for note in report["notes"]),
        ]
    )
