"""Options that several commands share."""

from typing import Annotated

import typer

import acl
from acl.core import FLOATS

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


def float_type(name: str) -> acl.DataType:
    for dtype, short in FLOATS.items():
        if name.lower() in (short, dtype.value):
            return dtype
    raise typer.BadParameter(f"{name!r} is not f32, f16 or bf16", param_hint="--dtype")


def open_context(
    device: str | None = None, heuristics: str | None = None, ip_target: str | None = None
) -> acl.ClContext:
    context = acl.create_context(device=device, kernel_config_file=heuristics, ip_target=ip_target)
    assert isinstance(context, acl.ClContext)
    return context
