"""Finding, ranking and probing devices."""

import dataclasses
from types import SimpleNamespace

import pytest
from runtime.support import run

import acl
from acl.core._device import lineage
from acl.runtime import _choice, _devices, _engine, _probe


@pytest.fixture
def imagined(ctx, monkeypatch):
    """A machine with a CPU, an integrated GPU and a discrete one, listed in that order."""
    kinds = [("Xeon", True, True), ("Iris", False, True), ("Radeon", False, False)]
    devices = [
        acl.Device(
            index,
            dataclasses.replace(ctx.device, name=name, platform="Test", is_cpu=is_cpu),
            SimpleNamespace(name=name, host_unified_memory=unified),
        )
        for index, (name, is_cpu, unified) in enumerate(kinds)
    ]
    monkeypatch.setattr(_devices, "_each_device", lambda: iter(devices))


@pytest.mark.parametrize(
    ("choice", "names"),
    [(None, "Radeon Iris Xeon"), ("gpu", "Radeon Iris"), ("CPU", "Xeon"), (1, "Iris"), ("rad", "Radeon")],
)
def test_devices_are_tried_best_first(imagined, choice, names):
    assert [device.name for device in _devices.candidates(choice)] == names.split()


@pytest.mark.parametrize("is_cpu", [False, True])
def test_llvmpipe_comes_after_a_real_cpu_driver_whatever_it_presents_as(ctx, monkeypatch, is_cpu):
    kinds = [
        ("llvmpipe (LLVM 19)", "rusticl", is_cpu),
        ("Xeon", "Test", True),
        ("Mali-G52", "rusticl", False),
    ]
    devices = [
        acl.Device(
            index,
            dataclasses.replace(ctx.device, name=name, platform=platform, is_cpu=is_cpu),
            SimpleNamespace(name=name, host_unified_memory=True),
        )
        for index, (name, platform, is_cpu) in enumerate(kinds)
    ]
    monkeypatch.setattr(_devices, "_each_device", lambda: iter(devices))
    assert [each.name for each in _devices.candidates(None)] == ["Mali-G52", "Xeon", "llvmpipe (LLVM 19)"]
    assert [each.name for each in _devices.candidates("llvmpipe")] == ["llvmpipe (LLVM 19)"]


def test_a_device_is_chosen_by_index_name_or_object(ctx):
    device = next(each for each in acl.devices() if each.cl_dev == ctx.cl_dev)
    for choice in (device, device.cl_dev, device.index, str(device.index), device.info.name.upper()):
        assert acl.create_context(device=choice).cl_dev == ctx.cl_dev


def test_an_unknown_device_gets_the_list_and_the_argument_overrides_the_environment(ctx, monkeypatch):
    with pytest.raises(acl.InvalidArgumentError, match="no device matches 99; the devices are 0: "):
        acl.create_context(device=99)
    monkeypatch.setenv("ACL_DEVICE", "abacus")
    with pytest.raises(acl.InvalidArgumentError, match="ACL_DEVICE: no device matches 'abacus'"):
        acl.create_context()
    assert acl.create_context(device=ctx.cl_dev).device == ctx.device


def test_a_broken_driver_is_skipped(ctx, monkeypatch, caplog):
    failures = [acl.DeviceError("the linker is missing")]

    def probe(compiler, stream):
        if failures:
            raise failures.pop()
        return _probe.probe(compiler, stream)

    monkeypatch.setattr(_choice, "candidates", lambda choice: [ctx.cl_dev] * 2)
    monkeypatch.setattr(_engine, "probe", probe)
    assert acl.create_context().device == ctx.device
    assert "the linker is missing" in caplog.text


def test_a_driver_that_writes_nothing_does_not_count_as_working(ctx, monkeypatch):
    monkeypatch.setattr(_probe, "_verdicts", {})
    monkeypatch.setattr(_probe, "_SOURCE", "kernel void probe(global uchar *x) {}")
    with pytest.raises(acl.UnsupportedTargetError, match="does not work: a test kernel gave a wrong answer"):
        acl.create_context(device=ctx.cl_dev)


def test_the_cpu_target_needs_a_cpu(monkeypatch):
    monkeypatch.setattr(_choice, "candidates", lambda choice: [SimpleNamespace(name="Radeon", type=4)])
    with pytest.raises(acl.UnsupportedTargetError, match=r"Radeon is not a CPU.*pocl"):
        acl.create_context("cpu")


def test_without_a_driver_the_error_says_how_to_get_one(tmp_path):
    script = """
        try:
            acl.create_context()
        except acl.UnsupportedTargetError as error:
            print(acl.devices(), error)
    """
    output = run(script, OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES=None)
    assert output.startswith("[] there is no working OpenCL device")
    assert "apt-get install pocl-opencl-icd" in output
    assert "export OCL_ICD_VENDORS=$CONDA_PREFIX/etc/OpenCL/vendors" in output.partition("conda install")[2]


@pytest.mark.parametrize(
    ("facts", "names"),
    [
        ({"is_cpu": True, "vector_width": 16}, "cpu-avx512 cpu"),
        ({"is_cpu": True, "vector_width": 4}, "cpu"),
        ({"sm_version": 90}, "sm90 nvidia gpu"),
        ({"name": "Mali-G76 r0p0"}, "g76 mali gpu"),
        ({"name": "Mali-G710"}, "g710 mali gpu"),
        ({"name": "Mali-LODX r0p0"}, "g610 mali gpu"),
        ({"name": "Mali-G610 (Panfrost)"}, "g610 mali gpu"),
        ({"name": "Mali-T860"}, "midgard mali gpu"),
        ({"vendor": "Advanced Micro Devices, Inc."}, "amd gpu"),
        ({}, "gpu"),
    ],
)
def test_ip_targets_run_from_specific_to_general(ctx, facts, names):
    plain = {"name": "", "vendor": "", "is_cpu": False, "sm_version": 0}
    assert lineage(dataclasses.replace(ctx.device, **plain | facts).ip_target) == tuple(names.split())
