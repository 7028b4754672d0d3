"""The options of create_context, other than the device and the heuristics file."""

import numpy as np
import pyopencl as cl
import pytest
from runtime.support import (
    SQUARE,
    CountingAllocator,
    assert_equal,
    cpu_context,
    held_up,
    outcome,
    square,
    square_gemm,
    start,
)

import acl
import mlgo


@pytest.mark.parametrize(
    "options",
    [
        {"target": "tpu"},
        {"target": 2},
        {"target": np.zeros(2)},
        {"mode": "quick"},
        {"device": 1.5},
        {"kernel_config_file": 3},
        {"kernel_config_file": "a\0b"},
        {"heuristics": 3},
        {"heuristics": "", "kernel_config_file": "mine.mlgo"},
        {"ip_target": 76},
        {"enable_fast_math": "no"},
        {"max_compute_units": 1.5},
        {"allocator": object()},
        {"cache_dir": 3},
        {"cache_dir": "a\0b"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(acl.InvalidArgumentError, match=next(iter(options))):
        acl.create_context(**options)


def test_heuristics_in_memory(ctx):
    tree = mlgo.Tree("gemm-config", ctx.ip_target, "f32", [mlgo.Leaf(0, mlgo.Choice("native"))])
    text = mlgo.dumps(trees := mlgo.Heuristics([tree]))
    for given in (trees, text, text.encode("utf-16")):
        with acl.create_context(heuristics=given) as own, acl.Gemm(own, SQUARE, SQUARE) as op:
            assert (op.config, op.config_source) == (acl.configs.NativeConfig(), "file")
    with pytest.warns(acl.AclWarning, match="<heuristics in memory>:1:1"):
        assert not acl.create_context(heuristics="mine.mlgo").mlgo.trees


def test_defaults(ctx):
    assert isinstance(ctx, acl.ClContext)
    assert (ctx.target, ctx.mode) == (acl.Target.GPU_OCL, acl.ExecutionMode.FAST_RERUN)
    assert ctx.ip_target == ctx.device.ip_target
    assert not ctx.mlgo.trees


def test_fast_start_serves_every_shape_with_one_config(ctx):
    def configs(context):
        right = acl.TensorDescriptor((512, 512), "float32")
        return {acl.Gemm(context, acl.TensorDescriptor((m, 512), "float32"), right).config for m in (1, 512)}

    with acl.create_context(mode="fast-start") as quick:
        assert quick.mode is acl.ExecutionMode.FAST_START
        assert (len(configs(quick)), len(configs(ctx))) == (1, 2)


@pytest.mark.parametrize("enabled", [False, True])
def test_fast_math_reaches_the_compiler_only_when_asked_for(enabled):
    with acl.create_context(enable_fast_math=enabled) as ctx:
        op, a = square_gemm(ctx), ctx.tensor(square())
        options = op._shown.plan.programs[0].get_build_info(ctx.cl_dev, cl.program_build_info.OPTIONS)
        assert ("-cl-fast-relaxed-math" in options) == enabled
        assert_equal(op(a, a), square() @ square())


def test_max_compute_units_makes_a_sub_device_where_it_can(ctx):
    with acl.create_context(max_compute_units=1) as limited:
        a = limited.tensor(square())
        assert_equal(square_gemm(limited)(a, a), square() @ square())
        assert limited.device.compute_units == 1
        if cl.device_partition_property.EQUALLY in ctx.cl_dev.partition_properties:
            assert limited.cl_dev.max_compute_units == 1
    for everything in (0, -1, 1 << 20):
        assert acl.create_context(max_compute_units=everything).device == ctx.device


def test_cache_dir_goes_before_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("ACL_CACHE_DIR", str(tmp_path / "environment"))
    source = "kernel void nothing() {}"
    acl.create_context(cache_dir=tmp_path / "option").compile_context.build_program("nothing", source)
    assert [path.name for path in tmp_path.iterdir()] == ["option"]
    acl.create_context().compile_context.build_program("nothing", source)
    assert list(tmp_path.glob("environment/programs/*.bin"))


def test_acl_log_names_the_device_on_stderr(ctx):
    code, output, errors = outcome(start("acl.create_context()", ACL_LOG="info"))
    assert (code, output) == (0, "")
    assert f"acl: INFO: using {ctx.device.name}" in errors


def test_a_bad_acl_log_is_a_warning(monkeypatch):
    monkeypatch.setenv("ACL_LOG", "loud")
    with pytest.warns(acl.AclWarning, match="ACL_LOG is 'loud'"):
        acl.create_context()


def test_tensors_live_in_the_allocators_memory_and_give_it_back():
    allocator = CountingAllocator()
    with cpu_context(allocator=allocator) as ctx:
        a = ctx.tensor(square())
        out = square_gemm(ctx)(a, a)
        a.close()
        (memory,) = allocator.live.values()
        assert_equal(memory.view(np.float32)[:64].reshape(8, 8), square() @ square())
    out.close()
    assert (len(allocator.live), len(allocator.freed)) == (0, 2)


def test_the_allocator_gets_nothing_back_that_queued_work_needs():
    with acl.create_context(allocator=CountingAllocator()) as ctx:
        op, a, out = square_gemm(ctx), ctx.tensor(square()), ctx.create_tensor(SQUARE)
        with held_up(ctx.default_queue):
            op(a, a, out=out)
            a.close()
        assert_equal(out, square() @ square())


def test_on_a_discrete_device_the_allocator_backs_maps(create_discrete):
    allocator = CountingAllocator()
    with create_discrete(allocator=allocator) as ctx:
        with ctx.tensor(square()).map() as view:
            assert list(allocator.live) == [view.ctypes.data]
        del view
        assert not allocator.live


def test_an_allocator_that_fails_or_misaligns_gives_an_error_and_leaks_nothing():
    allocator = CountingAllocator(skew=4)
    with cpu_context(allocator=allocator) as ctx:
        with pytest.raises(acl.InvalidArgumentError, match="not aligned"):
            ctx.create_tensor(SQUARE)
        allocator.allocate = lambda size, alignment: 0
        with pytest.raises(acl.OutOfMemoryError, match="allocator could not give 256 bytes"):
            ctx.create_tensor(SQUARE)
        allocator.allocate = lambda size, alignment: bytearray(size)
        with pytest.raises(acl.InvalidArgumentError, match="must be an integer"):
            ctx.create_tensor(SQUARE)
        assert (ctx.refcount, ctx.memory_used, allocator.live) == (0, 0, {})
