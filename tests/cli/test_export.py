import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from c_abi import toolchain
from export.support import MALI, describe

import acl

RELU = "net (float[batch, length, 3] x) => (float[batch, length, 3] y) { y = Relu(x) }"


@pytest.fixture(autouse=True)
def model(run):
    def model(text=RELU):
        onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {text}'), "model.onnx")

    model()
    return model


@pytest.fixture
def example(run):
    """Runs the example, built as its first lines say."""
    flags = shlex.split(run("config --runner").stdout)
    assert flags.pop() == "-lOpenCL"
    source, opencl = toolchain.ROOT / "examples/c/run_exported.c", toolchain.require_opencl()
    toolchain.run(
        toolchain.tool("cc"), "-std=c11", *toolchain.STRICT, source, *flags, *opencl, "-o", "example"
    )
    return lambda line: toolchain.run(
        "./example", *line.split(), check=False, env=toolchain.bare_environment()
    )


def test_from_the_command_to_a_result_with_no_python(run, example):
    assert "Dims length=5..12" in run("export model.onnx --dim batch=2 --dim length=5..12").lines
    (x := np.arange(-20, 22, dtype=np.float32)).tofile("x.bin")
    assert example("model.aclx x.bin y.bin").stderr == "y.bin: float32 (2, 7, 3)\n"
    np.testing.assert_array_equal(np.fromfile("y.bin", np.float32), np.maximum(x, 0))

    np.zeros(99, np.float32).tofile("long.bin")
    run(f"export model.onnx --shape x=1,1,3 -o mali.aclx --device-file {describe(Path('mali.json'), MALI)}")
    for line, reason in [
        ("model.aclx x.bin y.bin length=8", "x.bin has 168 bytes, and 'x' as float32 (2, 8, 3) takes 192"),
        ("model.aclx long.bin y.bin", "length is at most 12"),
        ("model.aclx x.bin ./x.bin", "is the same file as x.bin"),
        ("model.aclx x.bin", "needs files for 1 inputs and 1 outputs"),
        ("model.aclx x.bin length=7", "needs files for 1 inputs and 1 outputs"),
        ("model.onnx x.bin y.bin", "is not a file from 'acl export'"),
        ("mali.aclx x.bin y.bin", "was exported for another device, Mali-G610 r0p0 (ARM Platform)"),
    ]:
        result = example(line)
        assert (result.returncode, reason in result.stderr) == (1, True), result.stderr
    np.testing.assert_array_equal(np.fromfile("x.bin", np.float32), x)


@pytest.mark.slow
def test_a_picture_is_converted_on_the_device(run, model, example):
    model("net (float[1, 3, 4, 6] x) => (float[1, 3, 4, 6] y) { y = Relu(x) }")
    run("export model.onnx --picture x,pixels=bgra,mean=10:20:30,scale=0.5")
    (frame := np.arange(96, dtype=np.uint8).reshape(4, 6, 4)).tofile("x.bin")
    assert example("model.aclx x.bin y.bin").returncode == 0
    expected = np.maximum(frame[..., 2::-1] - np.array([10, 20, 30]), 0).transpose(2, 0, 1) / 2
    np.testing.assert_array_equal(np.fromfile("y.bin", np.float32), expected.ravel())


def test_a_saved_or_listed_device_can_be_the_target(run, ctx):
    Path("listed.json").write_text(run("devices --save saved.json --json").stdout)
    for name in ("saved", "listed"):
        summary = run(
            f"export model.onnx --shape x=2,n,3 --dim n=8..17:4 --device-file {name}.json --json"
        ).json
        assert (summary["device"], summary["dims"]) == (ctx.device.name, {"n": [8, 16, 4]})
        assert summary["size"] == Path("model.aclx").stat().st_size


def test_a_model_in_stages_is_refused(refusal, model):
    model("net (float[4] x) => (int64[1, n] y) { y = NonZero(x) }")
    assert "decides a shape or a branch" in refusal("export model.onnx")
    assert not Path("model.aclx").exists()


@pytest.mark.parametrize(
    ("options", "status", "reason"),
    [
        ("", 1, "give --dim batch=MIN..MAX --dim length=MIN..MAX"),
        ("--shape x=1,2,4", 1, "has the shape (1, 2, 4)"),
        ("--shape x=1,2,3 -o model.onnx", 1, "both read and written"),
        ("--shape x=1,2,3 --device-file model.onnx", 1, "no description of a device"),
        ("--dim batch=1 --dim length=33..40:32", 1, "cannot have the step 32"),
        ("--dim batch=9..2", 2, "has no sizes"),
        ("--dim batch=1-5", 2, "is not like"),
        ("--dim depth=4", 2, "no extent 'depth'"),
        ("--shape x=1,n,3", 2, "'n' is neither"),
        ("--picture x,mean=much", 2, "much"),
        ("--picture x,size=3", 2, "'size' is not one of mean"),
        ("--shape x=1,2,3 --shape x=1,4,3", 2, "'x' is given twice"),
        ("--picture x,mean=1 --picture x,scale=2", 2, "'x' is given twice"),
        ("--shape z=1", 2, "the inputs are 'x'"),
    ],
)
def test_bad_options_are_named(run, options, status, reason):
    assert reason in run(f"export model.onnx {options}", status).stderr
    assert acl.onnx.files_of("model.onnx") == list(Path().iterdir())
