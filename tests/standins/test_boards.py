"""What is generated for GPUs that are not here."""

import dataclasses
import re

import numpy as np
import pytest
from quantized.weights import weights
from reference import assert_close, random, wide
from standins.boards import ADRENO, GFX1035, MALI, TGLLP, other_kinds, products, quantised

import acl
from acl.core import EXTRAS, Image, with_fast_math
from acl.heuristics import built_in_files
from acl.runtime import program_text
from acl.samples import Sample, compiled_for

BOARDS = pytest.mark.parametrize("board", [MALI, ADRENO, TGLLP, GFX1035], ids=lambda each: each.ip_target)
LAYER = Sample("gemm", "m=784 n=128 k=1152", "f16", "convolution")


def extras_of(sample, board):
    return sum((each.extras for each in compiled_for(sample, board).launches), ())


def has_local_arrays(launch):
    return bool(re.search(r"^ +local \w", launch.source, re.MULTILINE))


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16", "qasymm8"])
def test_mali_keeps_its_tiles_in_registers(dtype):
    """With up to 4 rows, work items share k, and add up their sums in local memory at the end."""
    for sample in products(dtype) + (quantised(dtype) if dtype != "qasymm8" else []):
        compiled = compiled_for(sample, MALI)
        if any(map(has_local_arrays, compiled.launches)):
            assert sample.query.get("m", sample.query.get("rows")) <= 4, str(sample)
            assert compiled.choices[-1].config.family in ("skinny", "quantized-stream")
    assert any(map(has_local_arrays, compiled_for(LAYER, GFX1035).launches))


def test_mali_needs_no_local_memory_for_windows_maps_or_attention_over_many_queries():
    for sample in other_kinds("f16")[::3]:
        is_shared = sample.kind == "reduce" or sample.form == "mean"
        if not is_shared and sample.query.get("heads", 513) * sample.query.get("queries", 1) > 512:
            assert not any(map(has_local_arrays, compiled_for(sample, MALI).launches)), str(sample)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("vendor", "name", "family"), [("ARM", MALI.name, "native"), ("QUALCOMM", "", "tiled")]
)
def test_quantised_weights_in_other_views(fresh, vendor, name, family):
    fresh._engine.info = dataclasses.replace(
        fresh.device, is_cpu=False, sm_version=0, vendor=vendor, name=f"{fresh.device.name} {name}"
    )
    (q, values), x = weights(fresh, "uint4-32", (67, 90)), random((9, 90))
    for function in (lambda x, q: x[:, :67] @ q), (lambda x, q: x[:, 3:] @ q[1:, 3:].T):
        product = acl.fuse(function)
        assert_close(product(a := fresh.tensor(x), q).numpy(), function(wide(x), values))
        assert [each.config.family for each in product.explain(a, q).kernels] == [f"quantized-{family}"]


@pytest.mark.parametrize(
    ("board", "extras"),
    [(MALI, ("image-2d",)), (ADRENO, ("image-2d",)), (TGLLP, ("sub-groups",)), (GFX1035, ())],
    ids=["mali", "adreno", "intel", "amd"],
)
def test_a_layer_uses_what_suits_the_board_and_f16_arithmetic_only_under_fast_maths(board, extras):
    assert extras_of(LAYER, board) == extras
    fast = with_fast_math(board, True)
    assert extras_of(LAYER, fast) == ("half",) * bool(extras) + extras
    assert extras_of(dataclasses.replace(LAYER, dtype="f32"), fast) == extras


def test_an_image_lies_within_its_buffer_and_has_a_pitch_that_mali_takes():
    compiled = compiled_for(dataclasses.replace(LAYER, features="m=99 n=44 k=72"), MALI)
    (image,) = (each for each in compiled.launches[-1].arguments if isinstance(each, Image))
    assert image.width % 64 == 0
    assert 2 * 44 * 72 <= 8 * image.width * image.height <= compiled.sizes[image.buffer]


@BOARDS
def test_every_extra_is_put_to_a_trial(board):
    for sample in LAYER, dataclasses.replace(LAYER, dtype="qasymm8"), *quantised("f16")[::2]:
        compiled = compiled_for(sample, with_fast_math(board, True))
        used = {each for launch in compiled.launches for each in launch.extras}
        assert {name for name, _ in compiled.trials} == used <= set(EXTRAS)


def test_the_boards_trees_say_that_they_are_unmeasured():
    marked = {each.stem for each in built_in_files() if each.read_text().startswith("# UNMEASURED")}
    assert marked >= {"mali", "adreno", "intel", "amd"}


def test_fma_is_replaced_where_it_is_slow_but_not_in_division_or_a_users_kernel():
    launch = compiled_for(Sample("reduce", "outer=7 length=1003", "f32", "layer-norm"), ADRENO).launches[0]
    division, _, kernel = program_text(launch, ADRENO, False)[0].partition("#define fma(")
    assert "fma(-rough" in division
    assert launch.source in kernel
    assert "#define fma(" not in program_text(launch, MALI, False)[0]
    assert "#define fma(" not in program_text(dataclasses.replace(launch, users_own=True), ADRENO, False)[0]


ARM_DOT = """
#define ARM_DOT(type, sums) __attribute__((overloadable)) sums arm_dot_acc(type a, type b, sums sum) \\
    { return sum + (a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w); }
ARM_DOT(char4, int) ARM_DOT(uchar4, uint)
"""


@pytest.mark.parametrize(
    ("left", "right", "prefix"),
    [
        ("uint8", "int8", ARM_DOT),
        pytest.param("int8", "uint8", ARM_DOT, marks=pytest.mark.slow),
        pytest.param("int8", "int8", "", marks=pytest.mark.slow),
    ],
    ids=["u8-s8", "s8-u8", "claimed-but-missing"],
)
def test_arms_dot_product_takes_mixed_signs(fresh, monkeypatch, left, right, prefix):
    """The built-in is written out here as the extension defines it."""
    facts = {
        "is_cpu": False,
        "sm_version": 0,
        "vnni_width": 0,
        "name": MALI.name,
        "extensions": MALI.extensions,
    }
    fresh._engine.info, quirks = dataclasses.replace(fresh.device, **facts), fresh.compile_context._quirks
    monkeypatch.setattr(quirks, "adapted", lambda source, info: prefix * ("arm_dot" in source) + source)
    rng = np.random.default_rng(0)
    x, w = (rng.integers(0, 256, shape).astype(t) for shape, t in (((9, 64), left), ((64, 12), right)))
    product = acl.fuse(lambda x, w: acl.ops.matmul_integer(x, w))
    a, b = fresh.tensor(x), fresh.tensor(w)
    np.testing.assert_array_equal(product(a, b).numpy(), x.astype(int) @ w.astype(int))
    assert product.compile(a, b)._recipe().launches[-1].extras == ("dot",) * bool(prefix)
