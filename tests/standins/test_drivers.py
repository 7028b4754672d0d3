"""The kernel tests again, in a child process on each stand-in: Rusticl, and PoCL on an emulated aarch64."""

import re
from collections import Counter

import pytest
from standins.compilers import tool

from acl.kernels import FAMILIES, KINDS

pytestmark = pytest.mark.slow

NVIDIA_ONLY = {name for name, family in FAMILIES.items() if family.trial}
PORTABLE = [(kind.name, name) for kind in KINDS.values() for name in kind.families if name not in NVIDIA_ONLY]


def edges(kind, family):
    """The test of a family against float64 NumPy, on all its small samples and with NaN around them."""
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


# The kernel of each family for CPUs, and the instruction that must do its arithmetic.
ON_ARM = {
    ("gemm", "cpu"): ("gemm_cpu", "fmla"),
    ("gemm", "cpu-skinny"): ("gemm_cpu_skinny", "fmla"),
    ("gemm", "cpu-integer"): ("gemm_cpu_integer", "sdot"),
    ("gemm", "winograd"): ("winograd", "fmla"),
    ("attention", "attention-cpu"): ("attention_cpu", "fmla"),
    ("attention", "attention-cpu-few"): ("attention_few", "fmla"),
    ("depthwise", "window"): ("fused_window", "fmla"),
    ("quantized", "quantized-cpu"): ("gemm_cpu", "fmla"),
    ("quantized", "quantized-cpu-few"): ("quantized_cpu_few", "fmla"),
}
FOR_CPUS = [(kind, name) for kind, name in PORTABLE if FAMILIES[name].suits != "gpu"]


@pytest.mark.parametrize("share", [0, 1])
def test_every_family_for_cpus_on_aarch64(on_aarch64, tmp_path, share):
    """In two processes, since the emulator is slow to start one. PoCL's cache keeps the machine code."""
    families = FOR_CPUS[share::2]
    assert {each for each in PORTABLE if FAMILIES[each[1]].suits == "cpu"} <= set(ON_ARM) <= set(FOR_CPUS)
    caches = {"POCL_CACHE_DIR": str(tmp_path), "ACL_CACHE_DIR": str(tmp_path / "acl")}
    run_tests(on_aarch64, [edges(*each) for each in families], **caches)
    for kernel, instruction in (ON_ARM[each] for each in families if each in ON_ARM):
        found = [inner_loops(each) for each in tmp_path.glob(f"*/*/{kernel}/*/*.so")]
        arithmetic = [loop for loops in found for loop in loops if loop[instruction]]
        assert arithmetic, kernel
        assert not [loop for loop in arithmetic if loop["bl"] or loop["blr"]], kernel
