"""The kernel tests again, in a child process on each stand-in: Rusticl, and PoCL on an emulated aarch64."""

import re
from collections import Counter

import pytest
from standins.compilers import tool

from acl.kernels import FAMILIES, KINDS

pytestmark = pytest.mark.slow

BRIEFLY = "tests/standins/briefly.py"
NVIDIA_ONLY = {name for name, family in FAMILIES.items() if family.trial}
PORTABLE = [(kind.name, name) for kind in KINDS.values() for name in kind.families if name not in NVIDIA_ONLY]


def edges(kind, family):
    """The test of a family against float64 NumPy, on all its small samples and with NaN around them."""
    if family == "gemv":  # it takes none of those
        return "tests/fusion/test_gemv.py::test_a_nan_among_the_weights_spoils_only_its_own_column"
    if kind == "quantized":
        return f"tests/quantized/test_weight_families.py::test_edges_and_short_last_blocks[{family}]"
    return f"tests/kernels/test_registry.py::test_edges[{kind}-{family}-native]"


def run_tests(python, tests, **variables):
    """None may be skipped."""
    output = python("-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider", *tests, **variables)
    assert re.fullmatch(r"\d+ passed in .*", output.splitlines()[-1]), output


@pytest.mark.parametrize("kind", KINDS)
def test_every_family_for_gpus_on_rusticl(on_rusticl, kind):
    families = [name for of, name in PORTABLE if of == kind and FAMILIES[name].suits != "cpu"]
    run_tests(on_rusticl, [edges(kind, each) for each in families])


def test_images_sub_groups_and_f16_arithmetic_on_rusticl(on_rusticl):
    run_tests(on_rusticl, ["tests/standins/test_extras.py"])


def test_quantised_weights_in_other_views_on_rusticl(on_rusticl):
    run_tests(on_rusticl, ["tests/standins/test_boards.py::test_quantised_weights_in_other_views"])


def test_division_is_exact_on_rusticl(on_rusticl):
    run_tests(
        on_rusticl, ["tests/fusion/test_accuracy.py::test_division_and_square_roots_are_numpys_bit_for_bit"]
    )


def inner_loops(library):
    """How often each instruction occurs, in each loop that holds no other."""
    text = tool("llvm-objdump-15", "-d", "--no-show-raw-insn", "--mattr=+dotprod", library)
    code = [(int(at, 16), *rest) for at, *rest in re.findall(r"^ +(\w+):\s+(\S+)(.*)$", text, re.MULTILINE)]
    loops = [
        range(start, at + 1)
        for at, name, operands in code
        if re.fullmatch(r"b|b\..*|[ct]bn?z", name)
        and (start := int(re.search(r"0x(\w+) <", operands)[1], 16)) <= at
    ]
    inner = (x for x in loops if not any(y != x and y.start in x and y[-1] in x for y in loops))
    return [Counter(name for at, name, _ in code if at in loop) for loop in inner]


# For each family that multiplies on CPUs: a type, its kernel, and the instruction that must do that.
ON_ARM = {
    "gemm:cpu": ("f32", "gemm_cpu", "fmla"),
    "gemm:cpu-skinny": ("f16", "gemm_cpu_skinny", "fmla"),
    "gemm:cpu-integer": ("qasymm8", "gemm_cpu_integer", "sdot"),
    "gemm:winograd": ("f32", "winograd", "fmla"),
    "attention:attention-cpu": ("f32", "attention_cpu", "fmla"),
    "attention:attention-cpu-few": ("f16", "attention_few", "fmla"),
    "depthwise:window": ("f32", "fused_window", "fmla"),
    "quantized:quantized-cpu": ("f32", "gemm_cpu", "fmla"),
    "quantized:quantized-cpu-few": ("f32", "quantized_cpu_few", "fmla"),
}
FOR_CPUS = [f"{kind}:{name}" for kind, name in PORTABLE if FAMILIES[name].suits != "gpu"]


@pytest.mark.parametrize("share", range(3))
def test_every_family_for_cpus_on_aarch64(on_aarch64, tmp_path, share):
    """In few processes, since the emulator is slow to start one. PoCL's cache keeps the machine code."""
    assert {each for each in FOR_CPUS if FAMILIES[each.split(":")[1]].suits == "cpu"} <= set(ON_ARM)
    families = FOR_CPUS[share::3]
    checks = [f"{each}:{ON_ARM.get(each, ['f32'])[0]}" for each in families]
    caches = {"POCL_CACHE_DIR": str(tmp_path), "ACL_CACHE_DIR": str(tmp_path / "acl")}
    assert on_aarch64(BRIEFLY, *checks, **caches).split() == checks
    for _, kernel, instruction in (ON_ARM[each] for each in families if each in ON_ARM):
        found = [inner_loops(each) for each in tmp_path.glob(f"*/*/{kernel}/*/*.so")]
        arithmetic = [loop for loops in found for loop in loops if loop[instruction]]
        assert arithmetic, kernel
        assert not [loop for loop in arithmetic if loop["bl"] or loop["blr"]], kernel


def test_mixed_signs_division_and_f16_on_aarch64(on_aarch64):
    assert on_aarch64(BRIEFLY, "arithmetic") == "arithmetic\n"
