"""Several kernels in one launch. A CPU gets that only for many layers, so these tests lower that bar."""

import re
from functools import partial

import numpy as np
import pytest
from fusion.support import H100, assert_matches, check, expected_of, infos

import acl
from acl import ops
from acl.compiler import DeviceFacts, Options, _chains, compile_graph
from acl.core import POCL, Layout
from acl.graph import Graph
from acl.heuristics import Chooser
from acl.kernels.chain import _chain


@pytest.fixture
def chaining(monkeypatch):
    with acl.create_context() as context:
        monkeypatch.setattr(_chains, "_LEAST_REPEATS_ON_CPU", 1)
        device = context.device
        if device.sm_version < 70 and (device.platform != POCL or device.vector_width < 8):
            pytest.skip("work-groups cannot wait for each other on this device")
        yield context


def launches_of(compiled):
    return [each.name for each in compiled._variant().plan.recipe.launches if not each.on_rebind]


def layer(lib, x, w):
    """Each kernel needs what many work-groups of the one before it wrote."""
    y = lib.softmax(x @ w, axis=0)
    return (y - lib.mean(y, axis=1, keepdims=True)) @ w.T


def operands(rows, dtype="float32", seed=0):
    random = np.random.default_rng(seed)
    return [(random.standard_normal(shape) / 4).astype(dtype) for shape in ((rows, 48), (48, 40))]


def test_a_chain_is_right_in_every_run_and_at_every_size(chaining):
    rows = acl.Dim("rows", min=65, max=120)
    function = acl.fuse(partial(layer, ops))
    compiled = function.compile(acl.TensorDescriptor((rows, 48), "float32"), chaining.tensor(operands(1)[1]))
    assert "chain" in launches_of(compiled)
    assert len(launches_of(compiled)) < len(compiled.kernels)
    cases = [operands(size, seed=size) for size in (65, 120, 77, 77, 100) * 8]
    results = [compiled(*map(chaining.tensor, arrays)) for arrays in cases]
    for result, arrays in zip(results, cases, strict=True):
        assert_matches(result.numpy(), expected_of(layer, *arrays))


def test_stages_that_need_nothing_of_each_other_do_not_wait(chaining):
    def function(lib, x, w):
        y = x @ w
        return lib.softmax(y, axis=0), lib.mean(y, axis=1)

    compiled = check(chaining, function, *operands(8))
    (chain,) = (each for each in compiled._variant().plan.recipe.launches if each.name == "chain")
    first, *others = re.findall(r"stage_\d\(ticket.*?(TURN\(.*?\))", chain.source)
    assert len(others) >= 2
    assert others[0] == others[1] != first


def test_a_stage_reports_its_fault(chaining):
    @acl.fuse
    def pick(x, w, indices):
        return ops.gather(x @ w, indices, axis=0)

    x, w = map(chaining.tensor, arrays := operands(8))
    good, bad = (chaining.tensor(np.array(each, np.int32)) for each in ([7, 0], [8, 0]))
    assert launches_of(pick.compile(x, w, good)) == ["chain"]
    with pytest.raises(IndexError):
        pick(x, w, bad).numpy()
    assert_matches(pick(x, w, good).numpy(), (arrays[0] @ arrays[1])[[7, 0]])


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("{{fields}}", "unknown field;"), ("{{calls}}", "if (ticket % 2) { {{calls}} }")],
    ids=["does not build", "gives a wrong answer"],
)
def test_plain_launches_serve_if_chains_do_not_work(chaining, monkeypatch, right, wrong):
    read = _chain.read_template
    monkeypatch.setattr(_chain, "read_template", lambda *name: read(*name).replace(right, wrong))
    compiled = check(chaining, lambda lib, x, w: lib.softmax(x @ w, axis=0), *operands(8))
    assert "chain" not in launches_of(compiled)
    assert chaining._engine.trials[_chains.CHAIN_TRIAL]


def planned(ctx, rows, layers):
    x, w = infos(ctx, (rows, 48), (48, 40), dtype="float16")
    y = x
    for _ in range(layers):
        y = layer(ops, y, w)
    graph = Graph({"x": x._node, "w": w._node}, {"y": y._node})
    facts = DeviceFacts(H100, Chooser(H100, "sm90"))
    return compile_graph(graph, facts, Options(), {"y": Layout(acl.TensorDescriptor(y.shape, y.dtype))})


def test_layers_share_the_program_of_their_chain(ctx):
    compiled = planned(ctx, 64, 12)
    launches = [each for each in compiled.chained.launches if not each.on_rebind]
    assert 2 * len(launches) <= len(compiled.recipe.launches)
    assert len({each.source for each in launches}) <= 4
    assert all(each.argument_bytes <= H100.max_parameter_size for each in launches)


def test_kernels_that_fill_the_device_keep_their_own_launches(ctx):
    chains = [each for each in planned(ctx, 1 << 20, 1).chained.launches if each.name == "chain"]
    assert all(each.work_groups <= 8 * 4 * H100.compute_units for each in chains)
    assert len(chains) <= 1


@pytest.mark.parametrize(("width", "is_limited"), [(512, False), (2048, True)])
def test_registers_are_limited_only_where_work_groups_need_the_room(ctx, width, is_limited):
    x, w = infos(ctx, (1, width), (width, width), dtype="float16")
    y = ops.rms_norm(x @ w.T) @ w.T
    graph, out = Graph({"x": x._node, "w": w._node}, {"y": y._node}), acl.TensorDescriptor(y.shape, y.dtype)
    compiled = compile_graph(graph, DeviceFacts(H100, Chooser(H100, "sm90")), Options(), {"y": Layout(out)})
    (chain,) = (each for each in compiled.chained.launches if each.name == "chain")
    assert ("maxrregcount" in chain.options) == is_limited
