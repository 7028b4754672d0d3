"""Bools of any byte, NumPy scalars, and integers beside floats."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import acl
from acl import ops
from acl.writer import KernelWriter

MASK = np.uint8([255, 0, 1, 2, 128] * 7).view(bool)
TRUTH = MASK.view(np.uint8) != 0
COMPARISONS = operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt


def test_any_byte_but_zero_is_true(either):
    def function(x, mask, truth):
        logic = ~mask, mask == truth, mask ^ truth, mask & (x > 0), mask.min(), ops.logical_not(mask)
        return x * mask, mask.astype("int32"), mask.sum(), mask.mean(), mask < truth, *logic

    x = np.full(MASK.shape, 2, np.float32)
    results = acl.fuse(function)(*map(either.tensor, (x, MASK, TRUTH)))
    expected = x * TRUTH, TRUTH, 28, 0.8, False, ~TRUTH, True, False, TRUTH, False, ~TRUTH
    for result, wanted in zip(results, expected, strict=True):
        assert_allclose(result.numpy().astype(float), np.float64(wanted), rtol=1e-7)


def test_a_bool_byte_of_255_is_true_outside_fused_functions(ctx):
    assert_array_equal((ctx.tensor(np.float32([2] * MASK.size)) * ctx.tensor(MASK)).numpy(), 2 * TRUTH)
    assert (~ctx.tensor(MASK)).numpy().tolist() == (~TRUTH).tolist()
    assert_array_equal(ctx.import_array(MASK.copy()).astype("float32").numpy(), TRUTH)
    assert_array_equal(ctx.tensor(MASK, "int32").numpy(), TRUTH)

    writer = KernelWriter()
    flags, i = writer.declare_tensor_argument("flags", "bool", ndim=1), writer.op_get_global_id()
    writer.op_store(flags, writer.op_unary("logical_not", writer.op_load(flags, i)), i)
    acl.KernelOperator(ctx, writer.emit_kernel("flip"), MASK.size)(tensor := ctx.tensor(MASK))
    assert tensor.numpy().tolist() == (~TRUTH).tolist()


@pytest.mark.parametrize(
    ("x", "function"),
    [
        (np.uint8([10]), lambda x: x - np.int64(128)),
        (np.uint8([200]), lambda x: np.int16(2) * x),
        (np.uint8([200]), lambda x: x ** np.int32(2)),
        (np.float16([300]), lambda x: x * np.float32(300)),
        (np.float16([300]), lambda x: x * np.int16(300)),
        (np.int8([3]), lambda x: x * np.float16(0.5)),
        (np.bool_([True]), lambda x: x + np.int8(3)),
    ],
)
def test_a_numpy_scalar_keeps_its_type(ctx, x, function):
    assert_array_equal(function(ctx.tensor(x)).numpy(), function(x), strict=True)


def test_scalars_that_differ_only_in_type_do_not_share_a_trace(ctx):
    scaled, x = acl.fuse(lambda x, scale: x * scale), ctx.tensor(np.float16([300]))
    types = [scaled(x, scale).dtype for scale in (300.0, np.float32(300), np.float16(300), np.float64(300))]
    assert types == ["float16", "float32", "float16", "float32"]


@pytest.mark.parametrize(
    "x",
    [
        np.int64([1_700_000_001, 1_700_000_000, -3, 2**63 - 1, -(2**63)]),
        np.float32([2**24, 2**24 + 2, 0.1, np.nan, np.inf]),
    ],
    ids=["int64", "float32"],
)
def test_a_tensor_is_compared_with_a_number_exactly(ctx, x):
    numbers = [2**24 + 1, np.int64(2**24 + 1), np.float64(0.1), np.float64(2**63), np.float64("nan"), 10**400]
    numbers += [1.7e9, -2.5, -np.inf] if x.dtype.kind == "i" else []
    tensor = ctx.tensor(x)
    for number in numbers:
        exact = number.item() if isinstance(number, np.generic) else number
        for compare in COMPARISONS:
            assert compare(tensor, number).numpy().tolist() == [compare(each, exact) for each in x.tolist()]
            assert compare(number, tensor).numpy().tolist() == [compare(exact, each) for each in x.tolist()]


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64"])
def test_integer_and_float_tensors_are_compared_exactly(ctx, dtype):
    limits = np.iinfo(dtype)
    whole = np.array([0, 2**24, 2**24 + 1, 2**30 - 1, limits.max, limits.min, limits.min + 1], dtype)
    reals = np.float32([0, 0.5, 2**24, 2**30, limits.max, limits.min, np.nan, np.inf, -np.inf])
    compared = acl.fuse(lambda x, y: [compare(x[:, None], y) for compare in COMPARISONS])
    for compare, result in zip(COMPARISONS, compared(ctx.tensor(whole), ctx.tensor(reals)), strict=True):
        assert result.numpy().tolist() == [[compare(x, y) for y in reals.tolist()] for x in whole.tolist()]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - 1.7e9,
        lambda x: x % 60.0,
        lambda x: ops.where(x > 0, x, 0.5),
        lambda x: ops.concat([x, x.astype("float16")]),
        lambda x: ops.sin(x),
    ],
)
def test_an_integer_that_float32_cannot_hold_is_an_error(ctx, function):
    fused = acl.fuse(function)
    assert np.isfinite(fused(ctx.tensor(np.int64([2**24, 2**40, -7]))).numpy()[[0, 1, 2]]).all()
    for unheld in (1_700_000_001, 2**63 - 1):
        with pytest.raises(acl.InvalidArgumentError, match="float32 cannot hold one of its integers"):
            fused(ctx.tensor(np.int64([1, unheld, 3]))).numpy()


def test_a_numpy_integer_that_float32_cannot_hold_is_an_error(ctx):
    with pytest.raises(acl.InvalidArgumentError, match="cannot hold 1700000001"):
        ctx.tensor(np.float32([1.7e9])) - np.int64(1_700_000_001)


def test_scaling_wide_integers_is_as_exact_as_float32(ctx):
    x = np.int32([2**31 - 1, -123_456_789])
    for result, expected in zip(
        acl.fuse(lambda x: (x / 2147483648.0, x * 1e-3, ops.log(abs(x))))(ctx.tensor(x)),
        (x / 2147483648.0, x * 1e-3, np.log(abs(x))),
        strict=True,
    ):
        assert_allclose(result.numpy(), expected, rtol=3e-7)


def test_a_whole_quotient_of_wide_integers_is_exact(ctx):
    n, d = np.meshgrid(np.arange(-50, 50), np.arange(2**31 + 1, 2**31 + 20_000, 199))
    assert_array_equal((ctx.tensor(n * d) / ctx.tensor(d)).numpy(), n)


def test_the_mean_of_wide_integers_keeps_their_low_digits(ctx):
    x = np.int64([[2**40 + 1, -(2**40), 0], [2**63 - 1] * 3, [-5, 1, 2]])
    assert_allclose(ctx.tensor(x).mean(1).numpy(), [1 / 3, 2.0**63, -2 / 3], rtol=1e-7)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64"])
def test_powers_of_integers_are_numpys(either, dtype):
    base, power = (np.array(each).astype(dtype) for each in np.meshgrid([-3, 0, 1, 2, 101], [0, 1, 2, 9, 63]))
    results = acl.fuse(lambda x, y: (x**y, x**11, x[0, 0] ** y[3, 0]))(
        either.tensor(base), either.tensor(power)
    )
    with np.errstate(over="ignore"):
        for result, expected in zip(results, (base**power, base**11, base[0, 0] ** power[3, 0]), strict=True):
            assert_array_equal(result.numpy(), expected, strict=True)


def test_a_negative_power_of_an_integer_is_an_error(ctx):
    with pytest.raises(acl.InvalidArgumentError, match="no negative power"):
        (2 ** ctx.tensor(np.int32([1, -1]))).numpy()


def test_a_python_integer_that_is_stored_must_fit(ctx):
    tensor = ctx.tensor([255], "uint8")
    with pytest.raises(acl.InvalidArgumentError, match="300 does not fit in uint8"):
        tensor[...] = 300
    with pytest.raises(acl.InvalidArgumentError, match="-1 does not fit in uint8"):
        ctx.tensor([1, -1], "uint8")
