"""Every family of attention that the device can run, on the cases where kernels go wrong."""

from functools import partial

import numpy as np
import pytest
from fusion.support import infos
from reference import Guarded, assert_close, random, wide

import acl
from acl import ops
from acl.compiler._compile import compile_graph
from acl.compiler._steps import DeviceFacts, Options
from acl.core._recipe import Layout
from acl.fusion import _traces
from acl.graph import Graph
from acl.graph._rule import Rule
from acl.heuristics._selection import Chooser
from acl.kernels._registry import objection, search_space
from acl.kernels.attention._kind import ATTENTION
from acl.ops._attention import attention_by_rule

OTHERS = [
    "attention-hopper [queries=64, keys=64, parts=3]",
    "attention-hopper [queries=192, keys=64, parts=1]",
    pytest.param("attention-plain [keys=4, sums=32]", marks=pytest.mark.slow),
]


def expected(q, k, v, mask=None, lengths=None, causal=False, scale=None, rule=Rule.ZERO_IF_EMPTY):
    k, v = (wide(x).repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    queries, keys = np.arange(q.shape[2])[:, None], np.arange(k.shape[2])
    length = len(keys) if lengths is None else np.reshape(lengths, (len(q), -1, 1, 1))
    with np.errstate(all="ignore"):
        scores = wide(q) @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
        if mask is not None:
            scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + wide(mask)
        last = queries + (0 if lengths is None else length - len(queries)) if causal else length
        scores = np.where((keys < length) & (keys <= last), scores, -np.inf)
        top = scores.max(-1, keepdims=True)
        weights = np.exp(scores - top)
        weights /= weights.sum(-1, keepdims=True)
        zeroed = (
            np.isnan(weights) if rule is Rule.ZERO_IF_NAN else (top == -np.inf) & (rule is not Rule.PLAIN)
        )
        return np.where(zeroed, 0, weights) @ np.where(keys[:, None] < length, v, 0)


def operands(queries, keys, size=64, value_size=None, dtype="float16", heads=(2, 4, 2)):
    batch, asking, shared = heads
    shapes = (asking, queries, size), (shared, keys, size), (shared, keys, value_size or size)
    return [random((batch, *shape), dtype, seed) for seed, shape in enumerate(shapes)]


@pytest.fixture
def fused(ctx, monkeypatch):
    """Fuses a function so that its attention has the config."""

    def fuse(config, function):
        if reason := objection(config, acl.DataType.FLOAT16, ctx.device):
            pytest.skip(reason)
        monkeypatch.setattr(_traces, "Work", partial(_traces.Work, options=Options(config)))
        return acl.fuse(lambda *tensors: function(*tensors))

    return fuse


# A CPU takes seconds to compile each kernel of `attention-split`, which tests/kernels checks briefly.
DEFAULTS = [
    pytest.param(f"{name} []", marks=[pytest.mark.slow] * (name == "attention-split"))
    for name in ATTENTION.families
]


@pytest.fixture(params=[*DEFAULTS, *OTHERS])
def fuse(request, ctx, fused):
    if request.param.startswith("attention-cpu") and not ctx.device.is_cpu:
        pytest.skip("it is for CPUs")
    return partial(fused, acl.configs.parse(request.param))


def check_edges(ctx, attend, sizes, causal, *rest):
    """Lines lie apart, with NaN between them and around them."""
    for queries, keys in sizes:
        arrays = operands(queries, keys, *rest)
        wanted = expected(*arrays, causal=causal)
        out = Guarded(ctx, np.full(wanted.shape, np.nan, arrays[0].dtype), padding=8)
        attend(*(Guarded(ctx, each, padding=8).tensor for each in arrays), out=out.tensor)
        assert_close(out.read(), wanted)


@pytest.mark.parametrize(
    ("size", "value_size", "dtype", "causal"), [(128, 128, "float16", True), (40, 88, "bfloat16", False)]
)
def test_edges(ctx, fuse, size, value_size, dtype, causal):
    attend = fuse(partial(ops.attention, causal=causal))
    check_edges(ctx, attend, [(2, 2), (3, 777), (197, 197), (270, 65)], causal, size, value_size, dtype)


@pytest.mark.parametrize("value_size", [20, pytest.param(7, marks=pytest.mark.slow)])
def test_work_items_may_share_the_values_of_a_query(ctx, fused, value_size):
    attend = fused(acl.configs.parse("attention-plain [keys=4, sums=8]"), ops.attention)
    check_edges(ctx, attend, [(3, 70)], False, 6, value_size, "float32")


@pytest.mark.slow
@pytest.mark.parametrize("family", ATTENTION.families)
def test_every_config(ctx, fused, family):
    if ATTENTION.families[family].suits == "cpu" and not ctx.device.is_cpu:
        pytest.skip("it is for CPUs")
    refusals = []
    for config in search_space(family, acl.DataType.FLOAT16, ctx.device):
        try:
            check_edges(ctx, fused(config, partial(ops.attention, causal=True)), [(300, 290)], True)
        except acl.UnsupportedConfigError as error:
            refusals.append(str(error))
    assert all("local memory" in each for each in refusals)


def test_stale_keys_never_reach_a_result_and_runs_agree(ctx, fuse):
    attend = fuse(partial(ops.attention, causal=True))
    (q, k, v), mask = operands(5, 1100, 32), random((5, 1100), "float16", 3)
    for lengths in (0, 1), (3, 256), (257, 1023), (1100, 640):
        stale = np.arange(1100)[:, None] >= np.reshape(lengths, (2, 1, 1, 1))
        tensors = [
            *map(ctx.tensor, (q, *(np.where(stale, np.nan, x) for x in (k, v)), mask, np.int32(lengths)))
        ]
        assert_close(first := attend(*tensors).numpy(), expected(q, k, v, mask, lengths, True))
        np.testing.assert_array_equal(attend(*tensors).numpy(), first)
    with pytest.raises(acl.RangeError, match="key_length"):
        attend(*tensors[:-1], ctx.tensor(np.int32([4, 1101]))).numpy()


def test_heads_that_share_keys_may_differ_in_length(ctx, fuse):
    arrays, lengths = operands(1, 300, 32), np.int32([[1, 300, 17, 260], [0, 5, 299, 64]])
    attend = fuse(lambda q, k, v, lengths: ops.attention(q, k, v, key_length=lengths))
    assert_close(attend(*map(ctx.tensor, (*arrays, lengths))).numpy(), expected(*arrays, lengths=lengths))


def test_windows_with_a_bool_mask_each_and_a_bias_for_each_head(ctx, fuse):
    q, k, v = operands(49, 49, 32, heads=(5, 3, 3))
    mask, bias = random((5, 1, 49, 49), seed=4) > -1, random((3, 49, 49), "float16", 5)
    attend = fuse(lambda *t: attention_by_rule(*t[:4], added=t[4], scale=None, rule=Rule.ZERO_IF_MASKED))
    wanted = expected(q, k, v, np.where(mask, bias, -np.inf))
    assert_close(attend(*map(ctx.tensor, (q, k, v, mask, bias))).numpy(), wanted)


def test_more_jobs_than_the_device_holds_from_one_packed_projection(ctx, fuse):
    def heads(attend, qkv):
        q, k, v = (qkv[:, :, i].transpose(0, 2, 1, 3) for i in range(3))
        return attend(q, k, v, causal=True).transpose(0, 2, 1, 3).reshape(len(qkv), 200, -1)

    x, attend = (
        random((max(2, ctx.device.compute_units // 2), 200, 3, 5, 32), "float16"),
        fuse(partial(heads, ops.attention)),
    )
    wanted, tensor = heads(expected, x), ctx.tensor(x)
    for _ in range(2):
        assert_close(attend(tensor).numpy(), wanted)


@pytest.mark.parametrize("rule", [Rule.PLAIN, Rule.ZERO_IF_NAN, Rule.ZERO_IF_MASKED])
def test_special_values_in_any_part_of_the_keys(ctx, fuse, rule):
    (q, k, v), mask = operands(6, 700, 32, heads=(4, 1, 1)), np.zeros((6, 700), np.float32)
    mask[0], mask[1, :-1], mask[2, 1:], mask[3] = -np.inf, -np.inf, -np.inf, np.finfo(np.float32).min
    mask[4, 400] = np.inf
    k[1, 0, 300, 3], v[2, 0, 650, 5], q[3, 0, 5, 0] = np.nan, np.inf, np.nan
    wanted = expected(q, k, v, mask, rule=rule)
    if rule is Rule.ZERO_IF_MASKED:
        wanted[1, 0, 0] = 0  # the mask hides every key, so even the NaN does not count
    attend = fuse(partial(attention_by_rule, scale=None, rule=rule))
    np.testing.assert_allclose(attend(*map(ctx.tensor, (q, k, v, mask))).numpy(), wanted, atol=3e-3)


@pytest.mark.parametrize("scale", [1.0, 3e7, -1.0])
def test_scores_that_climb_fall_and_are_huge(ctx, fuse, scale):
    q, k, v = operands(3, 600, 32, heads=(1, 1, 1))
    q[:], k[..., 0] = 0, np.arange(600) / 4
    q[0, 0, :, 0] = 1, -1, 1 / 16
    attend = fuse(partial(ops.attention, scale=scale))
    assert_close(attend(*map(ctx.tensor, (q, k, v))).numpy(), expected(q, k, v, scale=scale))


def test_sizes_at_run_time(ctx, fuse):
    queries, keys = acl.Dim("queries", max=70), acl.Dim("keys", max=900)
    shapes = (2, 4, queries, 32), *[(2, 2, keys, 32)] * 2
    attend = fuse(partial(ops.attention, causal=True))
    compiled = attend.compile(*(acl.TensorDescriptor(each, "float16") for each in shapes))
    for sizes in (17, 2), (64, 256), (20, 257), (33, 900), (64, 63), (1, 1):
        arrays = operands(*sizes, 32)
        assert_close(compiled(*map(ctx.tensor, arrays)).numpy(), expected(*arrays, causal=True))


@pytest.mark.parametrize(
    ("shapes", "family"),
    [
        ([(1, 32, 2048, 128), (1, 8, 2048, 128)], "attention-hopper"),
        ([(4, 16, 1000, 64), (4, 16, 1000, 64)], "attention-hopper"),
        ([(1, 32, 1, 128), (1, 8, 9000, 128)], "attention-mma-split"),
        ([(32, 12, 1, 64), (32, 12, 1024, 64)], "attention-mma-split"),
        ([(2048, 3, 49, 32), (2048, 3, 49, 32)], "attention-mma"),
    ],
)
def test_an_h100_gets_a_family_that_suits_and_one_launch(ctx, shapes, family):
    device = acl.DeviceInfo(
        name="H100",
        global_memory=1 << 36,
        max_allocation=1 << 34,
        sm_version=90,
        compute_units=132,
        max_work_group_size=1024,
        local_memory=48 << 10,
    )
    q, k = infos(ctx, *shapes, dtype="float16")
    y = ops.attention(q, k, k)
    graph = Graph({"q": q._node, "k": k._node}, {"y": y._node})
    facts = DeviceFacts(device, Chooser(device, "sm90"))
    (step,) = compile_graph(graph, facts, Options(), {"y": Layout(q.descriptor)}).steps
    assert step.config.family == family
    assert sum(not launch.on_rebind for launch in step.recipe.launches) == 1


def test_a_config_that_does_not_fit_is_refused_by_name(ctx, fused):
    attend = fused(acl.configs.parse("attention-split [group=32]"), ops.attention)
    with pytest.raises(acl.UnsupportedConfigError, match=r"attention-split .* values of up to 128"):
        attend(*map(ctx.tensor, operands(1, 9, 256)))
