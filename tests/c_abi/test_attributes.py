"""A sketch's attributes count dimensions in C's order. The references are NumPy's, in its own order."""

import numpy as np
import pytest
from c_abi.toolchain import config
from numpy.lib.stride_tricks import sliding_window_view

import acl
from acl import ops

X = np.arange(120, dtype=np.float32).reshape(2, 4, 5, 3) ** 2 % 17
PADDED = np.pad(X, ((0, 0), (1, 0), (0, 2), (0, 0)))

CASES = [
    ("sum", "axis=0", X.sum(3)),
    ("max", " axis = {-1, 1} , keepdims=true ", X.max((0, 2), keepdims=True)),
    ("min", "axis=0, keepdims=True", X.min(3, keepdims=True)),
    ("index", "key=1", X[1]),
    ("reshape", "shape={6, -1}", X.reshape(-1, 6)),
    ("transpose", "axes={1, 2, 0, 3}", X.T.transpose(1, 2, 0, 3).T),
    ("slice", "starts={1, 0}, ends={3, 5}, steps={1, 2}", X[..., ::2, 1:]),
    ("slice", "starts=1, ends=3, axes=2", X[:, 1:3]),
    ("concat", "axis=1", np.concatenate([X, X], 2)),
    ("pad", "widths={{0, 0}, {0, 2}, {1, 0}, {0, 0}}", PADDED),
    ("pad", "widths={1, 2}, value=-inf", np.pad(X, (1, 2), constant_values=-np.inf)),
    ("resize", "scale={2, 1}, mode=nearest", X.repeat(2, 2)),
    (
        "max_pool2d",
        "size={3, 2}, stride={2, 1}, padding={{0, 2}, {1, 0}}",
        sliding_window_view(PADDED, (2, 3), (1, 2))[:, :, ::2].max((4, 5)),
    ),
]


@pytest.fixture
def parse():
    config()
    from acl._bindings._attributes import parse

    return parse


@pytest.fixture
def sketch(ctx, parse):
    from acl._bindings._sketch import Sketch

    return Sketch(ctx)


def test_dimensions_start_with_the_fastest(ctx, sketch, parse):
    source = ctx.tensor(X)
    x = sketch.input(source.descriptor, False)
    outputs = [
        sketch.output(sketch.add(name, [x] * (1 + (name == "concat")), parse(text)), None)
        for name, text, _ in CASES
    ]
    op = sketch.compile()
    results = {id: ctx.create_tensor(op.output_descriptors[id]) for id in outputs}
    op({x: source, **results})
    for result, (name, text, expected) in zip(results.values(), CASES, strict=True):
        np.testing.assert_array_equal(result.numpy(), expected, f"{name}: {text}", strict=True)


def test_a_quantised_layer(ctx, sketch, parse):
    weight = np.arange(-6, 6, dtype=np.int8).reshape(3, 4)
    sources = ctx.tensor(X), ctx.tensor(weight)
    x, w = (sketch.input(each.descriptor, False) for each in sources)
    codes = sketch.add("quantize_linear", [x], parse("scale=0.5, zero_point=3, dtype=uint8"))
    sums = sketch.add("matmul_integer", [codes, w], parse("a_zero_point=3"))
    y = sketch.output(sketch.add("dequantize_linear", [sums], parse("scale=0.5")), None)
    op = sketch.compile()
    result = ctx.create_tensor(op.output_descriptors[y])
    op({x: sources[0], w: sources[1], y: result})
    np.testing.assert_array_equal(result.numpy(), X @ weight, strict=True)


def test_a_number_in_the_place_of_an_axis_counts_likewise(sketch):
    x = sketch.input(acl.TensorDescriptor((2, 5), "float32"), False)
    assert sketch.tensor(sketch.add("sum", [x, sketch.number(0)], {})).shape == (2,)


def test_any_attribute_is_taken_or_clearly_refused(sketch, parse):
    values = ["0", "-1", "1e99", "9" * 30, "nan", "true", "word", "{}", "{1, 2}", "{{1}, word}"]
    x, taken = sketch.input(acl.TensorDescriptor(X.shape, "float32"), False), set()
    for name in ops.__all__:
        parameters = getattr(ops, name)._signature.parameters
        required = {key: 1 for key, each in parameters.items() if each.default is each.empty}
        for key in list(parameters)[1:]:
            for value in values:
                attributes = dict(list(required.items())[1:]) | parse(f"{key}={value}")
                try:
                    sketch.validate(name, [x], attributes)
                except acl.AclError as error:
                    assert name in str(error)  # noqa: PT017
                else:
                    taken.add(name)
    assert {"softmax", "reshape", "pad", "max_pool2d", "resize", "clamp"} <= taken


@pytest.mark.parametrize("text", ["axis", "axis=", "eps=0,5", "a=1 b=2", "a={{{1}}}", "a={1,}", "a='x'", ","])
def test_malformed_text(parse, text):
    with pytest.raises(acl.InvalidArgumentError, match="cannot read the attributes at"):
        parse(text)


def test_an_attribute_given_twice(parse):
    with pytest.raises(acl.InvalidArgumentError, match="axis is given twice"):
        parse("axis=0, axis=1")
