"""Upstream's blocked layouts of the left and right matrices."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from acl.codegen import Operand, Sampler, TemplateWriter, Vector, read_template, within
from acl.core import DataType, Image, Launch, ceil_div, packed_batch, round_up
from acl.kernels.gemm._builder import PACKED, GemmBuilder
from acl.kernels.gemm._window import WindowLoader
from acl.kernels.gemm.upstream._image import image_of


@dataclass(frozen=True)
class BlockLayout:
    """Blocks of `outer` rows (left) or columns (right) by k0, `group` of them side by side."""

    side: Literal["a", "b"]
    outer: int
    k0: int
    group: int
    interleaved: bool
    along_k: bool

    @property
    def run(self) -> int:
        return self.k0 if self.along_k else self.outer

    def sampler(self, writer: TemplateWriter, batch: tuple[str, ...], block: str) -> Sampler:
        """The run `run` of the block `block` at the step `step`, in the reshaped operand."""
        group = writer.variables.scalar(f"{self.side}_group", "int", self.group)
        return Sampler((*batch, f"{block} / {group}", "step", f"{block} % {group}", "run", "0"), self.run)


def reshape(
    builder: GemmBuilder, layout: BlockLayout, as_image: bool = False
) -> tuple[Operand, Image | None]:
    """Add the launch that reshapes one input. Return the result, and an image of it if one can be had."""
    problem = builder.problem
    source, extent = (problem.a, problem.m) if layout.side == "a" else (problem.b, problem.n)
    blocks, steps = round_up(ceil_div(extent, layout.outer), layout.group), ceil_div(problem.k, layout.k0)
    size = layout.outer * layout.k0
    batch, batch_strides = packed_batch(problem.batch, source.strides, blocks * steps * size)
    inner = (layout.run, layout.run * layout.group) if layout.interleaved else (size, layout.run)
    strides = (*batch_strides, steps * size * layout.group, size * layout.group, *inner, 1)
    packed = Operand(PACKED[layout.side], source.dtype, strides)

    writer = TemplateWriter()
    items = math.prod(batch) * blocks * steps
    writer.variables.scalar("items", "long", items)
    for name, value in (("blocks", blocks), ("steps", steps), ("extent", extent), ("k", problem.k)):
        writer.variables.scalar(name, "int", value)
    coordinates = writer.unravel("batch", batch, "batch")
    tags: dict[str, str | int] = {"batch_coordinates": writer.fragment()}

    if layout.side == "a" and problem.window is not None:
        writer.variables.scalar("m", "int", problem.m)
        tile = _load_from_images(writer, problem.window, source, coordinates, layout)
    else:
        if layout.side == "b":
            source = replace(source, strides=(*source.strides[:-2], source.strides[-1], source.strides[-2]))
        axis, guard, limit = (-1, "outer < extent", "k") if layout.along_k else (-2, "depth < k", "extent")
        at = within(Sampler((*coordinates, "outer", "depth"), layout.run, axis, (guard,)), limit)
        bits = DataType.UINT32 if source.dtype.itemsize == 4 else DataType.UINT16
        tile = writer.load("bits", replace(source, dtype=bits), at)
    writer.store(tile, replace(packed, dtype=tile.dtype), layout.sampler(writer, coordinates, "block"))

    group = min(64, builder.device.max_work_group_size)
    tags |= {"copy_run": writer.fragment(), "work_group_size": group}
    tags |= {"outer": layout.outer, "k0": layout.k0, "along_k": layout.along_k}
    text = writer.source(read_template(__package__, "reshape.cl"), tags)
    launch = Launch("reshape", text, ceil_div(items, group), group, writer.variables.arguments)
    as_image = as_image and problem.constant_rhs and layout.run % 4 == 0
    image = image_of(packed, items * size, builder.device) if as_image else None
    elements = 4 * image.width * image.height if image and image.height else items * size
    builder.pack(layout.side, launch, elements * source.dtype.itemsize)
    return packed, image


def _load_from_images(
    writer: TemplateWriter, window: WindowLoader, images: Operand, batch: tuple[str, ...], layout: BlockLayout
) -> Vector:
    """One run of a convolution's left matrix."""
    if layout.along_k:
        writer.line("const int row = outer;")
        return window.load(writer, images, batch, layout.run)
    writer.line(f"float rows[{layout.run}];")
    with writer.block(f"for (int row = outer; row < outer + {layout.run}; row++)"):
        writer.line(f"rows[row - outer] = {window.load(writer, images, batch, 1).name};")
    return writer.declare("column", images.dtype, layout.run, f"vload{layout.run}(0, rows)")
