"""acl.Activation, against float64."""

import numpy as np
import pytest
from reference import Guarded, assert_close, random, wide
from runtime.support import SQUARE, assert_equal, square

import acl

A, B = 1.5, -0.75
FORMULAS = {
    "none": lambda x: x,
    "identity": lambda x: x,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": lambda x: A * np.tanh(B * x),
    "relu": lambda x: np.maximum(x, 0),
    "bounded_relu": lambda x: np.clip(x, 0, A),
    "lu_bounded_relu": lambda x: np.clip(x, B, A),
    "leaky_relu": lambda x: np.where(x < 0, A * x, x),
    "soft_relu": lambda x: np.logaddexp(0, x),
    "elu": lambda x: np.where(x < 0, A * np.expm1(x), x),
    "abs": np.abs,
    "square": np.square,
    "sqrt": np.sqrt,
    "linear": lambda x: A * x + B,
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
}


@pytest.mark.parametrize("kind", acl.ActivationKind, ids=lambda kind: kind.name.lower())
def test_every_kind_matches_its_formula_at_extremes_and_keeps_nan(ctx, kind):
    special = [0, 1e-6, -1e-6, 30, -30, 200, -200, 1e18, -1e18, np.inf, -np.inf, np.nan]
    x = np.concatenate([special, np.linspace(-8, 8, 129), special]).astype(np.float32)
    t = ctx.tensor(x)
    with np.errstate(all="ignore"):
        expected = FORMULAS[kind.name.lower()](wide(x))
    result = acl.Activation(ctx, t.descriptor, kind, A, B)(t)
    np.testing.assert_allclose(result.numpy(), expected, rtol=2e-6, atol=1e-30)


USUAL = {
    "tanh": np.tanh,
    "bounded_relu": lambda x: np.clip(x, 0, 6),
    "linear": lambda x: x,
    "leaky_relu": lambda x: np.where(x < 0, 0.01 * x, x),
    "elu": lambda x: np.where(x < 0, np.expm1(x), x),
}


@pytest.mark.parametrize("kind", USUAL)
def test_a_kind_without_parameters_is_the_usual_function_everywhere(ctx, kind):
    x = np.float32([[-2], [-0.5], [0.5], [7]])
    t = ctx.tensor(x)
    for result in (
        acl.Activation(ctx, t.descriptor, kind)(t),
        acl.ops.activation(t, kind),
        acl.gemm(t, ctx.tensor([[1]], "f32"), activation=kind, config="native []"),
    ):
        np.testing.assert_allclose(result.numpy(), USUAL[kind](x), rtol=1e-5)


def test_zeros_that_are_given_stay_and_a_bound_with_no_usual_value_is_asked_for(ctx):
    t = ctx.tensor(np.float32([[-2], [1]]))
    assert_equal(acl.Activation(ctx, t.descriptor, "tanh", 0, 0)(t), np.zeros((2, 1)))
    assert_close(acl.Activation(ctx, t.descriptor, "tanh", 2)(t), 2 * np.tanh([[-2], [1]]))
    with pytest.raises(acl.InvalidArgumentError, match="no usual upper bound"):
        acl.Activation(ctx, t.descriptor, "lu_bounded_relu")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_at_odd_offsets_with_other_strides(ctx, dtype):
    x = random((3, 19, 21), dtype)
    source = Guarded(ctx, x, transposed=True, padding=2, offset=3)
    out = Guarded(ctx, np.full_like(x, np.nan), padding=1, offset=5)
    acl.Activation(ctx, source.tensor.descriptor, "logistic")(source.tensor, out=out.tensor)
    assert_close(out.read(), FORMULAS["logistic"](wide(x)))


def test_in_place_through_a_pack_and_on_an_overlapping_view(each):
    x = np.arange(-40, 40, dtype=np.float32).reshape(10, 8)
    t, op, pack = each.tensor(x), acl.Activation(each, SQUARE, "linear", 2, 1), each.create_tensor_pack()
    pack.add_many([t[:8], t[:8]], [acl.Slot.SRC, acl.Slot.DST])
    op.run(each.create_queue(), pack)
    x[:8] = 2 * x[:8] + 1
    op(t[:8], out=t[2:])
    x[2:] = 2 * x[:8] + 1
    assert_equal(t, x)


@pytest.mark.parametrize("shape", [(), (0, 3)], ids=str)
def test_scalars_and_empties(ctx, shape):
    t = ctx.tensor(np.full(shape, -2, np.float32))
    assert_equal(acl.Activation(ctx, t.descriptor, "abs")(t), np.full(shape, 2))


def test_bad_arguments(ctx):
    for arguments, options, error, message in (
        ((SQUARE, "gelu"), {}, acl.InvalidArgumentError, "expected one of none, identity"),
        ((SQUARE, "linear", "2"), {}, TypeError, "a must be a real number"),
        ((acl.TensorDescriptor(3, "int32"), "relu"), {}, acl.UnsupportedConfigError, "not int32"),
        ((SQUARE, "relu"), {"out": acl.TensorDescriptor(3, "f32")}, acl.UnsupportedConfigError, "out is"),
    ):
        with pytest.raises(error, match=message):
            acl.Activation(ctx, *arguments, **options)
    with pytest.raises(acl.InvalidArgumentError, match="configured for"):
        acl.Activation(ctx, SQUARE, "relu")(ctx.tensor(square()).T)
