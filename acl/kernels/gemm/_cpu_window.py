"""A convolution's left matrix as a CPU reads it best: copied in runs.

Where pixels are dense and the window is not dilated along x, each of its lines is one run of memory:

    depth = tap_y * run + along        run = taps_x * channels
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from acl.codegen import Operand, Sampler, TemplateWriter, wide_divide
from acl.core import same
from acl.graph import Window
from acl.kernels.gemm._window import WindowLoader


def window_for_cpu(window: Window, images: Operand) -> WindowLoader:
    dense = same(images.strides[-2:], (window.channels, 1)) and 1 in (window.dilation[1], window.taps[1])
    reach = window.image[1] + window.before[1] + window.result[1] * window.stride[1] + window.taps[1]
    return (_RunWindow if dense and reach * window.channels < 1 << 30 else WindowLoader)(**vars(window))


@dataclass(frozen=True)
class _RunWindow(WindowLoader):
    def copy(
        self, writer: TemplateWriter, images: Operand, batch: Sequence[str], width: int, storer: str
    ) -> bool:
        def parameter(name: str, value: int) -> str:
            return writer.variables.scalar(f"window_{name}", "int", value)

        wide_divide(writer, "row", "result_x", self.result[1], "pixel_line", "pixel_x")
        wide_divide(writer, "pixel_line", "result_y", self.result[0], "image", "pixel_y")
        wide_divide(writer, "first_depth", "window_run", self.taps[1] * self.channels, "tap_y", "first_along")
        for axis, (x, unit) in enumerate((("y", 1), ("x", self.channels))):
            stride = parameter(f"stride_{x}", self.stride[axis] * unit)
            before = parameter(f"before_{x}", self.before[axis] * unit)
            writer.line(f"const int corner_{x} = pixel_{x} * {stride} - {before};")
        height, pitch = parameter("height", self.image[0]), parameter("line", self.image[1] * self.channels)
        dilation = parameter("dilation", self.dilation[0])
        whole = self.channels % width == 0
        lines = replace(images, strides=(*images.strides[:-2], 1))
        if not whole:
            lines = replace(lines, alignment=images.dtype.itemsize)
        at = Sampler((*batch, "image", "y", "x + j"), width, limit=None if whole else pitch)

        def each_vector(count: str, at: Sampler | None) -> None:
            if not whole:  # its runs are short
                writer.line("#pragma nounroll")
            with writer.block(f"for (long j = 0; j < {count}; j += {width})"):
                value = writer.load("left", lines, at).name if at else "0"
                plain = f"vstore{width}((float{width}){value}, 0, copy + d + j);"
                writer.line(f"{storer}({value}, copy + d + j);" if storer else plain)

        # Most windows lie inside the image, with room for whole vectors.
        bottom = f"corner_y + ({parameter('lines', self.taps[0])} - 1) * {dilation}"
        end = f"corner_x + window_run + {0 if whole else width - 1}"
        inside = f"corner_y >= 0 && {bottom} < {height} && corner_x >= 0 && {end} <= {pitch}"
        each_line = f"for (int d = 0, x = corner_x, y = corner_y; d < k; d += window_run, y += {dilation})"
        with writer.block(f"if (depths == k && {inside})"), writer.block(each_line):
            each_vector("window_run", replace(at, limit=None))

        # A piece lies all in the image or all in the padding. Each overwrites what the one before spilled.
        first = f"int d = 0, along = first_along, y = corner_y + tap_y * {dilation}"
        with writer.block(f"else for ({first}; d < depths;)"):
            writer.line("const int x = corner_x + along;")
            writer.line("int count = min(window_run - along, depths - d);")
            writer.line(f"if (x < {pitch}) count = min(count, x < 0 ? -x : {pitch} - x);")
            with writer.block(f"if ((uint)y < {height} && (uint)x < {pitch})"):
                each_vector("count", at)
            with writer.block("else"):
                each_vector("count", None)
            writer.line("d += count, along += count;")
            writer.line(f"if (along == window_run) along = 0, y += {dilation};")
        return True
