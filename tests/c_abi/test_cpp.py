"""Acl.hpp."""

import re

import numpy as np
import onnx
import pytest
from c_abi.test_models import files  # noqa: F401 (a fixture)
from c_abi.toolchain import ROOT, STRICT, bare_environment, config, run, tool
from llm.tiny import write_folder

from tests.onnx.support import expected, model, noise

HEADER = ROOT / "include/aclcompute/Acl.hpp"
FLAGS = ["-std=c++17", *STRICT, "-Wshadow"]
# Each is a special case of another, or needs OpenCL's headers.
LEFT_TO_C = {"AclCreateContext", "AclLoadModel", "AclLoadModelKeepingFloat32", "AclPackTensors"}
LEFT_TO_C |= {"AclVersionInfo", "AclGetStatusName"}


def built(source, folder):
    run(tool("c++"), source, *FLAGS, *config()["cflags"], *config()["libs"], "-o", folder / "program")
    return folder / "program"


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    return built(ROOT / "tests/c_abi/classes.cpp", tmp_path_factory.mktemp("classes"))


def test_it_wraps_every_function(headers):
    names = {each.name for each in headers.functions if not re.match("Acl[GS]etCl[A-Z]", each.name)}
    assert names - set(re.findall(r"\w+", HEADER.read_text())) == LEFT_TO_C


@pytest.mark.slow
def test_the_manuals_example(tmp_path):
    (block,) = re.findall("```cpp\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.DOTALL)
    include, _, body = block.partition("\n")
    (tmp_path / "main.cpp").write_text(f"{include}\nint main() {{{body}return first != 64; }}")
    run(built(tmp_path / "main.cpp", tmp_path), env=bare_environment())


def test_it_compiles_with_no_warning():
    run(tool("c++"), *FLAGS, *config()["cflags"], "-fsyntax-only", ROOT / "tests/c_abi/classes.cpp")


@pytest.mark.slow
def test_tensors_operators_and_models(classes, tmp_path):
    result = run(classes, cwd=tmp_path, env=bare_environment())
    assert (result.stdout, result.stderr) == ("ok\n", "")


@pytest.mark.slow
def test_weights_and_language_models(classes, tmp_path):
    write_folder(tmp_path / "tiny")
    assert run(classes, tmp_path / "tiny", env=bare_environment()).stdout == "ok\n"


@pytest.mark.slow
def test_the_camera_example(tmp_path):
    text = """(float[1,3,224,224] x) => (float[1,8,1,1] y) {
        t = Conv<strides = [4, 4]>(x, w) y = GlobalAveragePool(t) }"""
    onnx.save(source := model(text, w=noise(8, 3, 3, 3)), tmp_path / "net.onnx")
    result = run(built(ROOT / "examples/camera.cpp", tmp_path), tmp_path / "net.onnx", env=bare_environment())
    lines = []
    for number in range(4):
        pixel = (60 * number - np.float32([123.675, 116.28, 103.53])) / np.float32([58.395, 57.12, 57.375])
        (y,) = expected(source, {"x": np.tile(pixel.reshape(1, 3, 1, 1), (224, 224))})
        lines.append(f"frame {number}: class {y.argmax()}, score {y.max():.2f}")
    assert (result.stdout.splitlines(), result.stderr) == (lines, "")
