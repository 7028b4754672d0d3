"""Which of NVIDIA's families the built-in heuristics choose, by card and driver. No device is needed."""

import pytest

import acl
from acl import tuning
from acl.heuristics._selection import built_in_configs
from acl.kernels._registry import objection


def card(name, sm_version, driver="580.1"):
    return acl.DeviceInfo(
        name=name,
        driver=f"{driver} (OpenCL 3.0 CUDA)",
        sm_version=sm_version,
        compute_units=40,
        max_work_group_size=1024,
        local_memory=48 << 10,
        global_memory=4 << 30,
        max_allocation=1 << 30,
    )


def default(device, dtype):
    problem = tuning.Problem(4096, 4096, 4096, dtype=dtype)
    configs = built_in_configs(device, dtype, problem.query)
    return next(each.family for each in configs if not objection(each, problem.data_type, device))


@pytest.mark.parametrize(
    "name",
    [
        *("NVIDIA GeForce GTX 1650", "GeForce GTX 1660 SUPER", "NVIDIA GeForce MX450", "NVIDIA CMP 30HX"),
        *("NVIDIA T400 4GB", "NVIDIA T600 Laptop GPU", "NVIDIA T1000", "Quadro T2000 with Max-Q Design"),
    ],
)
def test_turing_without_tensor_cores_runs_mma_only_on_request(name):
    assert default(card(name, 75), "f16") == "tiled"
    assert objection(acl.configs.MmaConfig(), acl.DataType.FLOAT16, card(name, 75)) is None


@pytest.mark.parametrize("name", ["Tesla T4", "GRID T4-16Q", "NVIDIA GeForce RTX 2060", "Quadro RTX 4000"])
def test_turing_with_tensor_cores_defaults_to_mma(name):
    assert default(card(name, 75), "f16") == "mma"


def test_the_hopper_families_need_driver_545():
    old, new = card("H100", 90, "535.183.01"), card("H100", 90, "545.23.06")
    assert [default(old, each) for each in ("f16", "bf16", "f32")] == ["mma", "mma", "tiled"]
    assert [default(new, each) for each in ("f16", "bf16", "f32")] == ["hopper", "hopper", "hopper-f32"]
    assert "driver 545 or later" in objection(acl.configs.HopperConfig(), acl.DataType.FLOAT16, old)
