"""Shapes, branches and loops that depend on data."""

import gc
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import acl
from acl.onnx import ModelError
from tests.onnx.support import assert_agrees, expected, model, noise

slow = pytest.mark.slow

POSITIVE = """(float[n] x) => (float[?] y, float[n] z) {
    is_positive = Greater(x, zero) kept = Compress(x, is_positive) y = Neg(kept) z = Neg(x) }"""
BRANCHES = """(float[4] x, int64[1] i) => (float[?] y) {
    total = ReduceSum<keepdims=0>(x) c = Greater(total, zero)
    y = If(c) <then_branch = a () => (float[?] t) { t = Neg(x) },
        else_branch = b () => (float[?] t) { t = Gather(x, i) }> }"""
HALVING = """(float[4] x, int64 most) => (float[4] y, float[?,4] every) {
    y, every = Loop(most, yes, x) <body = b (int64 i, bool c, float[4] v)
        => (bool again, float[4] w, float[4] s) {
        w = Mul(v, half) s = Add(w, x) top = ReduceMax<keepdims=0>(w) again = Greater(top, half) }> }"""
FOREVER = """(float[4] x) => (float[4] y) {
    y = Loop("", yes, x) <body = b (int64 i, bool c, float[4] v) => (bool again, float[4] w) {
        w = Neg(v) again = Identity(c) }> }"""


def check(session, source, feed, tolerance=1e-5):
    assert_agrees(session.run(None, feed), expected(source, feed), tolerance)


def with_positive(count, length=100):
    return np.random.default_rng(count).permutation(
        np.arange(length, dtype=np.float32) - (length - count - 0.5)
    )


def test_a_count_is_bound_and_not_planned_for(load):
    session = load(source := model(POSITIVE, zero=0.0))
    for count in (17, 30, 64, 23):
        check(session, source, {"x": with_positive(count, 100 + count)})
    assert session.plan_count == 2
    for count in (0, 1, 100):
        check(session, source, {"x": with_positive(count)})
    check(session, source, {"x": noise(0)})


def test_stages_serve_tensors_profiles_and_threads(load, ctx):
    session, inputs = load(model(POSITIVE, zero=0.0)), [with_positive(17 + each) for each in range(32)]
    with ThreadPoolExecutor(8) as pool:
        for x, results in zip(inputs, pool.map(lambda x: session.run(None, {"x": x}), inputs), strict=True):
            assert_agrees(results, [-x[x > 0], -x])
    assert_agrees(
        [each.numpy() for each in session.run_on_device(None, {"x": ctx.tensor(x)})], [-x[x > 0], -x]
    )
    assert {"is_positive", "y"} <= {name for each in session.profile({"x": x}).kernels for name in each.nodes}
    with pytest.raises(acl.UnsupportedConfigError, match="cannot be compiled ahead"):
        session.compile({"x": (100,)})


def test_closing_frees_every_stage(load, fresh):
    gc.disable()
    try:
        with load(model(POSITIVE, zero=0.0), context=fresh) as session:
            session.run(None, {"x": with_positive(20)})
        assert (fresh.refcount, fresh.memory_used) == (0, 0)
    finally:
        gc.enable()


def test_a_computed_range_and_reshape_keep_their_constants(load):
    text = """(int64[3] x) => (float[?,8] y) { n = ReduceMax<keepdims=0>(x) end = Mul(n, eight)
        r = Range(zero, end, one) f = Cast<to=1>(r) rows = Unsqueeze(n, first) s = Concat<axis=0>(rows, width)
        y = Reshape(f, s) }"""
    session = load(source := model(text, zero=0, one=1, eight=8, first=[0], width=[8]))
    for most in (17, 40, 29):
        check(session, source, {"x": np.array([3, most, 5])})
    assert session.plan_count == 2


def test_only_the_branch_that_data_chooses_runs(load):
    session, x = load(source := model(BRANCHES, zero=0.0)), np.abs(noise(4))
    for scale in (1, 2, -1, -3):
        check(session, source, {"x": scale * x, "i": np.array([9 if scale > 0 else 2])})
    assert session.plan_count == 3
    with pytest.raises(IndexError, match="the node 't "):
        session.run(None, {"x": -x, "i": np.array([9])})


def test_a_loop_ends_by_its_count_or_its_condition(load):
    session = load(source := model(HALVING, yes=True, half=0.5))
    for top, most in (40, 100), (40, 3), (1, 9), (300, 100), (40, 0):
        check(session, source, {"x": np.float32([top, 1, 0, -2]), "most": np.array(most)})


@slow
def test_a_loop_whose_value_grows_is_planned_for_bands_of_sizes(load):
    text = """(float[1,4] x, int64 most) => (float[?,4] y) {
        y = Loop(most, "", x) <body = b (int64 i, bool c, float[?,4] v) => (bool again, float[?,4] w) {
            at = Unsqueeze(i, first) last = Slice(v, at, end) next = MatMul(last, m)
            w = Concat<axis=0>(v, next) again = Identity(c) }> }"""
    session = load(source := model(text, first=[0], end=[1 << 62], m=noise(4, 4) / 2))
    check(session, source, {"x": noise(1, 4), "most": np.array(18)}, 1e-4)
    before = session.plan_count
    check(session, source, {"x": noise(1, 4), "most": np.array(40)}, 1e-4)
    assert session.plan_count == before


@slow
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_loops_branches_and_counts_nest(load, precision):
    text = """(float[3,6] x) => (float[6] y, float[3] counts) {
        y, counts = Scan(start, x) <num_scan_inputs = 1, scan_input_directions = [1],
            scan_output_directions = [1],
            body = rows (float[6] sum, float[6] row) => (float[6] more, float count) {
                up = Greater(row, zero) places = NonZero(up) n = Size(places) count = Cast<to=1>(n)
                more = Loop(n, "", sum) <body = b (int64 i, bool c, float[6] v) => (bool again, float[6] w) {
                    again = Identity(c) rest = Mod(i, two) is_odd = Cast<to=9>(rest)
                    w = If(is_odd) <then_branch = p () => (float[6] t) { t = Add(v, row) },
                        else_branch = q () => (float[6] e) { e = MatMul(v, m) }> }> }> }"""
    source = model(text, start=noise(6), zero=0.0, two=2, m=noise(6, 6) / 3)
    x = noise(3, 6)
    x[1] = -np.abs(x[1])
    check(load(source, precision=precision), source, {"x": x}, 1e-5 if precision == "f32" else 1e-2)


@slow
def test_images_cross_a_stage_as_they_are_stored(load):
    text = """(float[1,4,6,6] x) => (float[] y) { a = Conv(x, w) top = ReduceMax<keepdims=0>(a)
        c = Less(zero, top)
        y = If(c) <then_branch = p () => (float[] t) { t = Conv(a, w) },
            else_branch = q () => (float[] e) { e = Neg(a) }> }"""
    session = load(source := model(text, w=np.abs(noise(4, 4, 1, 1)), zero=0.0))
    for sign in (1, -1):
        check(session, source, {"x": sign * np.abs(noise(1, 4, 6, 6))})


@pytest.mark.filterwarnings("ignore:(?s).*KeyboardInterrupt:pytest.PytestUnraisableExceptionWarning")
def test_a_loop_that_never_ends_can_be_interrupted(load):
    session, options = load(model(FOREVER, yes=True)), SimpleNamespace(terminate=False)
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(acl.InvalidStateError, match="stopped"):
        session.run(None, {"x": noise(4)}, options)
    if threading.current_thread() is threading.main_thread():
        before = signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2, 2)  # again, as Python drops one that meets a finalizer
        with pytest.raises(KeyboardInterrupt):
            session.run(None, {"x": noise(4)})
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def nested(depth):
    text = "t0 = Neg(x)"
    for level in range(depth):
        branches = f"then_branch = a () => (float[4] t{level}) {{ {text} }}"
        text = f"t{level + 1} = If(c) <{branches}, else_branch = b () => (float[4] e) {{ e = Abs(x) }}>"
    return model(f"(float[4] x, bool c) => (float[4] t{depth}) {{ {text} }}")


def test_the_depth_of_subgraphs_has_a_limit(load):
    assert_agrees(load(nested(24)).run(None, {"x": noise(4), "c": True}), [-noise(4)])
    with pytest.raises(ModelError, match="more than 24 deep"):
        load(nested(25))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("(int64 i, bool c) => (bool d, float[4] w) { d = Not(c) w = Neg(x) }", "must have as many"),
        ("(int64 i, bool c, float[4] v) => (bool d) { d = Not(c) }", "gives a condition"),
        (
            "(int64 i, bool c, float[4] v) => (bool d, bool w) { d = Not(c) w = Not(d) }",
            "both bool and float32",
        ),
    ],
)
def test_a_malformed_loop_is_named(load, body, message):
    with pytest.raises(ModelError, match=f"Loop node 'y' .*{message}"):
        load(model(f"(float[4] x, int64 n) => (float[4] y) {{ y = Loop(n, , x) <body = b {body}> }}"))


def test_float64_may_carry_shapes_and_settings(load):
    text = """(float[n] x, double share) => (float[?] y) { s = Shape(x) d = Cast<to=11>(s) p = Mul(d, share)
        end = Cast<to=7>(p) part = Slice(x, first, end) f = Cast<to=1>(share) y = Mul(part, f) }"""
    session = load(source := model(text, first=[0]))
    for length, share in (10, 0.7), (20, 0.7), (20, 0.25):
        check(session, source, {"x": noise(length), "share": np.array(share)})


def test_random_numbers_differ_between_runs_and_repeat_with_a_seed(load):
    def two_runs(attributes):
        session = load(model(f"(float[n] x) => (float[n] y) {{ y = RandomNormalLike<{attributes}>(x) }}"))
        return np.array([session.run(None, {"x": noise(10_000)})[0] for _ in range(2)])

    first = two_runs("seed=3.0, mean=5.0, scale=2.0")
    np.testing.assert_allclose([first.mean(), first.std(), np.corrcoef(first)[0, 1]], [5, 2, 0], atol=0.05)
    np.testing.assert_array_equal(first, two_runs("seed=3.0, mean=5.0, scale=2.0"))
    assert not np.array_equal(two_runs("mean=5.0, scale=2.0"), two_runs("mean=5.0, scale=2.0"))


@slow
def test_other_random_operators(load):
    text = """(float[2,3] x) => (float[5000] u, int32[2,5000] m) {
        u = RandomUniform<shape=[5000], low=2.0, high=4.0, seed=1.0>()
        m = Multinomial<sample_size=5000, seed=2.0>(x) }"""
    shares = np.float32([[0.2, 0.5, 0.3], [0.5, 1e-30, 0.5]])
    uniform, picks = load(model(text)).run(None, {"x": np.log(shares)})
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.5, 1]), [2, 3, 4], atol=0.05)
    np.testing.assert_allclose([np.bincount(each) / 5000 for each in picks], shares, atol=0.03)


@slow
def test_sequences_as_exporters_use_them(load):
    text = """(float[n,3] x, int64[n] repeats) => (float[?,3] y, float[2,2,3] z) {
        rows = SplitToSequence(x) counts = SplitToSequence(repeats) n = SequenceLength(rows)
        none = SequenceEmpty()
        all = Loop(n, yes, none) <body = b (int64 i, bool c, seq(float[?,3]) s)
            => (bool d, seq(float[?,3]) t) {
            d = Identity(c) row = SequenceAt(rows, i) count = SequenceAt(counts, i)
            shape = Concat<axis=0>(count, three) many = Expand(row, shape) t = SequenceInsert(s, many) }>
        y = ConcatFromSequence<axis=0>(all)
        pairs = SplitToSequence(x, two) first = SequenceAt(pairs, zero) other = Neg(first)
        both = SequenceConstruct(first, other) z = ConcatFromSequence<axis=1, new_axis=1>(both) }"""
    source = model(text, yes=True, three=[3], two=2, zero=0)
    check(load(source), source, {"x": noise(5, 3), "repeats": np.array([0, 2, 1, 3, 4])})


def test_other_uses_of_sequences_are_refused(load):
    text = """(float[3] x) => (float[?] y, int64 n) { s = SequenceEmpty() t = SequenceInsert(s, x)
        y = ConcatFromSequence<axis=0>(t) n = SequenceLength(t) }"""
    with pytest.raises(acl.onnx.UnsupportedModelError, match="SequenceInsert, in 't'"):
        load(model(text))


def test_a_loop_is_not_planned_again_however_few_plans_are_kept(load, monkeypatch):
    session = load(source := model(HALVING, yes=True, half=0.5), max_plans=1)
    check(session, source, feed := {"x": np.float32([40, 1, 0, -2]), "most": np.array(3)})
    monkeypatch.delattr("acl.onnx._plan.StageLowering.define")
    check(session, source, feed)


@pytest.mark.parametrize("other", ["s = Squeeze(w, first) t = Add(x, s)", "t = Det(x)"])
def test_a_branch_that_constants_rule_out_may_hold_anything(load, other):
    text = f"""(float[4] x) => (float[] y) {{ n = Size(w) c = Equal(n, one)
        y = If(c) <then_branch = a () => (float[] t) {{ {other} }},
            else_branch = b () => (float[] e) {{ e = Add(x, w) }}> }}"""
    session = load(model(text, w=noise(4), one=1, first=[0]))
    assert_agrees(session.run(None, {"x": noise(4)}), [2 * noise(4)])


@pytest.mark.parametrize("declared", ["[]", "[?]", "[4]"])
def test_a_loop_with_no_trips_stacks_nothing_in_the_shape_of_its_results(load, declared):
    session = load(
        source := model(HALVING.replace("[4] s", f"{declared} s").replace("[?,4]", "[]"), yes=True, half=0.5)
    )
    check(session, source, feed := {"x": noise(4), "most": np.array(0)})
    assert session.run(["every"], feed)[0].shape == (0, 4)


def test_a_body_that_never_runs_need_not_suit_its_values(load):
    text = """(float[n,4] x, int64 most) => (float[?,4] y) {
        y = Loop(most, "") <body = b (int64 i, bool c) => (bool d, float[4] row) {
            d = Identity(c) row = Gather(x, i) }> }"""
    check(load(source := model(text)), source, {"x": noise(0, 4), "most": np.array(0)})


@slow
@pytest.mark.parametrize(
    "work",
    [
        "n = Shape<end=2>(kept) s = Concat<axis=0>(n, sides) y = Resize(kept, , , s)",
        "y = Hardmax<axis=0>(kept)",
    ],
)
def test_work_on_what_is_kept_takes_nothing_too(load, work):
    text = f"(float[3,1,2,2] x, bool[3] c) => (float[] y) {{ kept = Compress<axis=0>(x, c) {work} }}"
    session = load(source := model(text, sides=[4, 4]))
    for flags in [0, 0, 0], [1, 0, 1], [0, 0, 0]:
        check(session, source, {"x": noise(3, 1, 2, 2), "c": np.array(flags, bool)})
