"""Our kernels under Oclgrind, which reports accesses out of bounds, data races and divergent barriers.

Oclgrind takes the place of a process's OpenCL library, so the cases run in a child: see simulate.py.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from oclgrind.cases import PORTABLE_CONFIGS
from oclgrind.simulate import GEOMETRIES

import acl
from acl.kernels._registry import FAMILIES, KINDS
from acl.kernels.gemm._kind import GEMM
from acl.samples import default_for, small_samples

TESTS = Path(__file__).parents[1]


def simulate(folder, *arguments):
    """Oclgrind's log of a group of cases. It exits with 0 whatever it finds."""
    if not shutil.which("oclgrind"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("oclgrind is not installed")
    log = folder / "oclgrind.log"
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("ACL_", "OCLGRIND_"))
    }
    environment |= {
        "OCLGRIND_LOG": str(log),
        # The optimiser would drop unused loads, and makes 128-bit integers that Oclgrind cannot run.
        "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",
        "ACL_CACHE_DIR": str(folder / "cache"),
        "PYTHONPATH": os.pathsep.join([str(TESTS), str(TESTS.parent)]),
    }
    command = ["oclgrind", "--data-races", "--max-errors", "5", sys.executable, "-m", "oclgrind.simulate"]
    result = subprocess.run(
        [*command, *arguments], env=environment, capture_output=True, text=True, timeout=900
    )
    report = log.read_text() if log.exists() else "Oclgrind wrote no log"
    assert result.returncode == 0, f"{result.stdout}\n{result.stderr}\n{report}"
    assert result.stdout.endswith("done\n")
    return report


def portable():
    """Each family that runs without a vendor's instructions, in each geometry that it suits."""
    limits = {"max_work_group_size": 1024, "local_memory": 32 << 10, "max_allocation": 1 << 27}
    for geometry, facts in GEOMETRIES.items():
        device = acl.DeviceInfo(name="A simulator", global_memory=1 << 27, **limits, **facts)
        for kind in KINDS.values():
            for name in kind.families.keys() - PORTABLE_CONFIGS.keys():
                samples = small_samples(kind.name, "f32")
                if FAMILIES[name].is_for(device) and any(default_for(x, name, device) for x in samples):
                    yield geometry, kind.name, name


@pytest.mark.slow
@pytest.mark.parametrize(("geometry", "kind", "family"), sorted(portable()))
def test_every_other_family_is_clean(tmp_path, geometry, kind, family):
    assert simulate(tmp_path, geometry, "family", kind, family) == ""


@pytest.mark.slow
@pytest.mark.parametrize("family", PORTABLE_CONFIGS)
def test_gemm_is_clean(tmp_path, family):
    assert simulate(tmp_path, GEMM.families[family].suits, "gemm", family) == ""


@pytest.mark.parametrize("geometry", ["cpu", "gpu"])
@pytest.mark.parametrize("group", ["elementwise", "movement", "reductions", "attention", "images"])
def test_operators_are_clean(tmp_path, geometry, group):
    assert simulate(tmp_path, geometry, group) == ""


@pytest.mark.slow
@pytest.mark.parametrize("family", ["native", "reshaped-only-rhs", "tiled", "cpu-integer"])
def test_products_of_integers_are_clean(tmp_path, family):
    assert simulate(tmp_path, GEMM.families[family].suits, "integers", family) == ""


@pytest.mark.slow
@pytest.mark.parametrize("geometry", ["cpu", "gpu"])
def test_quantised_weights_are_clean(tmp_path, geometry):
    assert simulate(tmp_path, geometry, "weights") == ""


@pytest.mark.slow
@pytest.mark.parametrize("geometry", ["cpu", "gpu"])
def test_routines_are_clean(tmp_path, geometry):
    assert simulate(tmp_path, geometry, "routines") == ""


def test_the_writers_samplers_are_clean(tmp_path):
    assert simulate(tmp_path, "gpu", "samplers") == ""


def test_faults_are_reported(tmp_path):
    report = simulate(tmp_path, "gpu", "faults")
    assert "Invalid read of size 4" in report
    assert "data race" in report
