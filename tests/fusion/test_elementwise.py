"""Elementwise operators in every type. Many share a function, since compiling is what takes time."""

import itertools

import numpy as np
import pytest
from fusion import oracle
from fusion.support import assert_matches, check
from reference import FLOATS, random, wide

import acl
from acl import ops

SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -2.5, 3, 7.5, -9]
UNARY = [
    *("exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "erf", "sin", "cos", "tanh", "floor", "ceil", "round"),
    *("square", "reciprocal", "negative", "abs", "sign", "isnan", "logical_not"),
    *("relu", "sigmoid", "leaky_relu", "elu", "softplus", "hard_swish", "silu", "gelu"),
]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
LOGIC = ["logical_and", "logical_or", "logical_xor"]
ARITHMETIC = ["add", "subtract", "multiply", "fmod", "remainder", "floor_divide", "maximum", "minimum"]
BITS = ["bitwise_and", "bitwise_or", "bitwise_xor"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def each_of(names):
    return lambda o, *values: {name: getattr(o, name)(*values) for name in names}


def pairs(values, dtype):
    return np.array(list(itertools.product(values, repeat=2)), dtype).T


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_one_float(ctx, dtype):
    x = np.concatenate([SPECIAL, np.linspace(-10, 10, 180)]).astype(acl.DataType(dtype).numpy)
    check(ctx, each_of(UNARY), x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_two_floats(ctx, dtype):
    x, y = pairs(SPECIAL, acl.DataType(dtype).numpy)
    check(ctx, each_of([*ARITHMETIC, "divide", "pow", *COMPARISONS, *LOGIC]), x, y)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_divide_as_in_numpy(ctx, dtype):
    limits = np.iinfo(dtype)
    x, y = pairs([limits.min, limits.max, 0, 1, 2, 7, *([-1, -7] if limits.min else [3, 100])], dtype)
    binary, unary = each_of(ARITHMETIC + BITS + COMPARISONS), each_of(["abs", "negative", "sign", "invert"])
    check(ctx, lambda o, x, y: binary(o, x, y) | unary(o, x) | {"cube": x**3, "relu": o.relu(y)}, x, y)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_single_integer_wraps_too(ctx, dtype):
    check(ctx, lambda o, x: x.max() + 1 > x.max(), np.array([0, np.iinfo(dtype).max], dtype))


def test_bool(ctx):
    binary = each_of(["add", "multiply", "maximum", "minimum", *BITS, *LOGIC, *COMPARISONS])
    check(
        ctx,
        lambda o, x, y: binary(o, x, y) | {"not": ~x, "count": x + 1, "where": o.where(x, y, True)},
        *pairs([False, True], bool),
    )


def test_python_operators_and_numbers(either):
    def function(o, x, y):
        numbers = [1 + x, 2 - x, 3 * x, 4 / x, x / 4, 2**x, x**2, x**0, x**-1, abs(x) ** 0.5, x % 2, -x // 2]
        return [*numbers, (x < y) & (x >= 0) | (y == 1), o.where(x > y, x, 0), o.clamp(x, -0.5, y * y)]

    check(either, function, random((3, 1, 21)), random((4, 1), seed=1))


def test_every_activation_of_the_c_abi(ctx):
    x = np.concatenate([SPECIAL, np.linspace(-5, 5, 52)]).astype(np.float32)
    v, a, b = wide(x), 1.5, -0.25
    with np.errstate(all="ignore"):
        expected = {
            "none": v,
            "identity": v,
            "logistic": oracle.sigmoid(v),
            "tanh": a * np.tanh(b * v),
            "relu": oracle.relu(v),
            "bounded_relu": v.clip(0, a),
            "lu_bounded_relu": v.clip(b, a),
            "leaky_relu": oracle.leaky_relu(v, a),
            "soft_relu": oracle.softplus(v),
            "elu": oracle.elu(v, a),
            "abs": abs(v),
            "square": v * v,
            "sqrt": np.sqrt(v),
            "linear": a * v + b,
            "hard_swish": oracle.hard_swish(v),
        }
    results = acl.fuse(lambda x: {k: ops.activation(x, k, a, b) for k in acl.ActivationKind})(ctx.tensor(x))
    for kind, result in results.items():
        assert_matches(result.numpy(), expected[kind.name.lower()], name=kind)


def test_gelu_has_the_accuracy_of_float32(ctx):
    x = np.concatenate([np.linspace(-12, 12, 4090), [-1e30, -1e4, -100, 100, 1e4, 1e30]]).astype(np.float32)
    check(ctx, lambda o, x: (o.gelu(x), o.gelu(x, "tanh")), x, bound=5e-7)


def test_casts_round_and_saturate_like_astype(either):
    x = either.tensor(np.array([*SPECIAL, 1e30, -1e30, 300.7, 1.00048828125], np.float32))
    results = acl.fuse(lambda x: {each: x.astype(each) for each in acl.DataType})(x)
    assert results["int8"].numpy()[[0, 1, 2, 8, 14]].tolist() == [0, 127, -128, -2, 127]
    assert results["uint64"].numpy()[[0, 1, 2, 8, 14]].tolist() == [0, 2**64 - 1, 0, 0, 300]
    for dtype in ("float16", "bfloat16", "bool"):
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(wide(results[dtype]), wide(x.numpy().astype(results[dtype].dtype)))


def test_only_a_cast_rounds_inside_a_kernel(ctx):
    x = ctx.tensor(np.float16([60000, 1]))
    kept, rounded = acl.fuse(lambda x: (x * 4 / 8, (x.astype("f32") * 4).astype("f16") / 8))(x)
    assert (kept.numpy().tolist(), rounded.numpy().tolist()) == ([30000, 0.5], [np.inf, 0.5])


def test_mixed_types(either):
    def function(o, half, whole, small, flags):
        return (
            half * whole,
            whole + small,
            small / 2,
            flags * half,
            o.where(flags, small, whole),
            whole < half,
        )

    whole, small = np.arange(-10, 11, dtype=np.int32), np.arange(21, dtype=np.uint8) * 12
    compiled = check(either, function, random(21, "float16"), whole, small, whole % 3 == 0)
    types = [each.dtype for each in compiled.output_descriptors]
    assert types == ["float32", "int32", "float32", "float16", "int32", "bool"]


def test_comparing_with_a_number_that_the_type_cannot_hold(ctx):
    x = np.array([0, 7, 255], np.uint8)
    check(ctx, lambda o, x: (x > -1, x < 256, x == 300, x != -1, x >= 2**70, o.clamp(x, -5, 1000)), x)


def test_a_number_is_compared_in_the_type_of_the_tensor(ctx):
    x = np.float16([0.1, 0.2, 0.3])
    results = acl.fuse(lambda x: (x == 0.1, x > 0.3, x >= 0.1))(ctx.tensor(x))
    assert [each.numpy().tolist() for each in results] == [list(x == 0.1), list(x > 0.3), list(x >= 0.1)]


def test_no_dimensions(either):
    check(either, lambda o, x, y: (x * 2, x + y, x.sum(), y.max() - x, x[None]), random(()), random(5))


def test_no_elements(ctx):
    def function(o, x, w):
        return x + 1, x.sum(0), x.sum(1), x.T @ x, x @ w, o.concat([x, w]), o.pad(x, 1, 2), o.softmax(x)

    check(ctx, function, random((0, 3)), random((3, 3)))


@pytest.mark.parametrize("bound", [0.5, np.inf, np.nan])
def test_a_number_as_a_bound_keeps_nan_on_either_side(ctx, bound):
    x = np.resize(np.float32([np.nan, -np.inf, -1, 0.5, 2, np.inf]), 19)
    check(ctx, lambda ops, x: (ops.maximum(x, bound), ops.minimum(x, bound), ops.maximum(bound, x)), x)
