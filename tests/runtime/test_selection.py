"""Which config serves: an explicit one, the user's file's, or the built-in one."""

import dataclasses

import pytest
from reference import small_integers
from runtime.support import NATIVE, SQUARE, assert_equal, square, square_gemm

import acl
from acl.kernels.gemm.upstream._family import NativeConfig, ReshapedConfig, ReshapedOnlyRhsConfig

UPSTREAM = """\
<header>
gemm-version, [1,2,1]
ip-type, gpu
</header>
<heuristics-table>
0, g76, 8, f32, best-performance, static, gemm-type, [m,n,k,b]
1, g76, 8, f32, best-performance, static, gemm-config-native, [m,n,k,b]
2, g76, 8, f32, best-performance, static, gemm-config-reshaped-only-rhs, [m,n,k,b]
3, g76, 8, f32, best-performance, static, gemm-config-reshaped, [m,n,k,b]
</heuristics-table>
<heuristic, 0>
b, 0, var, b, >, num, 1.0, 1, 2
l, 1, gemm-type, reshaped
b, 2, var, m, <, num, 8.0, 3, 4
l, 3, gemm-type, native
l, 4, gemm-type, reshaped-only-rhs
</heuristic>
<heuristic, 1>
l, 0, gemm-config-native, [2,4,1]
</heuristic>
<heuristic, 2>
l, 0, gemm-config-reshaped-only-rhs, [2,4,2,2,1,0,1]
</heuristic>
<heuristic, 3>
l, 0, gemm-config-reshaped, [2,4,2,3,2,0,1,1,0]
</heuristic>
"""


def leaves(by_target):
    """A version 2 file with one leaf for each target."""
    lines = ["<header>", "gemm-version, [2,0,0]", "ip-type, gpu", "</header>", "<heuristics-table>"]
    for i, target in enumerate(by_target):
        lines.append(f"{i}, {target}, 1, f32, best-performance, static, gemm-config, [m,n,k,b]")
    lines.append("</heuristics-table>")
    for i, leaf in enumerate(by_target.values()):
        lines += [f"<heuristic, {i}>", f"l, 0, gemm-config, {leaf}", "</heuristic>"]
    return "\n".join(lines)


@pytest.fixture
def obeying(tmp_path):
    def create(text, **options):
        (tmp_path / "mine.mlgo").write_text(text)
        return acl.create_context(kernel_config_file=tmp_path / "mine.mlgo", **options)

    return create


def choice(ctx, config=None):
    """The config and its source, once it has given the right answer."""
    op, a = square_gemm(ctx, config=config), ctx.tensor(square())
    assert_equal(op(a, a), square() @ square())
    return op.config, op.config_source


def test_explicit_then_file_then_built_in(ctx, obeying):
    mine = obeying(leaves({ctx.ip_target: "native [m0=2, k0=1]"}))
    assert list(mine.mlgo.targets) == [ctx.ip_target]
    assert choice(mine, NATIVE) == choice(mine, str(NATIVE)) == (NATIVE, "explicit")
    assert choice(mine) == (NativeConfig(2, 4, 1), "file")
    assert choice(ctx)[1] == "built-in"
    empty_half = acl.TensorDescriptor((0, 0), "float16")
    assert acl.Gemm(mine, empty_half, empty_half).config_source == "built-in"


def test_editing_one_leaf_changes_the_config_and_the_kernel_and_not_the_answer(obeying):
    before = obeying(UPSTREAM, ip_target="g76")
    after = obeying(
        UPSTREAM.replace("4, gemm-type, reshaped-only-rhs", "4, gemm-type, native"), ip_target="g76"
    )
    assert choice(before) == (ReshapedOnlyRhsConfig(2, 4, 2, 2, True, False, True), "file")
    assert choice(after) == (NativeConfig(2, 4, 1), "file")
    old, new = (square_gemm(each, config=None) for each in (before, after))
    assert (len(old.kernels), len(new.kernels)) == (2, 1)
    assert old.kernels[-1].source != new.kernels[-1].source
    assert "export_cl_image" in old.notes[0]


def test_the_at_operator_obeys_the_file(obeying):
    ctx = obeying(leaves({"g76": "native [m0=2, k0=1]"}), ip_target="g76")
    a = ctx.tensor(square())
    assert_equal(a @ a, square() @ square())
    programs = ctx.compile_context.built_programs
    square_gemm(ctx, config=NativeConfig(2, 4, 1))
    assert ctx.compile_context.built_programs.keys() == programs.keys()


def test_upstream_trees_see_m_and_the_batch_as_the_user_stated_them(obeying):
    ctx = obeying(UPSTREAM, ip_target="g76")
    configs = [acl.Gemm(ctx, acl.TensorDescriptor(a, "f32"), SQUARE).config for a in ((4, 8), (3, 4, 8))]
    assert configs == [NativeConfig(2, 4, 1), ReshapedConfig(2, 4, 2, 3, 2, False, True, True, False)]


@pytest.mark.parametrize(("ip_target", "m0"), [("sm90", 4), ("sm80", 2)])
def test_targets_are_looked_up_from_specific_to_general(obeying, ip_target, m0):
    trees = {"gpu": "native [m0=1]", "nvidia": "native [m0=2, k0=1]", "sm90": "native [m0=4]"}
    ctx = obeying(leaves(trees), ip_target=ip_target)
    assert (ctx.ip_target, choice(ctx)[0].m0) == (ip_target, m0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (UPSTREAM.replace("var, m,", "var, q,"), r"mine\.mlgo:14:\d+: .*q.*built-in"),
        ("", r"mine\.mlgo.*built-in"),
        (leaves({}), r"mine\.mlgo.* no trees"),
        (UPSTREAM.replace("g76", "t600"), r"mine\.mlgo has trees for t600, but this device is .*ip_target="),
    ],
    ids=["syntax", "empty", "no trees", "other target"],
)
def test_a_file_that_cannot_serve_costs_a_warning_at_the_callers_line(ctx, obeying, text, message):
    with pytest.warns(acl.AclWarning, match=message) as caught:
        mine = obeying(text)
    assert [each.filename for each in caught] == [__file__]
    assert choice(mine) == choice(ctx)


def test_an_ip_target_with_no_file_costs_a_warning():
    with pytest.warns(acl.AclWarning, match="'g77' has no effect without a heuristics file"):
        acl.create_context(ip_target="g77").close()


def test_a_missing_file_costs_a_warning(ctx, tmp_path):
    with pytest.warns(acl.AclWarning, match=r"absent\.mlgo.*built-in"):
        mine = acl.create_context(kernel_config_file=tmp_path / "absent.mlgo")
    assert choice(mine) == choice(ctx)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("native [m0=9]", "m0 is 9, but must be 1 to 8"),
        ("native [depth=2]", "no field 'depth'"),
        ("systolic []", "no kernel family 'systolic'"),
        ("tiled [block_m=1024, block_n=1024, m0=4, n0=4]", "needs work-groups of 65536"),
        ("hopper []", "hopper .* cannot run on"),
    ],
)
def test_a_config_that_cannot_run_is_an_error_if_explicit_and_a_warning_from_a_file(
    ctx, obeying, config, message
):
    with pytest.raises(acl.UnsupportedConfigError, match=message):
        square_gemm(ctx, config=config)
    mine = obeying(leaves({ctx.ip_target: config}))
    with pytest.warns(acl.AclWarning, match=rf"mine\.mlgo: .*{message}.*using the built-in choice"):
        assert choice(mine) == choice(ctx)


def test_too_much_local_memory_is_caught_by_name(fresh):
    fresh._engine.info = dataclasses.replace(fresh.device, local_memory=1024)
    with pytest.raises(acl.UnsupportedConfigError, match=r"tiled .* local memory, and the device has 1024"):
        square_gemm(fresh, config="tiled []")


def test_built_in_blocks_shrink_to_fit_a_cpu_with_less_cache(fresh):
    if not fresh.ip_target.startswith("cpu-"):
        pytest.skip("needs a CPU that has tuned trees")
    a, b = small_integers((400, 1100), seed=1), small_integers((1100, 600), seed=2)
    configs = []
    for local_memory in (1 << 30, 1 << 17):
        fresh._engine.info = dataclasses.replace(fresh.device, local_memory=local_memory)
        op = acl.Gemm(fresh, *(acl.TensorDescriptor(each.shape, "float32") for each in (a, b)))
        configs.append(op.config)
    tuned, fitted = configs
    assert (fitted.m0, fitted.vectors) == (tuned.m0, tuned.vectors)
    assert fitted not in (tuned, acl.configs.CpuConfig())
    assert_equal(op(fresh.tensor(a), fresh.tensor(b)), a @ b)


def test_a_users_mistake_is_not_blamed_on_the_file(obeying):
    ctx = obeying(UPSTREAM, ip_target="g76")
    with pytest.raises(acl.InvalidArgumentError, match="may share memory"):
        acl.Gemm(ctx, SQUARE, SQUARE, out=acl.TensorDescriptor((8, 8), "float32", (0, 4)))
