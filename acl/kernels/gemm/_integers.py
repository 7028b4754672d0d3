"""Products of 8-bit integers in the kernels for floats, which take several codes as one element.

An instruction for integers takes as many bytes of k as its twin for floats, in the same places. So once both
matrices are dense along k, a kernel can move them as `words`, and only its arithmetic differs.
"""

import math
from dataclasses import replace

from acl.codegen import Operand, Sampler, TemplateWriter
from acl.core import FULL_ALIGNMENT, DataType, Launch, ceil_div, is_multiple, packed_batch, round_up
from acl.kernels.elementwise import copy, for_each_element
from acl.kernels.gemm._builder import PACKED, GemmBuilder


def join_codes(builder: GemmBuilder, word: DataType, packs_right: bool) -> None:
    """Make the builder's problem one whose elements are words, each a run of codes along k."""
    problem, size = builder.problem, word.itemsize
    a, b, window = problem.a, _swapped(problem.b), problem.window
    is_whole = is_multiple(problem.k, size)
    if window is not None and problem.left_alignment < size:
        builder.align("a")
        a, window = builder.problem.a, None
    elif problem.left_transposed or problem.left_alignment < size or not is_whole:
        a, launch, length = _along_k(builder, a, problem.m, PACKED["a"])
        builder.pack("a", launch, length)
    if (problem.constant_rhs and not packs_right) or b.line_alignment(-1) < size or not is_whole:
        b, launch, length = _along_k(builder, b, problem.n, "joined_b" if packs_right else PACKED["b"])
        if packs_right:
            builder.before_packing(launch, b.buffer, length)
        else:
            builder.pack("b", launch, length)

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


def _along_k(builder: GemmBuilder, source: Operand, lines: int, name: str) -> tuple[Operand, Launch, int]:
    """A dense, aligned copy of lines of k codes, with zeros after each; its launch and its bytes."""
    k, pitch = builder.problem.k, round_up(builder.problem.k, FULL_ALIGNMENT)
    batch, batch_strides = packed_batch(builder.problem.batch, source.strides, lines * pitch)
    packed = Operand(name, source.dtype, (*batch_strides, pitch, 1))

    def body(writer: TemplateWriter, at: Sampler) -> None:
        limit = writer.variables.scalar("k", "int", k)
        writer.store(writer.load("codes", source, replace(at, limit=limit)), packed, at)

    if is_multiple(k, 4):
        launch = copy((*batch, lines, k), source, packed, builder.device)
    else:
        launch = for_each_element("pad_lines", (*batch, lines, pitch), 1, builder.device, body)
    return packed, launch, math.prod(batch) * lines * pitch
