"""What the families that walk the panels of quantised weights share."""

from collections.abc import Iterator
from typing import TypeVar

from acl.codegen import fill_template, read_template
from acl.core import FLOATS, STEP_COLUMNS, DataType, DeviceInfo, band, is_fixed, typical
from acl.kernels.decoding import code_width, decoder
from acl.kernels.gemm._family import GemmConfig, GemmFamily
from acl.kernels.gemm._problem import GemmProblem
from acl.kernels.gemm._weights import WeightLoader
from acl.kernels.gemm._writer import GemmWriter

C = TypeVar("C", bound=GemmConfig)


class PanelFamily(GemmFamily[C]):
    def declines(self, problem: GemmProblem, config: C, device: DeviceInfo) -> Iterator[str]:
        if not weights_of(problem).is_plain:
            yield "it needs one whole matrix of weights, in blocks along k of 16 or a multiple of 32"


def weights_of(problem: GemmProblem) -> WeightLoader:
    assert problem.weights is not None
    return problem.weights


def most_rows(problem: GemmProblem) -> int:
    """The most that the recipe will serve."""
    return problem.m if is_fixed(problem.m) else band(typical(problem.m))[1]


def panel_tags(
    writer: GemmWriter, rows: int, device: DeviceInfo, space: str = "global"
) -> dict[str, str | int]:
    """Gives the kernel the functions of decode.cl, as `right_*`, and these facts about them."""
    weights = weights_of(writer.problem)
    format = weights.format
    decoder(writer, "right_", format, rows, device, space, reads_once=True)
    return {
        "first_panel": weights.start(writer),
        "panel_bytes": weights.panel_bytes(writer),
        "bits": format.bits,
        "code_width": code_width(format),
        "blocks": 2 if 0 < format.block < STEP_COLUMNS else 1,
        "has_minimum": bool(format.minimum),
    }


def finish(writer: GemmWriter, width: int) -> str:
    """The epilogue of a family that scales whole blocks. See sum_again.cl."""
    tags = {
        "any": "any" * (width > 1),
        "load_left": writer.load_left(1, "k"),
        "load_right": writer.load_right(width, "n"),
    }
    return fill_template(read_template(__package__, "sum_again.cl"), tags) + writer.epilogue(width)


def pair_functions(problem: GemmProblem) -> str:
    """For tensor cores: those of pairs.cl."""
    format = weights_of(problem).format
    scales = [each.dtype for each in format.fields if each.name == format.scale]
    is_f16 = problem.dtype is DataType.FLOAT16
    tags: dict[str, str | int] = {
        "type": FLOATS[problem.dtype],
        "is_f16": is_f16,
        "code_width": code_width(format),
        "codes_fit": is_f16 or (format.bits < 8 and not format.table),
        "scales_fit": scales == [problem.dtype] and not format.minimum,
    }
    return fill_template(read_template(__package__, "pairs.cl"), tags).rstrip()
