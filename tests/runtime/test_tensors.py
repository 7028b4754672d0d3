"""Descriptors, element types, copying and casting."""

import numpy as np
import pytest
from reference import random
from runtime.support import NATIVE, SQUARE, assert_equal, square

import acl

ORDERS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1],
    "stepped": lambda x: np.repeat(x, 3, axis=1)[:, ::3],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}


def test_descriptors_are_equal_when_they_place_every_element_alike():
    dense = acl.TensorDescriptor((3, 1, 4), np.float16)
    assert (dense.strides, dense.nbytes, dense.size, dense.ndim) == ((8, 8, 2), 24, 12, 3)
    assert {dense} == {acl.TensorDescriptor([3, 1, 4], "f16", (8, 1000, 2))}
    assert dense != acl.TensorDescriptor((3, 1, 4), "bfloat16")
    assert dense != acl.TensorDescriptor((3, 1, 4), "float16", (16, 8, 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((1,) * 7, "f32"), "at most 6"),
        (((2, -1), "f32"), "negative"),
        (((2.0,), "f32"), "integers"),
        (((2,), "float64"), "float64 is not supported"),
        (((2,), None), "not supported"),
        (((2, 2), "f32", (4,)), "length"),
        (((2, 2), "f32", (2, 1)), "in bytes"),
    ],
)
def test_bad_descriptors(arguments, message):
    with pytest.raises(acl.InvalidArgumentError, match=message):
        acl.TensorDescriptor(*arguments)


@pytest.mark.parametrize("dtype", acl.DataType)
def test_every_type_keeps_every_bit(each, dtype):
    top = 2 if dtype == "bool" else 256
    x = np.random.default_rng(0).integers(0, top, (5, 7 * dtype.itemsize), np.uint8).view(dtype.numpy)
    t = each.tensor(x)
    assert (t.dtype, t.shape, t.strides, t.nbytes) == (x.dtype, x.shape, x.strides, x.nbytes)
    assert t.numpy().dtype == x.dtype
    assert t.numpy().tobytes() == x.tobytes()
    assert t.T.copy().numpy().tobytes() == x.T.tobytes()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (2, 1, 2, 1, 2, 3)], ids=str)
def test_scalars_empties_and_six_dimensions(each, shape):
    x = random(shape)
    t = each.tensor(x)
    assert_equal(t.copy(), x)
    with t.map() as view:
        assert_equal(view, x)
    assert_equal(each.import_array(x), x)


@pytest.mark.parametrize("order", ORDERS)
def test_any_memory_order_gives_numpys_answer(each, order):
    x = ORDERS[order](square())
    assert_equal(acl.gemm(each.tensor(x), each.tensor(x), config=NATIVE), x @ x)
    if order != "byte-swapped":
        assert_equal(acl.gemm(each.import_array(x), each.import_array(x), config=NATIVE), x @ x)


def test_tensor_and_numpy_make_copies(each):
    x = square()
    t = each.tensor(x)
    x[...] = t.numpy()[...] = 9
    assert_equal(t, square())


def test_float64_needs_a_dtype_and_other_things_are_refused(ctx):
    with pytest.raises(TypeError, match="pass dtype='float32'"):
        ctx.tensor([0.5, 1.5])
    assert_equal(ctx.tensor([0.5, 1.5], "bfloat16"), [0.5, 1.5])
    for bad in (["a"], [1j], [[1], [1, 2]], None):
        with pytest.raises(acl.InvalidArgumentError):
            ctx.tensor(bad)


@pytest.mark.parametrize("name", ["float", "f33", "02", "9" * 5000], ids=lambda name: name[:8])
def test_an_unknown_type_is_refused(ctx, name):
    with pytest.raises(acl.InvalidArgumentError, match="is not supported; use one of"):
        ctx.tensor([0.5], name)


@pytest.mark.parametrize(
    ("source", "target"),
    [("float32", "float16"), ("float32", "bfloat16"), ("bfloat16", "float16"), ("float16", "bool")],
)
def test_casts_of_floats_round_as_numpy_does(ctx, source, target):
    special = [0, np.nan, np.inf, -np.inf, 1e-7, 65520, 1 + 2**-8, 1 + 2**-11, 1 + 3 * 2**-11]
    with np.errstate(over="ignore", invalid="ignore"):
        x = np.concatenate([random(100), special]).astype(acl.DataType(source).numpy)
        expected = x.astype(np.float32).astype(acl.DataType(target).numpy)
    assert_equal(ctx.tensor(x).astype(target), expected)


@pytest.mark.parametrize(("source", "target"), [("int64", "uint8"), ("int8", "float32")])
def test_casts_of_integers_wrap_as_numpy_does(ctx, source, target):
    x = np.arange(-300, 300, 7).astype(source)
    assert_equal(ctx.tensor(x).astype(target), x.astype(target))


def test_floats_saturate_as_integers(ctx):
    t = ctx.tensor([-1e9, -1.9, 1.9, 1e9, np.inf, np.nan], "float32")
    assert_equal(t.astype("int8"), [-128, -1, 1, 127, 127, 0])


def test_assignment_broadcasts_and_leaves_the_rest(each):
    x = square()
    t = each.tensor(x)
    for key, value in ((2, 7), (np.s_[::2, 1:4], np.arange(3.0)), (np.s_[:, 7], square(1)[0])):
        t[key] = x[key] = value
    t[4:6] = each.tensor(square(2)[0])
    x[4:6] = square(2)[0]
    assert_equal(t, x)
    with pytest.raises(acl.InvalidArgumentError, match=r"cannot broadcast \(3,\) to \(8,\)"):
        t[0] = np.zeros(3)
    with pytest.raises(acl.InvalidArgumentError, match="may share memory"):
        t[0].broadcast_to((2, 8))[...] = 1


def test_a_tensor_may_get_its_memory_later(each):
    t = each.create_tensor(SQUARE, allocate=False)
    assert not t.is_allocated
    for use in (t.numpy, t.map, lambda: t.T, lambda: t @ t):
        with pytest.raises(acl.InvalidStateError, match="no memory"):
            use()
    t.allocate()
    t[...] = square()
    assert_equal(t, square())


@pytest.mark.parametrize(("strides", "offset"), [((48, 4), 12), ((-32, 4), 0)])
def test_a_descriptors_strides_and_offset_are_honoured(each, strides, offset):
    t = each.create_tensor(acl.TensorDescriptor((8, 8), "float32", strides), offset=offset)
    t[...] = square()
    assert (t.strides, t.offset) == (strides, offset or 7 * 32)
    assert_equal(t, square())
    with pytest.raises(acl.InvalidArgumentError, match="multiple of 4"):
        each.create_tensor(SQUARE, offset=2)


def test_numpy_does_no_arithmetic_on_a_tensor(ctx):
    t = ctx.tensor(square())
    for use in (lambda: square() @ t, lambda: t @ square(), lambda: np.exp(t), lambda: bool(t)):
        with pytest.raises(TypeError):
            use()


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64", "uint64"])
def test_floats_saturate_alike_from_arrays_and_tensors(each, dtype):
    floats = np.array([1e30, np.inf, -1e30, -np.inf, np.nan, 2.75, -0.5], np.float32)
    limits = np.iinfo(dtype)
    expected = [limits.max] * 2 + [limits.min] * 2 + [0, 2, 0]
    assert each.tensor(floats, dtype).numpy().tolist() == expected
    assert each.tensor(floats).astype(dtype).numpy().tolist() == expected
    assert each.tensor(1e30, dtype).numpy() == limits.max


def test_an_assigned_value_may_have_leading_axes_of_one(each):
    t, row = each.tensor(np.zeros((2, 3), np.float32)), np.arange(3, dtype=np.float32).reshape(1, 1, 3)
    t[0], t[1] = row, each.tensor(2 * row)
    assert t.numpy().tolist() == [[0, 1, 2], [0, 2, 4]]
    with pytest.raises(acl.InvalidArgumentError, match="cannot broadcast"):
        t[0] = np.ones((2, 3))
