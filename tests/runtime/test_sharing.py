"""Runs under_mock_gpu.py, and the tests of maps and imports, on each kind of memory in mock_gpu.c."""

import os
import sys

import pytest
from c_abi.toolchain import ROOT, require_opencl, run, tool

import acl

FOLDER = ROOT / "tests/runtime"
COUNTED = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--capture=sys", FOLDER / "under_mock_gpu.py"]
OTHERS = [FOLDER / f"test_{name}.py" for name in ("host_memory", "dma_buf", "ordering", "events")]
KINDS = ["as-is", "discrete", "intel", "cached", "mali"]


@pytest.fixture(scope="session")
def mock(tmp_path_factory):
    require_opencl()
    library = tmp_path_factory.mktemp("mock") / "mock_gpu.so"
    run(tool("cc"), "-shared", "-fPIC", "-Wall", "-Werror", FOLDER / "mock_gpu.c", "-o", library)
    return str(library)


def on_pocl(mock, kind, *arguments):
    if not any("Portable" in device.info.platform for device in acl.devices()):
        pytest.skip("the mock needs PoCL beneath it")
    environment = os.environ | {"LD_PRELOAD": mock, "MOCK_GPU": kind, "ACL_DEVICE": "portable"}
    run(sys.executable, *arguments, env=environment, cwd=ROOT)


def test_maps_and_imports_on_mali(mock):
    on_pocl(mock, "mali", *COUNTED, "-m", "not slow")


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_on_each_kind_of_memory(mock, kind):
    on_pocl(mock, kind, *COUNTED, *OTHERS)


@pytest.mark.slow
def test_on_rusticl(mock, on_rusticl):
    on_rusticl(*COUNTED, *OTHERS, LD_PRELOAD=mock, MOCK_GPU="as-is")


@pytest.mark.slow
def test_rusticl_hides_no_copy_in_its_maps(mock, on_rusticl):
    on_rusticl(*COUNTED, LD_PRELOAD=mock, MOCK_GPU="no-maps")
