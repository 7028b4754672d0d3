"""Build options, programs, and users' own kernels."""

import numpy as np
import pyopencl as cl
import pytest
from runtime.support import assert_equal, held_up, square, square_gemm

import acl

SCALE = """
#ifndef FACTOR
#define FACTOR 1
#endif
kernel void scale(global float *x, float y) { x[get_global_id(0)] = FACTOR * x[get_global_id(0)] + y; }
"""


def factor(ctx, kernel):
    t = ctx.tensor(np.ones(4, np.float32))
    ctx.default_queue.launch(kernel, 4, None, t, np.float32(0))
    return t.numpy()[3]


def test_build_options_are_a_sorted_set():
    options = acl.BuildOptions(["-DB", "-DA"])
    options.add_option("-DA")
    options.add_option_if(False, "-DNO")
    options.add_option_if(True, "-DC")
    options.add_options_if(False, ["-DNO"])
    options.add_options_if(True, ["-DD", ""])
    options.add_option_if_else(False, "-DNO", "-DE")
    assert str(options) == "-DA -DB -DC -DD -DE"
    assert options == {"-DA", "-DB", "-DC", "-DD", "-DE"}
    for bad in (3, [3], "-D\0"):
        with pytest.raises(acl.InvalidArgumentError, match="build option"):
            acl.BuildOptions(bad)


def test_queries_agree_with_the_driver(ctx):
    compiler, device = ctx.compile_context, ctx.cl_dev
    assert (compiler.context, compiler.device) == (ctx.cl_ctx, device)
    assert compiler.fp16_supported == ("cl_khr_fp16" in device.extensions)
    assert compiler.int64_base_atomics_supported == ("cl_khr_int64_base_atomics" in device.extensions)
    assert (compiler.compute_units, compiler.device_version) == (
        device.max_compute_units,
        device.version.strip(),
    )
    assert compiler.default_range in (None, (128, 1))
    kernel = compiler.create_kernel("scale", "mine", SCALE)
    assert 1 <= compiler.max_work_group_size(kernel) <= compiler.max_work_group_size()


def test_a_program_is_known_by_its_source_and_options_and_not_by_its_name(ctx):
    compiler = ctx.compile_context
    first = compiler.build_program("mine", SCALE, options=["-DFACTOR=2", "-DX"])
    assert compiler.build_program("mine", SCALE, options=["-DX", "-DFACTOR=2"]) is first
    assert factor(ctx, compiler.create_kernel("scale", "mine", SCALE, options=["-DX", "-DFACTOR=2"])) == 2
    assert factor(ctx, compiler.create_kernel("scale", "mine", SCALE)) == 1
    assert factor(ctx, compiler.create_kernel("scale", "mine", "#define FACTOR 3" + SCALE)) == 3


def test_headers_come_from_the_kernel_path_and_an_edit_is_seen(fresh, tmp_path):
    folder = tmp_path / "with space"
    (folder / "deep").mkdir(parents=True)
    (folder / "deep/outer.h").write_text('#pragma once\n#include "outer.h"\n#include "inner.h"\n')
    fresh.compile_context.kernel_path = folder
    for value in (4, 5):
        (folder / "deep/inner.h").write_text(f"#define FACTOR {value}")
        kernel = fresh.compile_context.create_kernel("scale", "mine", '#include "deep/outer.h"' + SCALE)
        assert factor(fresh, kernel) == value


def test_a_binary_loads_in_another_context(ctx, fresh):
    (binary,) = ctx.compile_context.build_program("mine", SCALE, options=["-DFACTOR=2", "-DX"]).binaries
    assert factor(fresh, fresh.compile_context.create_kernel("scale", "mine", binary, is_binary=True)) == 2
    with pytest.raises(acl.BuildError, match="cannot build 'junk'"):
        fresh.compile_context.build_program("junk", b"not a program" * 9, is_binary=True)


def test_built_programs_are_listed_added_and_cleared(ctx, fresh):
    compiler = fresh.compile_context
    program = compiler.build_program("mine", SCALE)
    compiler.add_built_program("alias", program)
    compiler.add_built_program("alias", compiler.build_program("mine", "#define FACTOR 3" + SCALE))
    assert compiler.built_programs["alias"] is program
    assert sum(key.startswith("mine#") for key in compiler.built_programs) == 2
    kernel = compiler.create_kernel("scale", "alias")
    assert kernel is not compiler.create_kernel("scale", "alias")
    compiler.clear_programs_cache()
    assert (compiler.built_programs, factor(fresh, kernel)) == ({}, 1)
    for call, message in (
        (lambda: compiler.create_kernel("scale", "alias"), "no built program is named 'alias'"),
        (lambda: compiler.create_kernel("shift", "mine", SCALE), "no kernel 'shift'; it has scale"),
        (lambda: compiler.add_built_program("raw", cl.Program(fresh.cl_ctx, SCALE)), "not built"),
        (lambda: ctx.compile_context.add_built_program("alias", program), "another OpenCL context"),
        (lambda: compiler.build_program("mine", SCALE.encode()), "is_binary=True"),
        (lambda: compiler.build_program("mine", SCALE, kernel_path=3), "kernel_path must be a path"),
    ):
        with pytest.raises(acl.InvalidArgumentError, match=message):
            call()


def test_a_build_error_has_the_log_the_options_and_the_source(ctx):
    source = "kernel void broken(global int *x) { *x = undeclared_name; }"
    with pytest.raises(acl.BuildError, match="undeclared_name") as caught:
        ctx.compile_context.build_program("broken", source, options="-DX")
    assert "undeclared_name" in caught.value.log
    assert (caught.value.options, caught.value.source_path.read_text()) == ("-DX", source)
    assert not any(key.startswith("broken") for key in ctx.compile_context.built_programs)


def test_only_a_compile_context_of_the_users_own_can_be_moved(ctx, fresh):
    own = acl.CompileContext(ctx.cl_ctx)
    own.build_program("mine", SCALE)
    own.set_context(fresh.cl_ctx)
    own.set_device(fresh.cl_dev)
    assert (own.context, own.built_programs) == (fresh.cl_ctx, {})
    assert factor(fresh, own.create_kernel("scale", "mine", SCALE)) == 1
    with pytest.raises(acl.InvalidStateError, match="set_cl_ctx"):
        ctx.compile_context.set_context(fresh.cl_ctx)


def test_a_users_kernel_is_ordered_with_operators_and_reaches_imports(each):
    kernel, y = each.compile_context.create_kernel("scale", "mine", SCALE), square(1)
    a, out, slow, other = (
        each.tensor(square()),
        each.import_array(y),
        each.create_queue(),
        each.create_queue(),
    )
    op = square_gemm(each)
    with held_up(slow):
        op(a, a, out=out, queue=slow)
        other.launch(kernel, 64, None, out, np.float32(2))
        other.finish()
        assert_equal(y, square() @ square() + 2)


def test_bad_launches(ctx, fresh):
    kernel, t, one = (
        ctx.compile_context.create_kernel("scale", "mine", SCALE),
        ctx.tensor(square()),
        np.float32(1),
    )
    for arguments, message in (
        ((kernel, 64, None, t), "takes 2 arguments, not 1"),
        ((kernel, 64, None, t, 1.0), "argument 1 of scale"),
        ((kernel, 64, None, t, np.float64(1)), "argument 1 of scale"),
        ((kernel, 8, None, t[1], one), "starts inside its buffer"),
        ((kernel, -1, None, t, one), "global_size"),
        ((kernel, 64, (8, 8), t, one), "local_size"),
        ((kernel, 1 << 20, 1 << 20, t, one), "work-groups of"),
        ((fresh.compile_context.create_kernel("scale", "mine", SCALE), 64, None, t, one), "another OpenCL"),
    ):
        with pytest.raises(acl.InvalidArgumentError, match=message):
            ctx.default_queue.launch(*arguments)
    ctx.default_queue.launch(kernel, 0, None, t, one)
    assert_equal(t, square())


@pytest.mark.parametrize("program", ["compiled", "cached"])
def test_pointers_and_numbers_of_one_size_are_told_apart(ctx, program):
    source = f"kernel void {program}(global float *x, long n) {{ x[get_global_id(0)] = n; }}"
    if program == "cached":
        ctx.compile_context.build_program("fill", source)
        ctx.compile_context.clear_programs_cache()
    kernel, t, n = (
        ctx.compile_context.create_kernel(program, "fill", source),
        ctx.tensor(square()),
        np.int64(4),
    )
    ctx.default_queue.launch(kernel, t.size, None, t, n)
    assert (t.numpy() == 4).all()
    try:
        kernel.get_arg_info(0, cl.kernel_arg_info.ADDRESS_QUALIFIER)
    except cl.Error:
        pytest.skip("the driver does not describe the parameters")
    for arguments in [(n, t), (t, t), (np.ones(2, np.float32), n), (None, n)]:
        with pytest.raises(acl.InvalidArgumentError, match=f"argument . of {program} is no"):
            ctx.default_queue.launch(kernel, t.size, None, *arguments)


def test_a_compiler_that_cannot_describe_parameters_still_builds(fresh, monkeypatch):
    compiler, build = fresh.compile_context, fresh.compile_context._build

    def choking(job):
        return build(job._replace(source="no OpenCL C") if "-cl-kernel-arg-info" in job.options else job)

    monkeypatch.setattr(compiler, "_build", choking)
    kernel = compiler.create_kernel("scale", "mine", SCALE, options="-DFACTOR=3 -DUNDESCRIBED")
    assert factor(fresh, kernel) == 3
