"""Options that several commands share."""

from collections.abc import Sequence
from typing import Annotated

import typer

import acl
from acl.core import FLOATS, TIMED_NAMES, TREE_TYPES, timed_type
from acl.kernels import KINDS
from acl.samples import WEIGHT_TYPES

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Device = Annotated[
    str | None,
    typer.Option(
        "--device", metavar="DEVICE", help="An index from 'acl devices', gpu, cpu or part of a name."
    ),
]
Heuristics = Annotated[
    str | None, typer.Option(metavar="FILE", help="An .mlgo file that chooses the kernels.")
]
IpTarget = Annotated[
    str | None, typer.Option(metavar="NAME", help="Obey the file's trees for this target, such as g77.")
]
Config = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Force a kernel config, such as 'native [m0=4, n0=8]'.")
]
Types = Annotated[
    list[str] | None,
    typer.Option(
        "--dtype",
        metavar="TYPE",
        help=f"{TIMED_NAMES}, or for quantised weights q4_0 or q8_0. For rows with no type. "
        "Default: f32. Repeatable.",
    ),
]
Kinds = Annotated[
    list[str] | None,
    typer.Option("--kind", metavar="NAME", help=f"{', '.join(KINDS)}, non-gemm or all. Repeatable."),
]


def kinds(names: Sequence[str] | None) -> list[str]:
    meanings = {name: [name] for name in KINDS} | {"non-gemm": [*KINDS][1:], "all": [*KINDS]}
    for name in names or ():
        if name.lower() not in meanings:
            raise typer.BadParameter(f"{name!r} is not one of {', '.join(meanings)}", param_hint="--kind")
    return list(dict.fromkeys(kind for name in names or () for kind in meanings[name.lower()]))


def float_type(name: str) -> acl.DataType:
    for dtype, short in FLOATS.items():
        if name.lower() in (short, dtype.value):
            return dtype
    raise typer.BadParameter(f"{name!r} is not f32, f16 or bf16", param_hint="--dtype")


def timed_types(names: Sequence[str] | None) -> list[acl.DataType]:
    """What --dtype means to `acl bench` and `acl tune`."""
    known = {name: timed_type(dtype) for dtype, short in TREE_TYPES.items() for name in (short, dtype.value)}
    for name in names or ():
        if name.lower() not in (*known, *WEIGHT_TYPES):
            expected = f"{TIMED_NAMES}, nor {' or '.join(WEIGHT_TYPES)}"
            raise typer.BadParameter(f"{name!r} is not {expected}", param_hint="--dtype")
    return [known[name.lower()] for name in names or ["f32"] if name.lower() in known]


def weight_types(names: Sequence[str] | None) -> list[str]:
    """Those of --dtype that stand for products with quantised weights."""
    return [each for each in WEIGHT_TYPES if each in map(str.lower, names or ())]


def open_context(
    device: str | None = None,
    heuristics: str | None = None,
    ip_target: str | None = None,
    fast_math: bool = False,
) -> acl.ClContext:
    context = acl.create_context(
        device=device, kernel_config_file=heuristics, ip_target=ip_target, enable_fast_math=fast_math
    )
    assert isinstance(context, acl.ClContext)
    return context
