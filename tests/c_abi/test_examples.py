"""The examples, built in each way that the docs describe."""

import os
import shlex
import shutil
import sys

import pytest
from c_abi.toolchain import (
    ROOT,
    STRICT,
    bare_environment,
    config,
    driver_environment,
    require_opencl,
    run,
    tool,
)

import acl

EXAMPLES = ROOT / "examples/c"


@pytest.fixture
def with_acl_on_path(tmp_path):
    config()
    (tmp_path / "acl").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m acl "$@"\n')
    (tmp_path / "acl").chmod(0o755)
    return os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}


def test_gemm_from_one_compiler_line_and_with_no_environment(tmp_path, with_acl_on_path):
    shutil.copytree(EXAMPLES, tmp_path / "c")
    line = f"cc -std=c99 {' '.join(STRICT)} gemm.c $(acl config --cflags --libs) -o ../gemm"
    run("sh", "-c", line, cwd=tmp_path / "c", env=with_acl_on_path)
    result = run(tmp_path / "gemm", EXAMPLES / "gemm.mlgo", cwd="/", env=driver_environment())
    device, chosen, verdict = result.stdout.splitlines()
    assert any(each.info.name in device for each in acl.devices())
    assert (chosen.endswith("(file)"), verdict, result.stderr) == (True, "result: correct", "")


def test_pkg_config(tmp_path):
    environment = os.environ | {"PKG_CONFIG_PATH": config()["pkgconfig_dir"]}
    assert run(tool("pkg-config"), "--modversion", "aclcompute", env=environment).stdout.split() == [
        acl.__version__
    ]
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "aclcompute", env=environment).stdout)
    run("cc", "-std=c99", *STRICT, EXAMPLES / "gemm.c", *flags, "-o", tmp_path / "gemm")
    assert run(tmp_path / "gemm", env=bare_environment()).stdout.endswith("(built-in)\nresult: correct\n")


def test_shared_opencl(tmp_path):
    flags = [*config()["cflags"], *config()["libs"], *require_opencl()]
    run("cc", "-std=c99", *STRICT, EXAMPLES / "shared_opencl.c", *flags, "-o", tmp_path / "shared")
    result = run(tmp_path / "shared", env=bare_environment())
    assert (result.stdout, result.stderr) == ("result: correct\n", "")


def test_sketch(tmp_path):
    flags = [*config()["cflags"], *config()["libs"], "-lm"]
    run("cc", "-std=c99", *STRICT, EXAMPLES / "sketch.c", *flags, "-o", tmp_path / "sketch")
    result = run(tmp_path / "sketch", env=bare_environment())
    assert (result.stdout, result.stderr) == ("kernels: 1\nresult: correct\n", "")


def test_cmake(tmp_path):
    run(tool("cmake"), "-S", EXAMPLES, "-B", tmp_path, f"-DAclCompute_DIR={config()['cmake_dir']}")
    run("cmake", "--build", tmp_path, "--target", "gemm")
    assert run(tmp_path / "gemm", env=bare_environment()).stdout.endswith("result: correct\n")


@pytest.mark.slow
def test_rust(tmp_path, with_acl_on_path):
    shutil.copytree(ROOT / "examples/rust", tmp_path / "rust", ignore=shutil.ignore_patterns("target"))
    build = [tool("cargo"), "build", "--offline", "--target-dir", tmp_path / "target"]
    assert "warning" not in run(*build, cwd=tmp_path / "rust", env=with_acl_on_path).stderr
    assert run(tmp_path / "target/debug/acl-example", env=bare_environment()).stdout == "result: correct\n"
