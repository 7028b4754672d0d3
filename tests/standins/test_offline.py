"""The default kernels for an AMD and an Intel GPU, through those GPUs' own compilers."""

import pytest
from standins.boards import GFX1035, MALI, TGLLP, other_kinds, products, quantised
from standins.compilers import for_amd, for_intel

import acl
from acl.core import with_fast_math
from acl.runtime import program_text
from acl.samples import Sample, compiled_for

pytestmark = pytest.mark.slow


@pytest.fixture(params=[(GFX1035, for_amd), (TGLLP, for_intel)], ids=["gfx1035", "tgllp"])
def needs(request, standin, tmp_path):
    """Gives what each distinct kernel of the samples needs, by the first sample that has it."""
    (device, compile), tools = request.param, standin("tools")

    def of(samples, config=None, fast_math=False):
        texts = {}
        for sample in samples:
            compiled = compiled_for(sample, with_fast_math(device, fast_math), config)
            for launch in compiled.launches:
                name = f"{launch.name} of {sample}, under {[str(each.config) for each in compiled.choices]}"
                texts.setdefault(program_text(launch, device, fast_math)[:2], name)
        return {name: compile(*text, tools, tmp_path) for text, name in texts.items()}

    return of


def spilling(found):
    assert found
    assert all(each.registers for each in found.values())
    return {name: each for name, each in found.items() if each.spilled}


@pytest.mark.parametrize("dtype", ["f32", "f16", "qasymm8"])
def test_products_do_not_spill(needs, dtype):
    assert spilling(needs(products(dtype) + (quantised(dtype) if dtype != "qasymm8" else []))) == {}


def test_products_in_f16_arithmetic_do_not_spill(needs):
    assert spilling(needs(products("f16")[4:] + quantised("f16")[4:6], fast_math=True)) == {}


def test_other_kinds_do_not_spill(needs):
    """Every built-in sample, in f32 and f16 by turns."""
    assert spilling(needs(other_kinds("f32")[::2] + other_kinds("f16")[1::2])) == {}


def test_malis_attention_over_many_queries_does_not_spill(needs):
    """No compiler for Mali is at hand, so these stand in for it."""
    samples = [Sample("attention", f"heads=8 queries=512 keys=512 size={size}", "f16") for size in (64, 128)]
    (config,) = {compiled_for(each, MALI).choices[-1].config for each in samples}
    assert spilling(needs(samples, config)) == {}


def test_a_tile_that_is_too_large_is_seen_to_spill(needs):
    huge = acl.configs.NativeConfig(8, 16, 16)
    assert spilling(needs([Sample("gemm", "m=512 n=512 k=512", "f32")], huge))


def test_amd_multiplies_codes_with_v_dot4(standin, tmp_path):
    launch = compiled_for(Sample("gemm", "m=512 n=512 k=512", "qasymm8"), GFX1035).launches[-1]
    for_amd(*program_text(launch, GFX1035, False)[:2], standin("tools"), tmp_path)
    assert "v_dot4" in (tmp_path / "kernel.s").read_text()
