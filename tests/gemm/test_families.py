"""Every family, on whichever of them the device runs. Sizes vary freely, since they cost no compiling."""

import dataclasses
from itertools import product

import numpy as np
import pytest
from reference import FLOATS, GENERAL_FAMILIES, Guarded, assert_close, random, small_integers, wide

import acl
from acl.core._device import POCL
from acl.kernels._registry import objection, search_space
from acl.kernels.gemm._kind import GEMM

TRANSPOSES = list(product((False, True), repeat=2))
# Odd sizes share one unaligned kernel.
EDGES = [(3, 5, 7), (17, 33, 65), (131, 67, 259), (7, 301, 31), (263, 3, 9), (5, 9, 1031)]


@pytest.fixture(params=GENERAL_FAMILIES)
def family(request):
    return request.param


def runnable(ctx, config, dtype):
    if reason := objection(config, acl.DataType(dtype), ctx.device):
        pytest.skip(reason)
    return config


def default(ctx, family, dtype):
    return runnable(ctx, GEMM.families[family].config_type(), dtype)


def usual_type(family):
    return "float16" if family in ("mma", "hopper") else "float32"


def check_exact(ctx, config, dtype, shape, transposes=(False, False), batch=(), **placing):
    m, n, k = shape
    x, w = small_integers((*batch, m, k), dtype, 1), small_integers((*batch, k, n), dtype, 2)
    a, b = (Guarded(ctx, v, transposed=t, **placing) for v, t in zip((x, w), transposes, strict=True))
    out = Guarded(ctx, np.full((*batch, m, n), np.nan, x.dtype), **placing)
    acl.gemm(a.tensor, b.tensor, out=out.tensor, config=config)
    np.testing.assert_array_equal(wide(out.read()), wide(x) @ wide(w), err_msg=f"{config} at {shape}")


@pytest.mark.parametrize("transposes", TRANSPOSES)
def test_edges_are_exact_at_odd_offsets_with_padded_rows(ctx, family, transposes):
    dtype = usual_type(family)
    config = default(ctx, family, dtype)
    for shape in EDGES:
        check_exact(ctx, config, dtype, shape, transposes, offset=3, padding=2)


@pytest.mark.parametrize("width", [4, 8, 16])
@pytest.mark.parametrize("family", ["cpu", "cpu-skinny"])
def test_the_vector_widths_of_other_cpus_are_exact(ctx, family, width):
    if not ctx.device.is_cpu or width == ctx.device.vector_width:
        pytest.skip("it needs a CPU with another width")
    with acl.create_context() as other:
        other._engine.info = dataclasses.replace(other.device, vector_width=width)
        for shape in EDGES:
            check_exact(other, GEMM.families[family].config_type(), "float32", shape, (False, True), offset=3)


@pytest.mark.parametrize("transposes", [(False, False), (True, True)])
def test_aligned_operands_are_exact(ctx, family, transposes):
    dtype = "float32" if family == "hopper-f32" else "float16"
    config = default(ctx, family, dtype)
    for shape in [(8, 8, 8), (136, 264, 72), (24, 520, 200), (264, 40, 1096)]:
        check_exact(ctx, config, dtype, shape, transposes, padding=8)


def test_sizes_of_one_and_zero(ctx, family):
    dtype = usual_type(family)
    config = default(ctx, family, dtype)
    for shape in [(1, 1, 1), (1, 5, 7), (3, 1, 7), (3, 5, 1), (0, 5, 7), (3, 0, 7), (3, 5, 0)]:
        check_exact(ctx, config, dtype, shape, offset=3, padding=2)


@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_formula_with_broadcast_batches_and_constant_weights(ctx, family, dtype):
    config = default(ctx, family, dtype)
    shapes = [(2, 1, 70, 300), (3, 300, 136), (2, 3, 70, 136), (136,)]
    x, w, z, bias = (random(shape, dtype, seed) for seed, shape in enumerate(shapes))
    a, b, c, d = map(ctx.tensor, (x, w, z, bias))
    op = acl.Gemm(
        ctx,
        *(each.descriptor for each in (a, b, c)),
        alpha=0.5,
        beta=-2,
        bias=d.descriptor,
        activation=("leaky_relu", 0.25),
        constant_rhs=dtype != "float16",
        config=config,
    )
    linear = 0.5 * wide(x) @ wide(w) - 2 * wide(z) + wide(bias)
    assert_close(op(a, b, c, bias=d, out=c).numpy(), np.where(linear < 0, linear / 4, linear))


def test_nan_and_infinity_reach_only_their_own_elements(ctx, family):
    dtype = usual_type(family)
    x, w = small_integers((17, 65), dtype, 1), small_integers((65, 33), dtype, 2)
    x[2, 64], x[5, 0], w[64, 32], w[7, 3] = np.nan, np.inf, -np.inf, np.nan
    a, b, c = (Guarded(ctx, v, offset=3, padding=2) for v in (x, w, np.full((17, 33), np.nan, x.dtype)))
    acl.gemm(a.tensor, b.tensor, c.tensor, beta=0, out=c.tensor, config=default(ctx, family, dtype))
    with np.errstate(invalid="ignore"):
        expected = (wide(x)[:, :, None] * wide(w)).sum(axis=1)
    np.testing.assert_array_equal(c.read(), expected)


def test_half_precision_is_summed_in_float(ctx, family):
    config = default(ctx, family, "float16")
    x = np.ones((8, 4096), np.float16)
    x[1] = np.repeat([1024, -1024], 2048)
    a, b = ctx.tensor(x), ctx.tensor(np.ones((4096, 8), np.float16))
    assert acl.gemm(a, b, config=config).numpy()[:2, 0].tolist() == [4096, 0]


def test_long_sums_stay_accurate(ctx, family):
    dtype = usual_type(family)
    x, w = random((9, 20001), dtype, 1), random((20001, 11), dtype, 2)
    result = acl.gemm(ctx.tensor(x), ctx.tensor(w), config=default(ctx, family, dtype))
    assert_close(result.numpy(), wide(x) @ wide(w))


@pytest.mark.slow
def test_configs_from_the_search_space(ctx, family):
    """A seeded sample: small on a CPU, where compiling is slow."""
    dtype = usual_type(family)
    default(ctx, family, dtype)
    space = list(search_space(family, acl.DataType(dtype), ctx.device))
    rng = np.random.default_rng(0)
    for index in rng.permutation(len(space))[: 3 if ctx.device.is_cpu else 8]:
        transposes = TRANSPOSES[rng.integers(4)]
        for shape in [(264, 328, 1096), (24, 8, 40)]:
            check_exact(ctx, space[index], dtype, shape, transposes, batch=(2,))


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "native [m0=7, n0=3, k0=3]",
        "reshaped [m0=3, n0=16, k0=1, v0=3, h0=0, interleave_lhs=1]",
        "reshaped [m0=5, n0=1, k0=3, v0=2, h0=5, interleave_rhs=1, transpose_rhs=1, export_cl_image=1]",
        "reshaped-only-rhs [m0=1, n0=3, k0=16, h0=3, interleave_rhs=1]",
        "cpu [m0=1, vectors=3, block_m=5, block_n=1, block_k=1]",
        "cpu-skinny [m0=0, streams=3, block_n=48, prefetch=0]",
        "tiled [block_m=24, block_n=20, block_k=12, m0=12, n0=4, split_k=3]",
        "skinny [m0=4, n0=2, k0=2, lanes=2, slices=21]",
        "skinny [m0=2, n0=1, k0=1, lanes=3, slices=5, split_k=7]",
        "skinny [m0=0, n0=8, k0=2, lanes=2, slices=4]",
    ],
)
def test_unusual_configs(ctx, text):
    for shape in EDGES:
        check_exact(ctx, acl.configs.parse(text), "float32", shape, offset=3, padding=2)


def test_few_rows_by_constant_panels_with_a_narrow_last_one(ctx):
    for m, n, k in [*EDGES, (601, 301, 7)]:
        x, w = small_integers((m, k), "float32", 1), small_integers((k, n), "float32", 2)
        a, b = ctx.tensor(x), ctx.tensor(w)
        op = acl.Gemm(ctx, a.descriptor, b.descriptor, constant_rhs=True, config="cpu [m0=4, vectors=3]")
        np.testing.assert_array_equal(op(a, b).numpy(), wide(x) @ wide(w))


@pytest.fixture(params=[(2, None), (7, None), (2, "Another Driver")], ids=["2", "7", "2-not-pocl"])
def cores(ctx, request):
    """A context that passes for one with so many cores. Only PoCL adds up parts of k in the same launch."""
    count, platform = request.param
    with acl.create_context(device=ctx.cl_dev) as other:
        info = other.device
        platform = platform or info.platform
        other._engine.info = dataclasses.replace(info, compute_units=count, platform=platform)
        yield other


def test_few_rows_by_a_deep_matrix_are_summed_in_parts(cores):
    config = default(cores, "cpu-skinny", "float32")
    for m, n, k in [(1, 1003, 1031), (1, 251, 4099), (3, 251, 4099), (1, 4099, 523)]:
        check_exact(cores, config, "float32", (m, n, k), offset=3, padding=2)
    check_exact(cores, config, "float32", (1, 251, 4099), batch=(3,))
    x, w, z = random((1, 1031), seed=1), random((1031, 1003), seed=2), random((1, 1003), seed=3)
    a, b, c = map(cores.tensor, (x, w, z))
    op = acl.Gemm(cores, a.descriptor, b.descriptor, c.descriptor, alpha=0.5, beta=-2, config=config)
    assert op.scratch_bytes > 0
    assert len(op.kernels) == (1 if cores.device.is_cpu and POCL in cores._engine.info.platform else 2)
    assert_close(op(a, b, c, out=c).numpy(), 0.5 * wide(x) @ wide(w) - 2 * wide(z))


def test_parts_are_counted_afresh_in_each_run_and_on_each_queue(cores):
    config = runnable(cores, acl.configs.CpuSkinnyConfig(m0=2), "float32")
    xs, w = small_integers((100, 2, 1031), "float32", 1), small_integers((1031, 1003), "float32", 2)
    lefts, b, queues = list(map(cores.tensor, xs)), cores.tensor(w), [cores.create_queue() for _ in range(2)]
    op = acl.Gemm(cores, lefts[0].descriptor, b.descriptor, config=config)
    assert op.scratch_bytes > 0
    outs = [op(a, b, queue=queues[turn % 2]) for turn, a in enumerate(lefts)]
    np.testing.assert_array_equal([out.numpy() for out in outs], wide(xs) @ wide(w))


@pytest.mark.parametrize("k", [16, 128, 4096])
@pytest.mark.parametrize("kind", ["normal", "positive", "wide", "tiny", "huge"])
def test_f32_on_tensor_cores_is_about_as_accurate_as_plain_f32(ctx, kind, k):
    config = default(ctx, "hopper-f32", "float32")
    x, w = random((256, k), seed=1), random((k, 256), seed=2)
    if kind == "positive":
        x, w = abs(x), abs(w)
    elif kind == "wide":
        x, w = x * np.exp(8 * random(x.shape, seed=3)), w * np.exp(8 * random(w.shape, seed=4))
    elif kind != "normal":
        scale = np.float32(1e-36 if kind == "tiny" else 1e37)
        x, w = x * scale, w / scale
    a, b, exact = ctx.tensor(x), ctx.tensor(w), wide(x) @ wide(w)
    # Each element's error counts against its own terms, or with wide ranges one rounding would decide.
    sizes = abs(wide(x)) @ abs(wide(w))
    split, plain = (
        np.linalg.norm((acl.gemm(a, b, config=each).numpy() - exact) / sizes)
        for each in (config, "tiled [split_k=1]")
    )
    assert split < 2 * plain


@pytest.mark.parametrize("transposes", TRANSPOSES)
def test_mma_reads_unaligned_matrices_in_place(ctx, transposes):
    config = runnable(ctx, acl.configs.MmaConfig(32, 64, 64, 16, 16, 3, in_place=True), "float16")
    for shape in EDGES:
        check_exact(ctx, config, "float16", shape, transposes, offset=3, padding=2)


def test_mma_as_written_for_turing(ctx):
    config = default(ctx, "mma", "float16")
    with acl.create_context(device=ctx.cl_dev) as turing:
        turing._engine.info = dataclasses.replace(turing.device, sm_version=75)
        for shape, transposes in zip(EDGES, TRANSPOSES, strict=False):
            check_exact(turing, config, "float16", shape, transposes, offset=3, padding=2)


def test_no_inner_size_gives_beta_c(ctx):
    z = random((3, 5))
    result = acl.gemm(ctx.tensor(random((3, 0))), ctx.tensor(random((0, 5))), ctx.tensor(z), beta=2)
    np.testing.assert_array_equal(result.numpy(), 2 * z)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7,), (7,)),
        ((7,), (2, 7, 5)),
        ((2, 3, 7), (7,)),
        ((2, 3, 1, 7), (7, 5)),
        ((2, 1, 2, 1, 3, 7), (3, 1, 2, 7, 5)),
    ],
)
def test_vectors_and_batches_follow_numpy(ctx, left, right):
    x, w = random(left, seed=1), random(right, seed=2)
    assert_close(acl.gemm(ctx.tensor(x), ctx.tensor(w), config="native []").numpy(), wide(x) @ wide(w))


def test_reversed_and_stepped_views(ctx, family):
    dtype = usual_type(family)
    x, w = small_integers((40, 66), dtype, 1), small_integers((33, 50), dtype, 2)
    out = ctx.tensor(np.zeros((50, 40), x.dtype)).T
    acl.gemm(ctx.tensor(x)[::-1, ::2], ctx.tensor(w)[:, ::-1], out=out, config=default(ctx, family, dtype))
    np.testing.assert_array_equal(out.numpy(), wide(x)[::-1, ::2] @ wide(w)[:, ::-1])
