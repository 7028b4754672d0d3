"""The launch of gemm_blocks.cl, which every family with its tiles in registers alone is made of."""

from dataclasses import dataclass, replace

from acl.codegen import register_type
from acl.core import DataType, ceil_div, is_multiple
from acl.kernels.gemm._arithmetic import multiply_add
from acl.kernels.gemm._builder import GemmBuilder
from acl.kernels.gemm._problem import is_transposed
from acl.kernels.gemm._writer import GemmWriter
from acl.kernels.gemm.upstream._image import read_run
from acl.kernels.gemm.upstream._reshape import BlockLayout, reshape

_GROUP = 64  # work items: Mali's and AMD's compilers leave so many all their registers


@dataclass(frozen=True)
class Blocks:
    """m0 x n0 to a work item, k0 at a time. A matrix with no layout is read in place."""

    m0: int
    n0: int
    k0: int
    left: BlockLayout | None = None
    right: BlockLayout | None = None
    as_image: bool = False  # read the right matrix through one, if it is a constant and the device can
    lanes: int = 0  # if not 0, so many items along n share the left matrix within their sub-groups
    parts: int = 1  # of k


def multiply_blocks(builder: GemmBuilder, blocks: Blocks) -> None:
    problem, device, m0, n0, k0 = builder.problem, builder.device, blocks.m0, blocks.n0, blocks.k0
    split = builder.split(blocks.parts, k0)
    writer = GemmWriter(problem, split)
    multiply_add(writer, problem, n0, device)
    is_plain = problem.weights is None or problem.weights.is_plain
    in_half = device.allows_half and problem.dtype is DataType.FLOAT16 and is_plain
    tags: dict[str, str | int] = {"epilogue": writer.epilogue(n0)}

    if in_half:  # so loads must not widen
        writer.extras.add("half")
        a, b = (replace(each, dtype=DataType.UINT16) for each in (problem.a, problem.b))
        writer.problem = replace(problem, a=a, b=b)
    tags |= _left(builder, writer, blocks) | _right(builder, writer, blocks, in_half)
    writer.problem = problem

    def held(width: int) -> str:
        return register_type(problem.dtype, width).replace("float", "half" if in_half else "float")

    patch_n = min(blocks.lanes or 16, device.max_work_group_size)
    patch_m = max(1, min(_GROUP, device.max_work_group_size) // patch_n)
    tags |= {"m0": m0, "n0": n0, "k0": k0, "patch_m": patch_m, "patch_n": patch_n}
    tags |= {
        "in_half": in_half,
        "shares_left": bool(blocks.lanes),
        "element": held(1),
        "left_run": held(m0 if tags["left_transposed"] else k0),
        "right_run": held(k0 if tags["right_transposed"] else n0),
        "n0_elements": held(n0),
        "n0_sums": register_type(problem.sum_type, n0),
    }
    if blocks.lanes:
        writer.extras.add("sub-groups")
    patches = problem.batches * ceil_div(problem.m, patch_m * m0) * ceil_div(problem.n, patch_n * n0)
    launch = writer.launch(__package__, "gemm_blocks", patches * split.parts, patch_m * patch_n, tags)
    if blocks.lanes:
        launch = replace(launch, options=f"-cl-std={device.sub_group_language}")
    builder.launches.append(launch)


def _left(builder: GemmBuilder, writer: GemmWriter, blocks: Blocks) -> dict[str, str | int]:
    """Rows past the edge repeat the last, so that most loads need no branch."""
    if (layout := blocks.left) is None:
        writer.line("const int row = min(block_m * M0 + run, m - 1), depth = step * K0;")
        load = writer.load_left(blocks.k0, "k", inside=is_multiple(builder.problem.k, blocks.k0))
        return {"load_left": load, "left_transposed": False}
    packed = replace(reshape(builder, layout)[0], dtype=writer.problem.a.dtype)
    writer.load("left", packed, layout.sampler(writer, writer.batch, "block_m"))
    return {"load_left": writer.fragment(), "left_transposed": not layout.along_k}


def _right(builder: GemmBuilder, writer: GemmWriter, blocks: Blocks, in_half: bool) -> dict[str, str | int]:
    problem, layout, opening = builder.problem, blocks.right, ""
    is_whole = is_multiple(problem.k, blocks.k0)
    along_k = layout.along_k if layout else is_transposed(problem.b) and problem.weights is None
    if layout is not None:
        packed, image = reshape(builder, layout, blocks.as_image)
        at = layout.sampler(writer, writer.batch, "block_n")
        if image is None:
            writer.load("right", replace(packed, dtype=writer.problem.b.dtype), at)
        else:
            read_run(writer, image, packed, at, in_half)
        load = writer.fragment()
    elif problem.weights is not None and problem.weights.is_plain:
        opening = problem.weights.load_codes(writer, builder.device, blocks.as_image)
        weights = "right_weight(codes, run, map)"
        load = (
            f"const half4 right = convert_half4({weights});"
            if in_half
            else f"const float4 right = {weights};"
        )
    elif along_k:
        writer.line("const int depth = step * K0, column = min(block_n * N0 + run, n - 1);")
        load = writer.load_right(blocks.k0, "k", inside=is_whole)
    else:
        writer.line("const int depth = step * K0 + run, column = block_n * N0;")
        load = writer.load_right(blocks.n0, "n", inside=is_whole and is_multiple(problem.n, blocks.n0))
    return {"load_codes": opening, "load_right": load, "right_transposed": along_k}
