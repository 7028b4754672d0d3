"""The way of docs/boards.md: describe an Arm board, export on another machine, and run there from C."""

import os
from pathlib import Path

import numpy as np
import pytest
from c_abi.toolchain import ROOT, require_opencl, run
from export import layer
from export.support import RUNNER, STORED

import acl

SCRIPTS = ROOT / "scripts" / "standins"


@pytest.mark.slow
def test_files_from_this_machine_run_on_aarch64(ctx, standin, on_aarch64, tmp_path, monkeypatch):
    require_opencl()
    monkeypatch.chdir(tmp_path)
    root = standin("arm")
    (loader,) = root.glob("python/pyopencl/.libs/libOpenCL*")
    Path("CL").symlink_to("/usr/include/CL")
    flags = "--target=aarch64-unknown-linux-gnu", f"--sysroot={root}", "-I.", f"-I{RUNNER}", "-o", "example"
    sources = (
        ROOT / "examples/c/run_exported.c",
        RUNNER / "acl_runner.c",
        loader,
        f"-Wl,-rpath,{loader.parent}",
    )
    run(
        SCRIPTS / "tool",
        "clang-15",
        *flags,
        *sources,
        env=os.environ | {"PATH": f"{SCRIPTS / 'bin'}:{os.environ['PATH']}"},
    )

    def result(file, array, dtype):
        array.tofile("in.bin")
        run(SCRIPTS / "arm64", os.path.relpath("example", root / "usr/bin"), file, "in.bin", "out.bin")
        return np.fromfile("out.bin", dtype).reshape(len(array), -1)

    ids = np.int32([9, 0, 4])
    np.testing.assert_array_equal(result(STORED / "version-1.aclx", ids, "float32"), layer.expected(ids, 11))

    on_aarch64("-m", "acl", "devices", "--save", str(tmp_path / "board.json"))
    a, b = (np.random.default_rng(n).integers(-128, 128, (n, 64), np.int8) for n in (40, 64))
    arguments = [acl.TensorDescriptor(a.shape, a.dtype), acl.constant(ctx.tensor(b))]
    acl.export.save_function(acl.ops.matmul_integer, "product.aclx", arguments, device_file="board.json")
    assert b"asimddp" in Path("product.aclx").read_bytes()
    np.testing.assert_array_equal(result("product.aclx", a, "int32"), a.astype(int) @ b)
