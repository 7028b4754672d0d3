"""Images, sub-groups, f16 arithmetic and dot products, on a device that has them. Rusticl has them all."""

import dataclasses
from contextlib import contextmanager

import numpy as np
import pytest
from quantized.weights import weights
from reference import Guarded, assert_close, random, small_integers, wide
from standins.boards import ADRENO, GFX1035, MALI, TGLLP

import acl
from acl.core import EXTRAS, with_fast_math, without
from acl.runtime import every_verdict
from acl.samples import Sample, choice_for, error_of, tolerance_of

IMAGE = "h0=3, export_cl_image=1"
SHAPES = [(3, 5, 7), (37, 131, 259), (9, 301, 31)]


@contextmanager
def having(*extras, lacking=(), **options):
    with acl.create_context(enable_fast_math="half" in extras, **options) as ctx:
        if any(without(ctx.device, each) == ctx.device for each in extras) or ctx.device.is_cpu:
            pytest.skip(f"it needs a GPU with {', '.join(extras)}")
        for each in lacking:
            ctx._engine.info = without(ctx._engine.info, each)
        yield ctx


def extras_of(gemm):
    return {each for launch in gemm._recipe().launches for each in launch.extras}


def exact_product(ctx, config, dtype, shape, batch=(), constant=True):
    """Gives the operator, once it has been right."""
    m, n, k = shape
    x, w = small_integers((*batch, m, k), dtype, 1), small_integers((*batch, k, n), dtype, 2)
    a, b, out = (
        Guarded(ctx, each, padding=2, offset=3) for each in (x, w, np.zeros((*batch, m, n), x.dtype))
    )
    descriptors = {name: each.tensor.descriptor for name, each in {"a": a, "b": b, "out": out}.items()}
    gemm = acl.Gemm(ctx, **descriptors, constant_rhs=constant, config=config)
    gemm(a.tensor, b.tensor, out=out.tensor)
    np.testing.assert_array_equal(wide(out.read()), wide(x) @ wide(w), f"{config} at {shape}")
    return gemm


@pytest.mark.parametrize(
    ("image", "dtype", "config"),
    [
        ("image-2d", "float32", f"reshaped-only-rhs [interleave_rhs=1, {IMAGE}]"),
        ("image-2d", "float16", f"reshaped-only-rhs [n0=3, k0=8, transpose_rhs=1, {IMAGE}]"),
        ("image-1d", "bfloat16", f"reshaped [m0=2, n0=8, k0=2, {IMAGE}]"),
        ("image-1d", "float32", f"reshaped [k0=4, transpose_rhs=1, interleave_rhs=1, {IMAGE}]"),
    ],
)
def test_weights_are_read_through_an_image(image, dtype, config):
    with having(image, lacking=["image-2d"] * (image == "image-1d")) as ctx:
        for shape in SHAPES:
            gemm = exact_product(ctx, config, dtype, shape, batch=(2,))
            assert (extras_of(gemm), gemm.notes) == ({image}, ())


def test_an_image_gives_the_bits_of_a_buffer_and_follows_new_weights():
    with having("image-2d") as ctx:
        a = ctx.tensor(random((5, 40)))
        plain, imaged = (
            acl.Gemm(
                ctx, a.descriptor, a.T.descriptor, constant_rhs=True, config=f"reshaped-only-rhs [{each}]"
            )
            for each in ("h0=3", IMAGE)
        )
        for seed in range(3):
            w = random((5, 40), seed=seed)
            w[0, 0], w[1, 1] = np.inf, np.nan
            b = ctx.tensor(w).T
            for each in (plain, imaged):
                each.prepare(b)
            np.testing.assert_array_equal(imaged(a).numpy(), plain(a).numpy())


def test_what_no_image_can_hold_is_read_from_a_buffer_with_a_note():
    with having("image-2d") as ctx:
        config = f"reshaped-only-rhs [{IMAGE}]"
        varying = exact_product(ctx, config, "float32", SHAPES[1], constant=False)
        ctx._engine.info = dataclasses.replace(ctx.device, image_rows=2, image_pixels=2048)
        for gemm in (varying, exact_product(ctx, config, "float32", SHAPES[1])):
            assert not extras_of(gemm)
            assert "read from a buffer" in gemm.notes[0]


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ("quantized-stream [m0=2, slices=2, stages=2, export_cl_image=1]", "q6_k"),
        ("quantized-native [m0=3, export_cl_image=1]", "q5_k"),
        ("quantized-native [m0=3, export_cl_image=1]", "q8_0"),
        ("quantized-native [lanes=16, export_cl_image=1]", "int4-16"),
    ],
)
def test_quantised_weights_are_read_through_an_image(config, name):
    with having("image-1d", "sub-groups") as ctx:
        q, values = weights(ctx, name, (77, 203 if name == "int4-16" else 512))
        x = random((7, values.shape[1]))
        gemm = acl.Gemm(ctx, ctx.tensor(x).descriptor, q.T.descriptor, config=config)
        assert_close(gemm(Guarded(ctx, x).tensor, q.T).numpy(), wide(x) @ values.T)
        assert "image-1d" in extras_of(gemm)


@pytest.mark.parametrize(
    ("fields", "constant"),
    [("m0=8, lanes=32, export_cl_image=1", True), ("m0=3, n0=2, k0=8, lanes=8, split_k=3", False)],
)
def test_a_sub_group_shares_the_left_matrix(fields, constant):
    with having("sub-groups") as ctx:
        for shape in SHAPES:
            assert "sub-groups" in extras_of(
                exact_product(ctx, f"sub-group [{fields}]", "float32", shape, (2,), constant)
            )


@pytest.mark.parametrize("size", ["2", "64"], ids=["smaller-than-the-tile", "wider-than-the-patch"])
def test_a_sub_group_of_an_unsuitable_size_shares_nothing(monkeypatch, size):
    with having("sub-groups") as ctx:
        faults = f"#define get_max_sub_group_size() {size}\n#define sub_group_broadcast(x, lane) 7\n"
        prefix_sources(monkeypatch, ctx, faults)
        assert extras_of(exact_product(ctx, "sub-group []", "float32", SHAPES[1])) == {"sub-groups"}


@pytest.mark.parametrize(
    "config", ["native [k0=3]", f"reshaped-only-rhs [k0=8, {IMAGE}]", "reshaped []", "sub-group [split_k=2]"]
)
def test_fast_maths_computes_in_f16_but_keeps_long_sums(config):
    with having("half", "sub-groups") as ctx:
        x, w = random((9, 4099), "float16", 1), random((4099, 35), "float16", 2)
        x[0], w[:, 0] = 1, 1  # a sum in f16 alone would stop at 2048
        a, b = ctx.tensor(x), ctx.tensor(w)
        gemm = acl.Gemm(ctx, a.descriptor, b.descriptor, constant_rhs=True, config=config)
        result = gemm(a, b).numpy()
        assert "half" in extras_of(gemm)
        assert result[0, 0] == 4100
        assert_close(result[1:], (wide(x) @ wide(w))[1:], 2e-3)


def test_fast_maths_multiplies_quantised_weights_in_f16():
    with having("half") as ctx:
        (q, values), x = weights(ctx, "q4_0", (70, 512)), random((19, 512), "float16")
        gemm = acl.Gemm(ctx, ctx.tensor(x).descriptor, q.T.descriptor, config="quantized-native []")
        assert_close(gemm(ctx.tensor(x), q.T).numpy(), wide(x) @ values.T, 2e-3)
        assert extras_of(gemm) == {"half"}


def prefix_sources(monkeypatch, ctx, text):
    """Plays a driver whose built-ins are as `text` defines them."""
    quirks = ctx.compile_context._quirks
    adapted = quirks.adapted
    monkeypatch.setattr(quirks, "adapted", lambda source, info: text + adapted(source, info))


@pytest.mark.parametrize("fault", ["(float4)7", "no such thing"], ids=["wrong", "unbuildable"])
def test_images_that_fail_give_way_to_buffers(monkeypatch, tmp_path, caplog, fault):
    with having("image-2d", "image-1d", cache_dir=tmp_path) as ctx:
        prefix_sources(monkeypatch, ctx, f"#define read_imageui(image, at) as_uint4({fault})\n")
        gemm = exact_product(ctx, f"reshaped-only-rhs [{IMAGE}]", "float32", SHAPES[0])
        assert not extras_of(gemm)
        assert "the image-2d kernels failed their trial" in caplog.text


def test_a_driver_that_makes_no_2d_image_of_a_buffer_gets_a_1d_one(monkeypatch, tmp_path):
    def image_over(block, image, real=acl.runtime._plan.image_over):
        return real(block, dataclasses.replace(image, width=1 << 30) if image.height else image)

    with having("image-2d", "image-1d", cache_dir=tmp_path) as ctx:
        monkeypatch.setattr("acl.runtime._plan.image_over", image_over)
        assert extras_of(exact_product(ctx, f"reshaped-only-rhs [{IMAGE}]", "float32", SHAPES[0])) == {
            "image-1d"
        }


def test_sub_groups_that_fail_give_way_to_another_family(monkeypatch, tmp_path):
    with having("sub-groups", cache_dir=tmp_path) as ctx:
        ctx._engine.info = dataclasses.replace(ctx.device, name=TGLLP.name, vendor=TGLLP.vendor)
        prefix_sources(monkeypatch, ctx, "#define sub_group_broadcast(x, lane) (x)\n")
        assert exact_product(ctx, None, "float32", SHAPES[1]).config.family == "tiled"
        with pytest.raises(acl.UnsupportedConfigError, match="failed their trial"):
            exact_product(ctx, "sub-group []", "float32", SHAPES[1])


def test_a_description_has_a_verdict_on_each_extra():
    with having(*(each for each in EXTRAS if each != "half")) as ctx:
        verdicts = every_verdict(ctx._engine)
        has_half = with_fast_math(ctx.device, True).allows_half
        assert {name for name, _ in verdicts} >= set(EXTRAS) - (set() if has_half else {"half"})
        assert not any(verdicts.values())


@pytest.mark.parametrize("board", [MALI, ADRENO, TGLLP, GFX1035], ids=lambda each: each.ip_target)
def test_the_choices_of_a_boards_trees_are_right(board):
    samples = [
        Sample("gemm", "m=70 n=132 k=72", "f32"),
        Sample("gemm", "m=70 n=100 k=72", "f16", "convolution"),
        Sample("gemm", "m=30 n=100 k=144", "qasymm8", "convolution"),
        Sample("quantized", "rows=1 columns=43 depth=128", "f32"),
        Sample("quantized", "rows=19 columns=43 depth=128", "f16"),
    ]
    with having("sub-groups", "image-1d") as ctx:
        ctx._engine.info = dataclasses.replace(ctx.device, name=board.name, vendor=board.vendor)
        for sample in samples:
            assert choice_for(sample, ctx._engine.info).config == choice_for(sample, board).config
            assert error_of(ctx, sample) <= tolerance_of(sample), str(sample)
        assert not ctx._engine.unbuildable
        assert not any(ctx._engine.trials.values())
