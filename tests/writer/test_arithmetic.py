"""Operations on tiles, against NumPy. Scalars and vectors have different formulas, so both are run."""

import math
import operator

import numpy as np
import pytest
from reference import assert_close, random, wide
from writer.support import evaluate, run

from acl import DataType
from acl.writer import BinaryOp, KernelWriter, TernaryOp, UnaryOp

COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
WIDTHS = pytest.mark.parametrize("width", [1, 4])


def python(function):
    return lambda w, x, y: function(x, y), function


def unary(op, reference):
    return lambda w, x, y: w.op_unary(op, x), lambda x, y: reference(x)


def binary(op, reference):
    return lambda w, x, y: w.op_binary(op, x, y), reference


COMMON = [
    *map(python, [operator.add, operator.sub, operator.mul, *COMPARISONS]),
    python(lambda x, y: 3 - abs(x) * 2 + -y),
    binary(BinaryOp.MIN, np.minimum),
    binary(BinaryOp.MAX, np.maximum),
    binary(BinaryOp.MOD, np.fmod),
    (lambda w, x, y: w.op_ternary(TernaryOp.SELECT, x > y, x, 7), lambda x, y: np.where(x > y, x, 7)),
    (lambda w, x, y: w.op_ternary(TernaryOp.CLAMP, x, 1, 2), lambda x, y: np.clip(x, 1, 2)),
    (lambda w, x, y: w.op_ternary(TernaryOp.FMA, x, y, x), lambda x, y: x * y + x),
]


@WIDTHS
def test_floats(ctx, width):
    cases = [
        *COMMON,
        python(operator.truediv),
        binary(BinaryOp.POW, np.power),
        unary(UnaryOp.ERF, np.vectorize(math.erf)),
        unary(UnaryOp.ROUND, lambda x: np.floor(x + 0.5)),
        *(unary(name, getattr(np, name)) for name in ("exp", "log", "sqrt", "tanh", "sin", "cos")),
        *(unary(name, getattr(np, name)) for name in ("floor", "ceil", "fabs")),
    ]
    x, y = np.abs(2 * random(23)), random(23, seed=1)
    x[0] = y[0] = 2.5
    results = evaluate(ctx, [each for each, _ in cases], x, y, width=width)
    for result, (_, reference) in zip(results, cases, strict=True):
        expected = reference(wide(x), wide(y))
        if result.dtype == bool:
            np.testing.assert_array_equal(result, expected)
        else:
            assert_close(result, expected)


@pytest.mark.parametrize(("dtype", "width"), [("int32", 1), ("int8", 4), ("uint16", 1), ("int64", 3)])
def test_integers(ctx, dtype, width):
    cases = [
        *COMMON,
        *map(python, [operator.floordiv, operator.mod, operator.and_, operator.or_, operator.xor]),
        python(lambda x, y: ~x),
        python(lambda x, y: ~((x < y) & (x > 0)) | (y == 2)),
        binary(BinaryOp.DIV, lambda x, y: np.trunc(x / y)),
    ]
    x, y = (each.ravel().astype(dtype) for each in np.meshgrid([-100, -7, -6, 0, 2, 6, 7], [-3, -1, 2, 3]))
    results = evaluate(ctx, [each for each, _ in cases], x, y, width=width)
    for result, (_, reference) in zip(results, cases, strict=True):
        np.testing.assert_array_equal(result, reference(x, y))


@WIDTHS
def test_casts(ctx, width):
    x = np.array([0, -0.0, 1.001, -1.5, 300.7, -300.7, 1e10, np.nan, np.inf], np.float32)
    n = np.array([0, 1, -1, 127, 128, 256, -129, 2049, 1 << 30], np.int32)
    results = evaluate(
        ctx,
        [
            lambda w, x, n: w.op_cast(x, "int8"),
            lambda w, x, n: w.op_cast(x, "bool"),
            lambda w, x, n: w.op_cast(w.op_cast(x, "float16"), "float32"),
            lambda w, x, n: w.op_cast(w.op_cast(n, "bfloat16"), "float32"),
            lambda w, x, n: w.op_cast(n, "int8"),
            lambda w, x, n: w.op_cast(n, "uint8", saturate=True),
            lambda w, x, n: w.op_cast(n > 0, "float32"),
        ],
        x,
        n,
        width=width,
    )
    with np.errstate(over="ignore"):
        expected = [
            [0, 0, 1, -1, 127, -128, 127, 0, 127],
            x != 0,
            wide(x.astype(np.float16)),
            wide(n.astype(DataType.BFLOAT16.numpy)),
            n.astype(np.int8),
            n.clip(0, 255),
            n > 0,
        ]
    for result, each in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, each)


def test_constants_are_exact(ctx):
    arrays = [
        np.array([0.1, -0.0, 1e-30, 3e38, np.inf, -np.inf, np.nan, 16777216], np.float32),
        *(np.array([np.iinfo(t).min, np.iinfo(t).max, 1], t) for t in ("int8", "int32", "int64", "uint64")),
        np.array([True, False]),
    ]
    w = KernelWriter()
    for i, each in enumerate(arrays):
        tensor = w.declare_tensor_argument(f"out{i}", each.dtype, 1)
        w.op_store(tensor, w.declare_constant_tile(each, each.dtype))
    for result, each in zip(run(ctx, w, 1, *map(np.ones_like, arrays)), arrays, strict=True):
        np.testing.assert_array_equal(result, each)
        np.testing.assert_array_equal(np.signbit(result)[:2], np.signbit(each)[:2])


def test_views_and_broadcasting(ctx):
    def shuffle(t, row, column):
        t[0] = row
        t[1:, 1] = 5
        t[:, ::-1] = t + 0
        t[2, :2] += t[1, 2:]
        t[::-1] = t
        t *= row + column
        return t

    x, row, column = np.arange(12, dtype=np.int32).reshape(3, 4), [[7, 8, 9, 10]], [[1], [20], [300]]
    w = KernelWriter()
    tensor = w.declare_tensor_argument("x", "int32", 2)
    tile = w.declare_tile("t", "int32", 3, 4, value=w.op_load(tensor, height=3, width=4))
    w.op_store(tensor, shuffle(tile, *(w.declare_constant_tile(each, "int32") for each in (row, column))))
    np.testing.assert_array_equal(run(ctx, w, 1, x)[0], shuffle(x.copy(), np.array(row), np.array(column)))


def test_a_product_of_half_precision_tiles(ctx):
    w = KernelWriter()
    a, b, c = (w.declare_tensor_argument(name, "float16", 2) for name in "abc")
    column, row = w.op_get_global_id(0) * 3, w.op_get_global_id(1) * 2
    total = w.declare_tile("total", "float16", 2, 3)
    with w.op_for_loop(0, a.shape[1], 8) as k:
        left, right = w.op_load(a, k, row, height=2, width=8), w.op_load(b, k, column, height=3, width=8)
        total += w.op_binary(BinaryOp.MATMUL_NT_T, left, right)
    w.op_store(c, total, column, row)
    x, y = random((5, 4099), "float16"), random((7, 4099), "float16", 1)
    assert_close(run(ctx, w, (3, 3), x, y, np.zeros((5, 7), np.float16))[2], wide(x) @ wide(y).T)
