"""Programs that embed onnxruntime: in C, in C++, and an application in Python."""

import importlib.util
from pathlib import Path

import onnx
import pytest

from tests.c_abi.toolchain import ROOT, bare_environment, lacking, run, tool
from tests.onnx.support import model
from tests.provider.support import other_release, provider, script

pytestmark = pytest.mark.slow


@pytest.fixture
def host(tmp_path):
    """Builds a program with conda-forge's onnxruntime, and runs it on a model in three parts."""
    text = "(float[n,2,2] x) => (float[n] y) { a = Add(x, w) d = Det(a) y = Gather(d, i) }"
    onnx.save(model(text, w=[[2.0, 0.0], [0.0, 4.0]], i=[0, 1]), tmp_path / "model.onnx")
    prefix = other_release("cpp")

    def build_and_run(compiler, source, *arguments, check=True):
        flags = [
            f"-I{prefix}/include/onnxruntime/core/session",
            f"-L{prefix}/lib",
            f"-Wl,-rpath,{prefix}/lib",
        ]
        run(
            tool(compiler),
            "-Wall",
            "-Werror",
            "-pthread",
            source,
            *flags,
            "-lonnxruntime",
            "-o",
            tmp_path / "host",
        )
        command = tmp_path / "host", provider.get_library_path(), tmp_path / "model.onnx", *arguments
        return run(*command, cwd="/", env=bare_environment(ORT_DISABLE_TELEMETRY="1"), check=check)

    return build_and_run


def test_c(host):
    result = host("cc", Path(__file__).with_name("host.c"))
    assert (result.stdout, result.stderr) == ("ok\n", "")


def test_the_cpp_example(host):
    result = host("c++", ROOT / "examples/provider.cpp", "2")
    assert result.stdout == "y: 2 elements, from 14 to 14\n"


def test_rapidocr_reads_the_same_text_as_on_the_cpu(tmp_path):
    if importlib.util.find_spec("rapidocr") is None:
        lacking("rapidocr")
    from PIL import Image, ImageDraw, ImageFont

    lines = ["Invoice 2041 is due on 17 March", "Quick brown foxes jump"]
    picture = Image.new("RGB", (640, 160), "white")
    ImageDraw.Draw(picture).multiline_text(
        (20, 20), "\n".join(lines), "black", ImageFont.load_default(36), spacing=24
    )
    picture.save(tmp_path / "picture.png")
    text = f"""
from rapidocr import RapidOCR
from examples.read_picture import reader
for make in (RapidOCR, reader):
    print(list((made := make())({str(tmp_path / "picture.png")!r}).txts))
from acl._bindings._handles import providers
print([[part.session.plan_count > 0 for part in each.parts] for each in providers.values()])
"""
    assert script(text).stdout.splitlines() == [str(lines), str(lines), "[[True], [True], [True]]"]
