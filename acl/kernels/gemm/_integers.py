"""Products of 8-bit integers in the kernels for floats, which take several codes as one element.

An instruction for integers takes as many bytes of k as its twin for floats, in the same places. So once both
matrices are dense along k, a kernel can move them as `words`, and only its arithmetic differs.
"""

import math
from dataclasses import replace
from typing import Literal

from acl.codegen import Operand, Sampler, TemplateWriter
from acl.core import FULL_ALIGNMENT, DataType, ceil_div, is_multiple, packed_batch, round_up
from acl.kernels.elementwise import copy, for_each_element
from acl.kernels.gemm._builder import PACKED, GemmBuilder


def join_codes(builder: GemmBuilder, word: DataType) -> None:
    """Make the builder's problem one whose elements are words, each a run of codes along k."""
    problem, size = builder.problem, word.itemsize
    a, b, window = problem.a, _swapped(problem.b), problem.window
    is_whole = is_multiple(problem.k, size)
    if window is not None and problem.left_alignment < size:
        builder.align("a")
        a, window = builder.problem.a, None
    elif problem.left_transposed or problem.left_alignment < size or not is_whole:
        a = _along_k(builder, "a", a, problem.m)
    if problem.constant_rhs or b.line_alignment(-1) < size or not is_whole:
        b = _along_k(builder, "b", b, problem.n)

    def words(lines: Operand) -> Operand:
        return replace(lines, dtype=word, strides=(*(each // size for each in lines.strides[:-1]), 1))

    builder.problem = replace(
        problem,
        k=ceil_div(problem.k, size),
        a=words(a),
        b=_swapped(words(b)),
        window=window and replace(window, channels=window.channels // size),
        codes=(problem.a.dtype, problem.b.dtype),
    )


def _swapped(matrix: Operand) -> Operand:
    return replace(matrix, strides=(*matrix.strides[:-2], *matrix.strides[:-3:-1]))


def _along_k(builder: GemmBuilder, side: Literal["a", "b"], source: Operand, lines: int) -> Operand:
    """Copy lines of k codes so that they are dense and aligned, with zeros to fill their last words."""
    k, pitch = builder.problem.k, round_up(builder.problem.k, FULL_ALIGNMENT)
    batch, batch_strides = packed_batch(builder.problem.batch, source.strides, lines * pitch)
    packed = Operand(PACKED[side], source.dtype, (*batch_strides, pitch, 1))

    def body(writer: TemplateWriter, at: Sampler) -> None:
        limit = writer.variables.scalar("k", "int", k)
        writer.store(writer.load("codes", source, replace(at, limit=limit)), packed, at)

    if is_multiple(k, 4):
        launch = copy((*batch, lines, k), source, packed, builder.device)
    else:
        launch = for_each_element("pad_lines", (*batch, lines, pitch), 1, builder.device, body)
    builder.pack(side, launch, math.prod(batch) * lines * pitch)
    return packed
