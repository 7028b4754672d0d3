"""Long sums, and the rounding of division and square roots."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import GENERAL_FAMILIES

import acl
from acl import ops
from acl.kernels._registry import objection
from acl.kernels.gemm._kind import GEMM
from acl.writer import KernelWriter

TERMS = 10_000_000


@pytest.fixture(scope="module")
def tenths(ctx):
    return ctx.tensor(np.full(TERMS, 0.1, np.float32))


def test_a_dot_product_of_ten_million_terms(tenths):
    assert_allclose((tenths @ tenths).numpy(), 100_000, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", GENERAL_FAMILIES)
@pytest.mark.parametrize("transposed", [False, True])
def test_each_family_sums_ten_million_terms(ctx, family, transposed):
    dtype, config = (
        "float16" if family in ("mma", "hopper") else "float32",
        GEMM.families[family].config_type(),
    )
    if reason := objection(config, acl.DataType(dtype), ctx.device):
        pytest.skip(reason)
    terms = np.full((2, TERMS + 3), 0.05, dtype)
    a, b = ctx.tensor(terms[:1]), ctx.tensor(terms if transposed else terms.T)
    total = (TERMS + 3) * float(terms[0, 0]) ** 2
    # Less most of the sum, so that a 16-bit result shows the error of the sum and not of its own rounding.
    most = ctx.tensor(np.float32([-total]))
    rest = acl.gemm(a, b.T if transposed else b, bias=most, config=config).numpy()
    assert np.abs(rest.astype(float)).max() < (1e-4 if dtype == "float32" else 2.5e-4) * total


def test_the_parts_of_a_long_product_are_exact_in_batches(quick):
    x, w = (np.random.default_rng(0).integers(-1, 2, shape) for shape in ((2, 3, 70_001), (2, 70_001, 5)))
    a, b = quick.tensor(x, "float32"), quick.tensor(w, "float32")
    for config in ("native []", "reshaped []", "cpu [block_k=16]", "cpu-skinny []"):
        if not objection(acl.configs.parse(config), a.dtype, quick.device):
            operator = acl.Gemm(quick, a.descriptor, b.descriptor, config=config, constant_rhs=True)
            assert_array_equal(operator(a, b).numpy(), x @ w, config)


@pytest.mark.parametrize("window", [(3000, 3000), (1, 9_000_000)])
def test_windows_of_nine_million_pixels(ctx, tenths, window):
    x = tenths[:9_000_000].reshape(1, *window, 1)
    assert_allclose(ops.avg_pool2d(x, window).numpy(), 0.1, rtol=1e-4)
    assert_allclose(ops.depthwise_conv2d(x, x[0]).numpy(), 90_000, rtol=1e-4)
    assert_allclose(ops.conv2d(x, x).numpy(), 90_000, rtol=1e-4)


def test_a_careful_sum_keeps_infinity(ctx):
    x = np.ones((1, 1, 5000, 1), np.float32)
    x[0, 0, 7] = np.inf
    assert ops.avg_pool2d(ctx.tensor(x), (1, 5000)).numpy().item() == np.inf


def test_reductions_of_many_terms(either):
    x = either.tensor(np.full(TERMS, 0.1, np.float32))
    assert_allclose(x.sum().numpy(), 1e6, rtol=1e-4)
    columns = x[: 16 << 18].reshape(-1, 16)
    assert_allclose(ops.rms_norm(columns, axis=0, eps=0)[0].numpy(), 1, rtol=2e-5)


@pytest.fixture(scope="module", params=["its own", "rough"])
def dividing(request, ctx):
    """The device, and then one whose division is said to be only near."""
    with acl.create_context() as context:
        if request.param == "rough":
            compiler = context.compile_context
            compiler._info = dataclasses.replace(compiler._info, rounds_division=False)
        yield context


def test_a_product_divided_by_one_of_its_factors_is_exact(dividing):
    n, d = np.meshgrid(*[np.arange(1, 300, dtype=np.float32)] * 2)
    quotient = dividing.tensor(n * d) / dividing.tensor(d)
    assert_array_equal(ops.floor(quotient).numpy(), n)
    assert_array_equal(ops.ceil(quotient).numpy(), n)


def test_division_and_square_roots_are_numpys_bit_for_bit(dividing):
    rng, edges = np.random.default_rng(0), [0, -0.0, 1, -4, np.inf, -np.inf, np.nan]
    x, y = (
        np.float32(rng.standard_normal(200_000) * 10.0 ** rng.integers(-15, 15, 200_000)) for _ in range(2)
    )
    x[:49], y[:49] = (np.ravel(each) for each in np.meshgrid(edges, edges))
    with np.errstate(all="ignore"):
        quotients, roots = x / y, np.sqrt(x)
    a, b = dividing.tensor(x), dividing.tensor(y)
    assert_array_equal((a / b).numpy(), quotients)
    assert_array_equal(ops.sqrt(a).numpy(), roots)
    assert_array_equal(acl.Activation(dividing, a.descriptor, "sqrt")(a).numpy(), roots)

    writer = KernelWriter()
    first, second = (writer.declare_tensor_argument(name, "float32", ndim=1) for name in "ab")
    i = writer.op_get_global_id()
    top, bottom = writer.op_load(first, i), writer.op_load(second, i)
    writer.op_store(second, top / bottom, i)
    writer.op_store(first, writer.op_unary("sqrt", top), i)
    acl.KernelOperator(dividing, writer.emit_kernel("divide"), x.size)(a, b)
    assert_array_equal([a.numpy(), b.numpy()], [roots, quotients])


@pytest.mark.parametrize("length", [100, 512, 4099])
@pytest.mark.parametrize("axis", [0, 1])
def test_equal_terms_such_as_padding_do_not_pile_up_rounding(ctx, length, axis):
    values = np.random.default_rng(0).uniform(1, 2, 256).astype(np.float32)
    x = np.repeat(np.expand_dims(values, axis), length, axis)
    assert_allclose(ops.sum(ctx.tensor(x), axis).numpy(), values.astype(float) * length, rtol=8e-7)
