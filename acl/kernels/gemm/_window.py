"""Convolution as a matrix product: the left matrix is never stored, but read from the image as needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from acl.codegen import Operand, Sampler, TemplateWriter, Vector, register_type
from acl.graph import Window


@dataclass(frozen=True)
class WindowLoader(Window):
    """A row of the left matrix is an output pixel, (image, y, x). Its depth is (tap y, tap x, channel)."""

    def locate(
        self, writer: TemplateWriter, images: Operand, batch: Sequence[str]
    ) -> tuple[Operand, Sampler]:
        """Where [row, depth] lies. What depends on the row alone comes first, for compilers to hoist."""

        def parameter(name: str, pair: tuple[int, int], axis: int) -> str:
            return writer.variables.scalar(f"{name}_{'yx'[axis]}", "int", pair[axis])

        writer.divide("row", "result_x", self.result[1], "pixel_line", "pixel_x")
        writer.divide("pixel_line", "result_y", self.result[0], "image", "pixel_y")
        writer.divide("depth", "channels", self.channels, "tap", "channel")
        writer.divide("tap", "taps_x", self.taps[1], "tap_y", "tap_x")
        guards = ["row < m", "depth < k"]
        for axis, x in enumerate("yx"):
            stride, before = parameter("stride", self.stride, axis), parameter("before", self.before, axis)
            writer.line(f"const int corner_{x} = pixel_{x} * {stride} - {before};")
            writer.line(f"const int reach_{x} = tap_{x} * {parameter('dilation', self.dilation, axis)};")
            guards.append(f"(uint)(corner_{x} + reach_{x}) < {parameter('image', self.image, axis)}")
        *outer, down, across, channel = images.strides
        coordinates = (*batch, "image", "corner_y", "corner_x", "reach_y", "reach_x", "channel")
        walked = replace(images, strides=(*outer, down, across, down, across, channel))
        return walked, Sampler(coordinates, guards=tuple(guards))

    def load(self, writer: TemplateWriter, images: Operand, batch: Sequence[str], width: int) -> Vector:
        """Declare `left`: `width` floats from [row, depth] on. A vector that spans taps is read by lane."""
        if self.channels % width == 0:
            operand, at = self.locate(writer, images, batch)
            return writer.load("left", operand, replace(at, width=width))
        writer.line(f"{register_type(images.dtype)} lanes[{width}];")
        with writer.block(f"for (int lane = 0, lead = depth; lane < {width}; lane++)"):
            writer.line("const int depth = lead + lane;")
            writer.line(f"lanes[lane] = {writer.load('one', *self.locate(writer, images, batch)).name};")
        values = ", ".join(f"lanes[{lane}]" for lane in range(width))
        return writer.declare(
            "left", images.dtype, width, f"({register_type(images.dtype, width)})({values})"
        )

    def copy(
        self, writer: TemplateWriter, images: Operand, batch: Sequence[str], width: int, storer: str
    ) -> bool:
        """Write the body of `GemmWriter.copy_left`, if there is a better way than a `load` of each vector."""
        return False

    def load_at(self, writer: TemplateWriter, images: Operand, at: Sampler, m: int, k: int) -> Vector:
        """As `load`, in a kernel that only walks the left matrix, which is m by k."""
        *batch, row, depth = at.coordinates
        writer.variables.scalar("m", "int", m)
        writer.variables.scalar("k", "int", k)
        writer.line(f"const int row = {row}, depth = {depth};")
        return self.load(writer, images, batch, at.width)
