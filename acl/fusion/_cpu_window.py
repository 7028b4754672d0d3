"""A convolution's left matrix as a CPU reads it best: in runs, with one division for each vector.

Where pixels are dense and the window is not dilated along x, each of its lines is one run of memory:

    depth = tap_y * run + along        run = taps_x * channels
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from acl.fusion._formulas import keep_lanes
from acl.kernels.elementwise._arithmetic import wide_divide
from acl.kernels.gemm._window import Window
from acl.writer._values import Operand, Sampler, Tile
from acl.writer._writer import SourceWriter


def window_for_cpu(window: Window, images: Operand) -> Window:
    dense = images.strides[-2:] == (window.channels, 1) and 1 in (window.dilation[1], window.taps[1])
    reach = window.image[1] + window.before[1] + window.result[1] * window.stride[1] + window.taps[1]
    return _RunWindow(**vars(window)) if dense and reach * window.channels < 1 << 30 else window


@dataclass(frozen=True)
class _RunWindow(Window):
    def load(self, writer: SourceWriter, images: Operand, batch: Sequence[str], width: int) -> Tile:
        run = self.taps[1] * self.channels
        if width not in (4, 8, 16) or run < width:
            return super().load(writer, images, batch, width)

        def parameter(name: str, value: int) -> str:
            return writer.variables.scalar(f"window_{name}", "int", value)

        wide_divide(writer, "row", "result_x", self.result[1], "pixel_line", "pixel_x")
        wide_divide(writer, "pixel_line", "result_y", self.result[0], "image", "pixel_y")
        for axis, (x, unit) in enumerate((("y", 1), ("x", self.channels))):
            stride = parameter(f"stride_{x}", self.stride[axis] * unit)
            before = parameter(f"before_{x}", self.before[axis] * unit)
            writer.line(f"const int corner_{x} = pixel_{x} * {stride} - {before};")
        height, pitch = parameter("height", self.image[0]), parameter("line", self.image[1] * self.channels)
        dilation = parameter("dilation", self.dilation[0])
        lines = replace(images, strides=(*images.strides[:-2], 1))

        def read(name: str, tap: str, along: str, width: int, *guards: str) -> Tile:
            y = f"corner_y + {tap} * {dilation}"
            guards = ("row < m", f"(uint)({y}) < {height}", *guards)
            return writer.load(
                name, lines, Sampler((*batch, "image", y, f"corner_x + {along}"), width, guards=guards)
            )

        def read_inside(name: str, depth: str, width: int) -> Tile:
            wide_divide(writer, depth, "window_run", run, "tap_y", "along")
            return read(name, "tap_y", "along", width, f"{depth} < k", f"(uint)(corner_x + along) < {pitch}")

        if self.channels % width == 0:
            return read_inside("left", "depth", width)

        # A vector may span two runs. Away from the sides, both can be read whole, and blended.
        lines, left = replace(lines, alignment=images.dtype.itemsize), Tile("left", images.dtype, width)
        writer.line(f"{left.type} left;")
        with writer.block(
            f"if (depth < k && corner_x >= {width} && corner_x + window_run + {width} <= {pitch})"
        ):
            wide_divide(writer, "depth", "window_run", run, "tap_y", "along")
            writer.line(f"left = {read('upper', 'tap_y', 'along', width).name};")
            with writer.block(f"if (along + {width} > window_run)"):
                lower = read(
                    "lower", "(tap_y + 1)", "along - window_run", width, "depth - along + window_run < k"
                )
                writer.line(f"left = {keep_lanes(left, width, 'window_run - along', lower.name)};")
        with writer.block("else"):
            writer.line(f"float lanes[{width}];")
            with writer.block(f"for (int lane = 0; lane < {width}; lane++)"):
                writer.line(f"lanes[lane] = {read_inside('one', 'depth + lane', 1).name};")
            writer.line(f"left = vload{width}(0, lanes);")
        return left
