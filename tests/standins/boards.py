"""GPUs that are not here, as their drivers describe them, and the work whose default kernels are checked."""

import acl
from acl.benchmark import read_list
from acl.kernels import KINDS
from acl.samples import Sample


def _gpu(extensions, **facts):
    sizes = {"global_memory": 1 << 33, "max_allocation": 1 << 31, "rounds_division": False}
    return acl.DeviceInfo(extensions=frozenset(f"cl_khr_fp16 {extensions}".split()), **sizes | facts)


MALI = _gpu(
    "cl_arm_integer_dot_product_int8 cl_arm_integer_dot_product_accumulate_int8",
    name="Mali-LODX r0p0",
    vendor="ARM",
    compute_units=4,
    max_work_group_size=1024,
    local_memory=32 << 10,
    image_pixels=1 << 16,
    image_rows=1 << 16,
    sub_group_language="CL2.0",
)
ADRENO = _gpu(
    "",
    name="QUALCOMM Adreno(TM)",
    vendor="QUALCOMM",
    compute_units=4,
    max_work_group_size=1024,
    local_memory=32 << 10,
    has_fast_fma=False,
    image_pixels=1 << 27,
    image_rows=1 << 14,
    sub_group_language="CL2.0",
)
TGLLP = _gpu(
    "cl_khr_integer_dot_product",
    name="Intel(R) Iris(R) Xe Graphics",
    vendor="Intel(R) Corporation",
    compute_units=96,
    max_work_group_size=512,
    local_memory=64 << 10,
    max_parameter_size=2048,
    image_pixels=1 << 27,
    image_rows=1 << 14,
    sub_group_language="CL1.2",
)
GFX1035 = _gpu(
    "",
    name="gfx1035",
    vendor="Advanced Micro Devices, Inc.",
    compute_units=6,
    max_work_group_size=256,
    local_memory=64 << 10,
    rounds_division=True,
    vnni_width=1,
    image_pixels=1 << 27,
    image_rows=1 << 14,
    sub_group_language="CL2.0",
)


def products(dtype):
    """They reach every leaf of the four trees. A convolution has constant weights."""
    shapes = "m=1 n=1024 k=1024", "m=4 n=1024 k=1024 trans_b=1", "m=16 n=384 k=384", "m=300 n=24 k=100"
    plain = [Sample("gemm", each, dtype) for each in (*shapes, "m=512 n=512 k=512", "m=67 n=131 k=83")]
    windows = "m=1 n=1000 k=576", "m=25 n=128 k=1152", "m=3136 n=32 k=27", "m=784 n=128 k=1152"
    return plain + [Sample("gemm", each, dtype, "convolution") for each in windows]


def quantised(dtype):
    shapes = (
        f"rows={rows} columns=1024 depth=1024 bits={bits}" for rows in (1, 4, 32, 512) for bits in (4, 8)
    )
    return [Sample("quantized", each, dtype) for each in shapes]


def other_kinds(dtype):
    data_type = acl.DataType({"f32": "float32", "f16": "float16"}[dtype])
    kinds = [name for name in KINDS if name not in ("gemm", "quantized")]
    return [each for kind in kinds for each in read_list(None, [data_type], [kind])]
