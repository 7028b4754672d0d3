"""`acl devices --check`, and the same cases within the limits of a small GPU."""

import dataclasses

import numpy as np
import pyopencl as cl
import pytest

import acl
from acl import tuning
from acl.cli._self_test import self_test
from acl.heuristics._selection import built_in_configs
from acl.kernels._registry import KINDS, objection
from acl.runtime._building import build_programs
from acl.samples import program_of

SMALL = {"is_cpu": False, "max_work_group_size": 256, "local_memory": 16 << 10, "sm_version": 0}


@pytest.fixture
def one_device(ctx, monkeypatch):
    found = [each for each in acl.devices() if each.cl_dev == ctx.cl_dev]
    monkeypatch.setattr(acl, "devices", lambda: found)


@pytest.mark.usefixtures("one_device")
def test_a_wrong_answer_and_an_error_are_reported_and_the_rest_pass(run, monkeypatch):
    def faulty(engine, form, inputs, config):
        if str(config).startswith("reshaped ["):
            raise acl.BuildError("the compiler\nrefused")
        if str(config).startswith("native"):
            right = form.function
            factor = 2 if inputs[0].dtype == "int8" else 1.001
            form = dataclasses.replace(form, function=lambda ops, *x: ops.multiply(right(ops, *x), factor))
        return program_of(engine, form, inputs, config)

    monkeypatch.setattr("acl.samples._compiling.program_of", faulty)
    monkeypatch.setattr("acl.cli._self_test.KINDS", {"gemm": KINDS["gemm"]})
    output = run("devices --check", status=1)
    assert [line for line in output.lines if "FAILED" in line] == [
        "gemm, f32, native error 1.0e-03, FAILED: the answer is wrong",
        "gemm, qasymm8, native error 1.0e+00, FAILED: the answer is wrong",
        "gemm, f32, reshaped FAILED: the compiler refused",
    ]
    assert sum(line.endswith("passed") for line in output.lines) >= 10
    assert "3 of the checks failed" in output.stderr


@pytest.mark.slow
@pytest.mark.usefixtures("one_device")
def test_every_check_passes(run):
    (device,) = run("devices --check --json").json
    assert device["versions"]["acl"] == acl.__version__
    assert {each["problem"] for each in device["checks"]} == {None}
    checked = {word for each in device["checks"] for word in each["name"].split(", ")}
    assert checked >= {*KINDS, "qasymm8", "native", "map", "window", "turn", "rows", "attention-plain"}


@pytest.mark.slow
def test_kernels_keep_within_a_small_gpu(ctx, monkeypatch):
    small = dataclasses.replace(ctx.device, vendor="", **SMALL)
    monkeypatch.setattr("acl.runtime._compile.describe", lambda _: small)
    with acl.create_context() as ctx:
        assert ctx.device.ip_target == "gpu"
        assert {each.problem for each in self_test(ctx)} == {None}
        images, weight, heads = (
            ctx.tensor(np.zeros(shape, np.float32))
            for shape in [(1, 56, 56, 64), (64, 3, 3, 64), (4, 512, 128)]
        )

        @acl.fuse
        def layers(images, weight, heads):
            attended = acl.ops.attention(heads, heads, heads)
            return acl.ops.conv2d(images, weight), acl.ops.softmax(attended.reshape(2, -1))

        launches = layers.compile(images, weight, heads)._recipe().launches
        for launch, program in zip(launches, build_programs(ctx._engine, launches), strict=True):
            assert launch.work_group_size <= 256
            kernel = cl.Kernel(program, launch.name)
            assert (
                kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, ctx.cl_dev) <= 16 << 10
            )


@pytest.mark.parametrize("name", ["Mali-G52", "Adreno 610", "Some GPU"])
def test_a_small_gpu_can_run_its_first_choice_for_any_shape(name):
    device = acl.DeviceInfo(
        name=name, compute_units=2, global_memory=1 << 31, max_allocation=1 << 29, **SMALL
    )
    for problem in tuning.spread(100, ["f32", "f16", "bf16"]):
        config = next(built_in_configs(device, problem.dtype, problem.query))
        assert objection(config, problem.data_type, device) is None
        assert config.family in (
            "skinny",
            *(("native", "reshaped-only-rhs") if "Mali" in name else ["tiled"]),
        )
