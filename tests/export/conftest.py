import ctypes
from contextlib import ExitStack

import pytest
from c_abi.toolchain import STRICT, require_opencl, run, tool
from export.support import RUNNER, Runner


@pytest.fixture(scope="session")
def library_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("runner") / "runner.so"
    flags = "-std=c11", *STRICT, "-shared", "-fPIC", "-o", path
    run(tool("cc"), *flags, RUNNER / "acl_runner.c", *require_opencl())
    return path


@pytest.fixture
def load(library_file, ctx):
    """Opens a file in the runner, until the test ends."""
    library = ctypes.CDLL(str(library_file))
    library.AclRunnerLastError.restype = ctypes.c_char_p
    with ExitStack() as stack:

        def load(source, **options):
            stack.callback((runner := Runner(library, source, **options)).close)
            return runner

        yield load


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.aclx"
