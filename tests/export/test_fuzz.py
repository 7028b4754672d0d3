"""The runner under the address and undefined-behaviour sanitizers, on a driver whose kernels do nothing."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from c_abi.toolchain import lacking, require_opencl, run, tool
from export import layer
from export.support import H100, MALI, RUNNER, STORED, Status, describe

import acl
from acl.runtime import quirks_of

ON_MALI = {"MOCK_GPU": "1", "MOCK_PLATFORM": MALI["platform"], "MOCK_NAME": MALI["name"]}
ON_H100 = {"MOCK_GPU": "1", "MOCK_PLATFORM": H100["platform"], "MOCK_SM": "90"}


@pytest.fixture(scope="module")
def fuzz(tmp_path_factory):
    require_opencl()
    program, sources = tmp_path_factory.mktemp("fuzz") / "fuzz", Path(__file__).with_name("c").glob("*.c")
    flags = "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-o", program
    if run(tool("cc"), *flags, "-x", "c", "-", input="int main(void) {}", check=False).returncode:
        lacking("the compiler's address sanitizer")
    run(tool("cc"), *flags, f"-I{RUNNER}", *sources)

    def fuzz(path, *arguments, **variables):
        options = {"ASAN_OPTIONS": "allocator_may_return_null=1:quarantine_size_mb=16"}
        lines = run(program, path, *arguments, env=os.environ | options | variables).stdout.split("\n")[:-1]
        return [(Status(int(line[0])), line[2:]) for line in lines]

    return fuzz


@pytest.fixture(scope="module")
def for_mali(ctx, tmp_path_factory):
    """With images, and so a trial, which here expects the zeros that the driver gives."""

    def rounds(*trial):
        recipe, names, _ = acl.runtime.trial_rounds(*trial)
        return recipe, names, [[np.zeros(8, np.float32)] * len(names)] * 2

    folder = tmp_path_factory.mktemp("mali")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("acl.export._file.trial_rounds", rounds)
        layer.export(ctx, folder / "layer.aclx", describe(folder / "mali.json", MALI | {"image_rows": 4096}))
    assert b"image2d_t" in (folder / "layer.aclx").read_bytes()
    return folder / "layer.aclx"


@pytest.fixture(scope="module")
def for_h100(ctx, tmp_path_factory):
    folder, square = tmp_path_factory.mktemp("h100"), acl.TensorDescriptor((2048, 2048), "float16")
    product, description = acl.fuse(lambda a, b: a @ b), describe(folder / "h100.json", H100)
    acl.export.save_function(
        product, folder / "a.aclx", [square, square], context=ctx, device_file=description
    )
    return folder / "a.aclx"


@pytest.fixture(params=["cpu", "mali"])
def fuzz_each(request, fuzz, for_mali):
    path, variables = (for_mali, ON_MALI) if request.param == "mali" else (STORED / "version-1.aclx", {})
    assert fuzz(path, **variables) == [(Status.SUCCESS, "")]
    return lambda *arguments: fuzz(path, *arguments, **variables)


@pytest.mark.parametrize("count", [600, pytest.param(20_000, marks=pytest.mark.slow)])
def test_no_table_or_plan_can_upset_the_runner(fuzz_each, count):
    outcomes = fuzz_each("mutate", count, count)
    assert len(outcomes) == count
    reasons = Counter(message.partition("damaged: ")[2].partition(";")[0] for _, message in outcomes)
    assert reasons["a checksum is wrong"] < count / 20, "the changes must get past the checksums"
    assert reasons["a number is out of range"] > count / 10
    assert reasons["a plan has bytes after its end"]
    assert outcomes.count((Status.SUCCESS, "")) > count / 10, "some must get as far as a run"


def test_every_flipped_bit_and_cut_is_noticed(fuzz_each):
    assert {status for status, _ in fuzz_each("damage", 1, 400)} == {Status.BAD_FILE, Status.OTHER_VERSION}


@pytest.mark.slow
def test_any_call_may_fail_and_nothing_is_left_or_spoilt(fuzz_each):
    statuses = Counter(status for status, _ in fuzz_each("fail"))
    assert min(statuses[Status.OUT_OF_MEMORY], statuses[Status.DRIVER_ERROR]) > 50


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"MOCK_PLATFORM": "rusticl"}, "Mali-G610 r0p0 has another driver"),
        ({"MOCK_GROUP": "1"}, "has no work-groups of"),
        ({"MOCK_KERNEL_GROUP": "1"}, "Mali-G610 r0p0 allows it 1"),
        ({"MOCK_LOCAL": "1024"}, "needs 4096 bytes of local memory"),
    ],
)
def test_a_lesser_gpu_is_refused(fuzz, for_mali, change, reason):
    ((status, message),) = fuzz(for_mali, **ON_MALI | change)
    assert status is Status.OTHER_DEVICE
    assert reason in message


def test_hopper_is_retargeted_as_in_python_and_must_pass_its_trial(fuzz, for_h100, tmp_path):
    ((status, message),) = fuzz(for_h100, **ON_H100, MOCK_BINARIES=str(log := tmp_path / "binaries"))
    assert status is Status.OTHER_DEVICE
    assert "its hopper kernels give a wrong answer" in message
    recipe, *_ = acl.runtime.trial_rounds(acl.DeviceInfo(**H100), "hopper", acl.DataType.FLOAT16)
    built = [f".target sm_90, texmode_independent\n{x.source}\0" for x in recipe.launches if x.ptx_target]
    assert "//sm_90a wgmma" in "".join(built)
    expected = [quirks_of("NVIDIA").retarget(each.encode(), "sm_90a") for each in built]
    assert sorted(log.read_bytes().split(b"\0")) == sorted(b"".join(expected).split(b"\0"))


def test_under_rusticl_another_model_is_refused(ctx, fuzz, file, tmp_path):
    layer.export(ctx, file, describe(tmp_path / "mesa.json", MALI | {"platform": "rusticl"}))
    on_mesa = ON_MALI | {"MOCK_PLATFORM": "rusticl"}
    assert fuzz(file, **on_mesa) == [(Status.SUCCESS, "")]
    assert "llvmpipe is another model" in fuzz(file, **on_mesa | {"MOCK_NAME": "llvmpipe"})[0][1]


@pytest.mark.parametrize("sm", ["89", "100"])
def test_hopper_needs_that_very_generation(fuzz, for_h100, sm):
    assert f"is sm{sm} and not sm90" in fuzz(for_h100, **ON_H100 | {"MOCK_SM": sm})[0][1]
