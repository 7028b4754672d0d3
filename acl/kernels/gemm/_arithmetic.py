"""How a kernel multiplies its elements, which are floats or words of 8-bit codes."""

from acl.codegen import TemplateWriter, Vector, fill_template, read_template, register_type
from acl.core import DOT_EXTENSIONS, FLOATS, DataType, DeviceInfo
from acl.kernels.gemm._problem import GemmProblem

_FIRST_SM_WITH_DP4A = 61
_SIGNS = {DataType.INT8: "s", DataType.UINT8: "u"}


def multiply_add(writer: TemplateWriter, problem: GemmProblem, width: int, device: DeviceInfo) -> None:
    """Define MULTIPLY_ADD(sums, left, right), for one element on the left and `width` on the right."""
    body = "sums += left * right"
    if problem.codes is not None:
        left, right = problem.codes
        offered = {f"has_{short}": name in device.extensions for short, name in DOT_EXTENSIONS.items()}
        offered["has_amd_dot"] = device.vnni_width == 1
        if any(offered.values()):
            writer.extras.add("dot")
        tags: dict[str, str | int] = {
            "left": register_type(left),
            "right": register_type(right),
            "right_sum": register_type(right).replace("char", "int"),
            "left_sign": _SIGNS[left],
            "right_sign": _SIGNS[right],
            "bias": 0 if left is right else 128 if left is DataType.UINT8 else -128,
            **offered,
            "has_dp4a": device.sm_version >= _FIRST_SM_WITH_DP4A,
        }
        writer.helper("dot_words", fill_template(read_template(__package__, "dot.cl"), tags).rstrip())
        sums, rights = (Vector(name, DataType.INT32, width) for name in ("sums", "right"))
        lanes = (f"dot_words({x}, left, {y})" for x, y in zip(sums.elements, rights.elements, strict=True))
        body = f"sums = ({sums.type})( \\\n    " + ", \\\n    ".join(lanes) + ")"
    writer.helper("MULTIPLY_ADD", f"#define MULTIPLY_ADD(sums, left, right) {body}")


def ptx_types(dtype: DataType, codes: tuple[DataType, DataType] | None) -> str:
    """Those of both matrices, as instructions for tensor cores name them."""
    return ".".join(f"{_SIGNS[each]}8" for each in codes) if codes else f"{FLOATS[dtype]}.{FLOATS[dtype]}"
