"""f32 matrices as three planes of bf16, whose products the tensor cores can form exactly.

x = high + middle / 2^8 + low / 2^16, with nothing left over. The scaling keeps small numbers whole.
"""

import math
from dataclasses import replace
from typing import Literal

from acl.codegen import Operand, Sampler, TemplateWriter, read_template
from acl.core import DataType, dense_strides, packed_batch, round_up
from acl.kernels.elementwise import for_each_element
from acl.kernels.gemm._builder import PACKED, GemmBuilder
from acl.kernels.gemm._problem import is_transposed

PLANES = 3


def split_into_planes(builder: GemmBuilder, side: Literal["a", "b"]) -> Operand:
    """Add the launch that splits an input. The result has the axes (batch, plane, row, column)."""
    problem = builder.problem
    window = problem.window if side == "a" else None
    source = problem.a if side == "a" else problem.b
    lines, length = (problem.m, problem.k) if side == "a" else (problem.k, problem.n)
    if flipped := window is None and is_transposed(source):
        lines, length = length, lines
        source = replace(source, strides=(*source.strides[:-2], *source.strides[:-3:-1]))
    shape = (PLANES, lines, round_up(length, 8))
    batch, batch_strides = packed_batch(problem.batch, source.strides, math.prod(shape))
    planes = Operand(PACKED[side], DataType.BFLOAT16, (*batch_strides, *dense_strides(shape)))

    def body(writer: TemplateWriter, at: Sampler) -> None:
        *outer, line, column = at.coordinates
        if window is None:
            tile = writer.load("whole", source, at)
        else:
            tile = window.load_at(writer, source, at, problem.m, problem.k)
        writer.helper("split", read_template(__package__, "split.cl").rstrip())
        writer.line(f"const planes split = split_floats({tile.name});")
        for plane, name in enumerate(("high", "middle", "low")):
            bits = writer.declare(name, DataType.UINT16, at.width, f"split.{name}")
            place = Sampler((*outer, str(plane), line, column), at.width)
            writer.store(bits, replace(planes, dtype=DataType.UINT16), place)

    launch = for_each_element("split_planes", (*batch, lines, length), 4, builder.device, body, width=4)
    builder.pack(side, launch, 2 * math.prod(batch) * math.prod(shape))
    return replace(planes, strides=(*planes.strides[:-2], *planes.strides[:-3:-1])) if flipped else planes
