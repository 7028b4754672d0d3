"""A file's qasymm8 trees choose the kernel, and the tuner and the benchmark take that type."""

import numpy as np
import pytest

import acl
import mlgo
from acl import ops, tuning
from acl.benchmark import Shape, measure
from acl.heuristics._selection import built_in_configs
from acl.kernels._registry import objection
from acl.kernels.gemm.upstream._family import NativeConfig, ReshapedOnlyRhsConfig

UPSTREAM = """<header>
gemm-version, [1,2,1]
ip-type, gpu
</header>
<heuristics-table>
0, g77, 9, qasymm8, best-performance, static, gemm-type, [m,n,k,b]
1, g77, 9, qasymm8, best-performance, static, gemm-config-native, [m,n,k,b]
2, g77, 9, qasymm8, best-performance, static, gemm-config-reshaped-only-rhs, [m,n,k,b]
</heuristics-table>
<heuristic, 0>
b, 0, var, m, <=, num, 4.0, 1, 2
l, 1, gemm-type, native
b, 2, var, m, <=, num, 20.0, 3, 4
l, 3, gemm-type, reshaped-only-rhs
l, 4, gemm-type, reshaped
</heuristic>
<heuristic, 1>
l, 0, gemm-config-native, [1,2,16]
</heuristic>
<heuristic, 2>
l, 0, gemm-config-reshaped-only-rhs, [4,4,16,4,1,1,0]
</heuristic>
"""


def chosen(context, rows, dtype):
    random = np.random.default_rng(rows)
    a, b = (random.integers(0, 256, shape).astype(dtype) for shape in ((rows, 72), (72, 19)))
    tensors = context.tensor(a), context.tensor(b)
    call = acl.fuse(lambda a, b: ops.matmul_integer(a, b)).compile(*tensors)
    np.testing.assert_array_equal(call(*tensors).numpy(), a.astype(int) @ b)
    (choice,) = call._program.plan(()).compiled.choices
    return choice.config, choice.source


def test_upstreams_trees_choose_for_signed_and_unsigned_codes(tmp_path):
    (path := tmp_path / "mali.mlgo").write_text(UPSTREAM)
    with acl.create_context(kernel_config_file=path, ip_target="g77") as context:
        assert chosen(context, 3, "uint8") == (NativeConfig(1, 2, 16), "file")
        assert chosen(context, 9, "int8") == (ReshapedOnlyRhsConfig(4, 4, 16, 4, True, True), "file")
        with pytest.warns(Warning, match="does not multiply 8-bit integers"):
            assert chosen(context, 21, "uint8")[1] == "built-in"


@pytest.mark.parametrize(
    "facts",
    [
        *({"is_cpu": True, "vector_width": n} for n in (4, 8, 16)),
        *({"sm_version": n} for n in (0, 61, 75, 86, 90)),
    ],
    ids=str,
)
def test_the_shipped_trees_answer_for_every_device(facts):
    sizes = {"max_work_group_size": 1024, "local_memory": 48 << 10, "global_memory": 1 << 30}
    device = acl.DeviceInfo(name="Any", compute_units=8, max_allocation=1 << 28, **sizes, **facts)
    for m in 1, 100, 5000:
        first = next(built_in_configs(device, "qasymm8", {"m": m, "n": 512, "k": 512, "b": 1}))
        assert objection(first, acl.DataType.INT8, device) is None


def test_the_benchmark_checks_exactly(ctx):
    result = measure(ctx, Shape(m=21, n=19, k=72), "qasymm8", seconds=0.001)
    assert not result.failures
    assert [side.error for side in result.sides.values()] == [0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("upstream", [False, True])
def test_a_tuned_file_has_qasymm8_trees_that_are_obeyed(tmp_path, upstream):
    problems = [tuning.Problem(21, 19, 72, dtype="qasymm8", const_rhs=flag) for flag in (False, True)]
    goal = tuning.Goal(standalone=not upstream, upstream=upstream, target="test")
    (result,) = tuning.tune(problems, 12, goal=goal)
    assert not result.failures
    assert {tree.dtype for tree in result.heuristics.trees} == {"qasymm8"}
    mlgo.dump(result.heuristics, tmp_path / "tuned.mlgo")
    with acl.create_context(kernel_config_file=tmp_path / "tuned.mlgo", ip_target="test") as context:
        assert chosen(context, 21, "int8")[1] == "file"
