"""A model's symbolic extents are bound at each run, and a few plans serve them all."""

import numpy as np
import onnx
import pytest

import acl
from acl.onnx import backend
from acl.onnx._operators import OPERATORS
from tests.onnx import claims
from tests.onnx.support import assert_agrees, expected, model, noise, sentences

STEP = """(float[1,new,8] x, float[1,old,8] past) => (float[1,new,8] y, float[1,all,8] present) {
    present = Concat<axis=1>(past, x)
    shape = Shape(present) total = Gather(shape, one) seen = Shape(past) first = Gather(seen, one)
    rows = Range(first, total, one) columns = Range(zero, total, one) upright = Unsqueeze(rows, last)
    shown = LessOrEqual(columns, upright) keys = Transpose<perm=[0,2,1]>(present) scores = MatMul(x, keys)
    masked = Where(shown, scores, low) weights = Softmax(masked) y = MatMul(weights, present) }"""


def check(session, source, feed, tolerance=1e-5):
    assert_agrees(session.run(None, feed), expected(source, feed), tolerance)


def test_a_plan_serves_a_band_of_lengths(load, bert):
    session = load(bert)
    for length in (17, 31, 23, 18, 28):
        check(session, bert, sentences(length, length - 5), 1e-4)
    assert session.plan_count == 1


def test_a_past_grows_from_nothing(load):
    source = model(STEP, one=1, zero=0, last=[1], low=-1e9)
    session, past = load(source), noise(1, 0, 8)
    for new in (5, *[1] * 30):
        check(session, source, feed := {"x": noise(1, new, 8, seed=past.shape[1]), "past": past})
        past = session.run(None, feed)[1]
    assert session.plan_count <= 3


def test_pictures_of_any_size_pass_strides_and_enlargement(load):
    text = """(float[1,4,h,w] x) => (float[1,4,a,b] y) {
        c = Conv<strides=[2,2], pads=[1,1,1,1]>(x, k) y = Resize<mode="nearest">(c, , scales) }"""
    source = model(text, k=noise(4, 4, 3, 3), scales=[1.0, 1, 2, 2])
    session = load(source)
    for size in [(20, 30), (21, 33), (35, 19), (40, 40)]:
        check(session, source, {"x": noise(1, 4, *size)})
    assert session.plan_count == 1


@pytest.mark.parametrize(
    "how",
    [
        '<mode="linear">(x, , scales)',
        pytest.param('<mode="nearest">(x, , scales)', marks=pytest.mark.slow),
        pytest.param(
            '<mode="linear", coordinate_transformation_mode="align_corners">(x, , , s)',
            marks=pytest.mark.slow,
        ),
        pytest.param(
            '<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , , s)',
            marks=pytest.mark.slow,
        ),
    ],
)
def test_one_plan_resizes_by_a_fraction(load, how):
    text = (
        f"(float[1,1,h,w] x, float[1,1,a,b] like) => (float[1,1,c,d] y) {{ s = Shape(like) y = Resize{how} }}"
    )
    session = load(source := model(text, scales=[1.0, 1, 0.75, 1.5]))
    for size in [(20, 30), (21, 33), (31, 29), (27, 25)]:
        check(session, source, {"x": noise(1, 1, *size), "like": noise(1, 1, 47, size[0] + 13)})
    assert session.plan_count == 1


def test_what_needs_a_number_gets_a_plan_for_each(load):
    text = '(float[1,1,h,w] x) => (float[1,1,a,b] y) { y = Resize<mode="cubic">(x, , scales) }'
    source = model(text, scales=[1.0, 1, 0.7, 1.3])
    session = load(source)
    for size in [(20, 30), (21, 33), (20, 30)]:
        check(session, source, {"x": noise(1, 1, *size)})
    assert session.plan_count == 2


def test_a_compiled_model_takes_a_range(ctx, load):
    source = model("(float[n,8] x) => (float[m,8] y) { y = Concat<axis=0>(x, x) }")
    op = load(source).compile({"x": (acl.Dim("rows", max=9), 8)})
    pack = ctx.create_tensor_pack()
    for rows in (1, 4, 9):
        pack.add(ctx.tensor(x := noise(rows, 8)), 0)
        pack.add(y := ctx.create_tensor(op.output_descriptors_for(pack)[1]), 1)
        op.run(None, pack)
        np.testing.assert_array_equal(y, np.concatenate([x, x]))
    pack.add(ctx.tensor(noise(10, 8)), 0)
    with pytest.raises(acl.InvalidArgumentError, match="rows is 10, but it was declared to be 1 to 9"):
        op.run(None, pack)


def with_open_extents(source):
    opened = onnx.ModelProto()
    opened.CopyFrom(source)
    for value in opened.graph.input:
        for axis, extent in enumerate(value.type.tensor_type.shape.dim):
            extent.dim_param = f"{value.name}{axis}"
    for value in opened.graph.output:
        value.type.tensor_type.ClearField("shape")
    return opened


OPENED = [
    pytest.param(case, id=case.name)
    for case in claims.claimed_cases()
    if "_expanded" not in case.name and not claims.known_failure(case) and not claims.is_outdated(case)
]


@pytest.mark.slow
@pytest.mark.parametrize("case", OPENED)
def test_onnxs_node_tests_with_open_extents_and_at_other_sizes(ctx, case):
    """Each extent in turn grows by one wherever it occurs. A session that knows only that size must agree."""
    source, (inputs, outputs) = with_open_extents(case.model), case.data_sets[0]
    if source.graph.node[0].op_type not in OPERATORS and not backend.is_compatible(source):
        pytest.skip("ONNX writes this function only for fixed extents")
    session = backend.prepare(source, context=ctx)
    feed = {each.name: x for each, x in zip(source.graph.input, claims.arrays(inputs), strict=True)}
    claims.assert_similar(claims.arrays(outputs), session.run(feed), case)
    for extent in {n for x in feed.values() for n in x.shape if n > 1}:
        grown = {
            name: np.pad(x, [(0, int(n == extent)) for n in x.shape], "wrap") if x.size and x.ndim else x
            for name, x in feed.items()
        }
        for value in source.graph.input:
            for dim, n in zip(value.type.tensor_type.shape.dim, grown[value.name].shape, strict=True):
                dim.dim_value = n
        try:
            wanted = backend.prepare(source, context=ctx).run(grown)
        except acl.AclError:
            with pytest.raises(acl.AclError):
                session.run(grown)
        else:
            claims.assert_similar(wanted, session.run(grown), case)
