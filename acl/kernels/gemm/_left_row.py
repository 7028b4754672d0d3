"""For kernels that hold whole rows of the left matrix in local memory, and so can make them themselves."""

from acl.codegen import Sampler, Vector
from acl.core import DataType, DeviceInfo
from acl.kernels.gemm._writer import GemmWriter
from acl.kernels.reduce import Geometry, passes_of, row_macros

_AS_STORED = {
    DataType.FLOAT32: "#define as_stored as_uint4",
    DataType.BFLOAT16: "#define as_stored(rounded) as_uint4(convert_ushort8(as_uint8(rounded) >> 16))",
    DataType.FLOAT16: """\
INLINE uint4 as_stored(const float8 value)
{
    ushort8 bits;
    vstore_half8_rte(value, 0, (private half *)&bits);
    return as_uint4(bits);
}""",
}


def left_row_tags(
    writer: GemmWriter, geometry: Geometry, device: DeviceInfo, array: str, may_store: str
) -> dict[str, str | int]:
    """`passes` fills `array`, of uint4, with the template's `row`. It has the variables of rows.cl.

    A prologue's own results are stored where `may_store` holds.
    """
    problem, width = writer.problem, geometry.width
    narrow = writer.helper("as_stored", _AS_STORED[problem.dtype])

    def keep(vector: Vector) -> None:
        rounded = writer.convert("rounded", vector, problem.dtype)
        writer.line(f"{array}[position / {width}] = {narrow}({rounded.name});")

    if problem.prologue:
        passes = passes_of(problem.prologue, geometry, device, writer, keep, may_store)
    else:
        step = width * geometry.items
        with writer.block(f"for (int position = {width} * item; position < k; position += {step})"):
            keep(writer.load("left", problem.a, Sampler(("row", "position"), width)))
        passes = writer.fragment()
    return {"passes": passes, "row_macros": row_macros(geometry, "int")}
