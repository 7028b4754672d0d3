"""Where graphs are cut into kernels. Nothing here is compiled."""

import pytest
from fusion.support import body_of, steps_of

import acl

MATRIX, IMAGES = (32, 32), (2, 8, 8, 16)
INDICES = acl.TensorDescriptor((5,), "int32")


def heads(x):
    return x.reshape(32, 4, 8).transpose(1, 0, 2)


def encoder_layer(o, x, w, b):
    q, k, v = (heads(x @ w[i] + b) for i in range(3))
    mixed = (o.softmax(q @ k.mT / 8) @ v).transpose(1, 0, 2).reshape(32, 32)
    x = o.layer_norm(mixed @ w[3] + b + x)
    return o.layer_norm(o.gelu(x @ w[4] + b) @ w[5] + b + x)


CASES = {
    "sibling outputs": (1, lambda o, x: (x + 1, x * 2, x > 0), MATRIX),
    "sibling reductions": (1, lambda o, x: (x.sum(1), x.max(1), (x * x).mean(1)), MATRIX),
    "reductions on different axes": (2, lambda o, x: (x.sum(0), x.sum(1)), MATRIX),
    "centring columns": (1, lambda o, x: x - x.mean(0), MATRIX),
    "centring rows": (1, lambda o, x: x - x.mean(1)[:, None], MATRIX),
    "centring everything": (1, lambda o, x: x - x.mean(), MATRIX),
    "a sum and its norm": (1, lambda o, x, r: (x + r, o.rms_norm(x + r)), MATRIX, MATRIX),
    "an embedding": (1, lambda o, x, i: o.layer_norm(x[i] + x[:5]), MATRIX, INDICES),
    "movement": (
        1,
        lambda o, x: o.pad(o.concat([x.T.reshape(8, -1), x.reshape(8, -1)]), 1)[::-2] + 1,
        MATRIX,
    ),
    "a product before and after its activation": (1, lambda o, x: (h := x @ x, o.relu(h)), MATRIX),
    "a product through views": (1, lambda o, x: (x.T[::-1] @ x[:, ::-1] + 1).T.reshape(32, 4, 8), MATRIX),
    "a product written twice": (1, lambda o, x: (x.T @ x) * o.sigmoid(x.T @ x), MATRIX),
    "products that differ in a number": (4, lambda o, x: (x * 0.0) @ x + (x * -0.0) @ x, MATRIX),
    "a gate": (2, lambda o, x, w, v: o.silu(x @ w) * (x @ v), MATRIX, MATRIX, MATRIX),
    "work before a product": (2, lambda o, x: o.exp(x) @ x, MATRIX),
    "a value read two ways": (2, lambda o, x: (h := o.exp(x)) + h.T, MATRIX),
    "padding, pooling and an activation": (1, lambda o, x: o.relu(o.max_pool2d(o.pad(x, 1), 2)), IMAGES),
    "depthwise": (1, lambda o, x, w: o.relu(o.depthwise_conv2d(x, w, w[0, 0])), IMAGES, (3, 3, 16)),
    "a skip connection": (1, lambda o, x: o.concat([o.resize(x[:, :4, :4], scale=2), x], 3), IMAGES),
    "unused work": (1, lambda o, x: (x @ x, x + 1)[1], MATRIX),
    "an encoder layer": (11, encoder_layer, MATRIX, (6, 32, 32), (32,)),
}


@pytest.mark.parametrize("name", CASES)
def test_the_number_of_kernels(ctx, name):
    count, *graph = CASES[name]
    assert len(steps_of(ctx, *graph)) == count


def chain(o, x):
    for i in range(1000):
        x = o.tanh(x) + i
    return x


def test_a_long_chain_is_cut_into_bounded_kernels_that_share_programs(ctx):
    sources = [step.recipe.launches[0].source for step in steps_of(ctx, chain, MATRIX)]
    assert len(sources) <= 2000 / 32
    assert len(set(sources)) <= 3
    assert sum(body_of(source).count("tanh(") for source in sources) == 1000
    assert max(body_of(source).count("\n") for source in sources) < 100


def test_a_chain_of_diamonds_is_not_expanded(ctx):
    def diamonds(o, x):
        for _ in range(200):
            x = o.tanh(x) * x + x
        return x

    steps = steps_of(ctx, diamonds, MATRIX)
    assert sum(body_of(step.recipe.launches[0].source).count("tanh(") for step in steps) == 200


@pytest.mark.parametrize("view", [lambda x: x[1:], lambda x: x.T, lambda x: x[None][0][::-1]])
def test_a_long_chain_of_views_costs_no_kernel(ctx, view):
    def views(o, x):
        for _ in range(500):
            x = view(x)
        return x + 1

    assert len(steps_of(ctx, views, (600, 8))) == 1


def test_a_wide_graph_keeps_within_the_least_parameter_size_of_opencl(ctx):
    def function(o, *xs):
        return [sum(x * i for i, x in enumerate(xs)), o.concat(xs), *(xs[0] + i for i in range(100))]

    layouts = [acl.TensorDescriptor((3, 4, 5), "float32", (4000 + 4 * i, 40, 8)) for i in range(100)]
    steps = steps_of(ctx, function, *layouts)
    assert len(steps) < 60
    for step in steps:
        assert step.recipe.launches[0].argument_bytes <= 1024


@pytest.mark.parametrize(
    ("function", "along"),
    [(lambda o, x: x.sum(1), 1), (lambda o, x: x.T.sum(0), 1), (lambda o, x: x.T.sum(1), 0)],
)
def test_a_reduction_walks_memory_in_order(either, function, along):
    (step,) = steps_of(either, function, (64, 96))
    source = step.recipe.launches[0].source
    assert f"#define ALONG_ROW {along}" in source
    assert "strided" not in source


@pytest.mark.parametrize("function", [lambda o, x: x + x[0], lambda o, x: x.sum(1)])
def test_indices_have_64_bits_only_where_needed(either, function):
    for shape, index in [((1 << 10, 1 << 10), "int"), ((1 << 30, 64), "long")]:
        assert f"typedef {index} index" in steps_of(either, function, shape)[0].recipe.launches[0].source
