"""On PoCL, acl's kernels declare the built-in functions that they call."""

import numpy as np
import pytest

import acl
from acl.core._recipe import Launch, Pointer, Recipe
from acl.runtime._runner import RecipeRunner
from acl.writer import KernelWriter

EACH_FORM = """get_global_id barrier exp pow fmin fma isnan abs mul_hi any min clamp select convert_int
convert_uchar4_sat_rte vload3 vstore16 vload_half vload_half8 vstore_half_rte vstore_half2"""


@pytest.fixture
def pocl(tmp_path):
    with acl.create_context(cache_dir=tmp_path) as ctx:
        if not ctx.compile_context._quirks.shortcut("", "", ctx.device):
            pytest.skip("it needs PoCL on a CPU")
        yield ctx


def applied(ctx, function, values):
    source = f"kernel void apply(global float *x)\n{{ x += get_global_id(0); *x = {function}(*x); }}"
    recipe = Recipe((Launch("apply", source, len(values), 1, (Pointer("x"),)),))
    x = ctx.tensor(np.array(values, np.float32))
    RecipeRunner(ctx._engine, [], ["x"], lambda layouts, device: recipe).run(ctx._engine.stream, [x._body])
    return x.numpy()


def test_the_declarations_agree_with_the_drivers_own(pocl):
    """Beside the header, one whose result type differs from the header's is an error."""
    source = f"// {'() '.join(EACH_FORM.split())}()\nkernel void nothing(global int *x) {{}}"
    declared, _ = pocl.compile_context._quirks.shortcut(source, "", pocl.device)
    assert all(f" {name}(" in declared.removesuffix(source) for name in EACH_FORM.split())
    pocl.compile_context.build_program("both", declared)
    with pytest.raises(acl.BuildError):
        pocl.compile_context.build_program("both", declared.replace("uint4 abs(int4)", "int4 abs(int4)"))


def test_an_unlisted_built_in_works_and_is_logged(pocl, caplog):
    np.testing.assert_allclose(applied(pocl, "sqrt", [4, 9]), [2, 3], rtol=1e-6)
    assert not caplog.records
    np.testing.assert_allclose(applied(pocl, "cbrt", [8, 27]), [2, 3], rtol=1e-6)
    assert "whole header" in caplog.text
    caplog.clear()


def test_an_error_names_the_line_and_options_of_the_source_itself(pocl):
    with pytest.raises(acl.BuildError, match=r":2:\d+:.*no_such") as caught:
        applied(pocl, "no_such", [1])
    assert caught.value.options == "-w -cl-fp32-correctly-rounded-divide-sqrt"
    assert caught.value.source_path.read_text().startswith("kernel void apply")


def test_a_users_kernel_may_call_any_built_in_without_noise(pocl, capfd):
    writer = KernelWriter()
    x = writer.declare_tensor_argument("x", "float32", ndim=1)
    writer.op_write_raw_code("{{x}}[0] = cbrt({{x}}[0]);", {"x": x}, writes=[x])
    values = pocl.tensor(np.array([64], np.float32))
    acl.KernelOperator(pocl, writer.emit_kernel("root"), 1)(values)
    np.testing.assert_allclose(values.numpy(), [4], rtol=1e-6)
    assert capfd.readouterr().err == ""
