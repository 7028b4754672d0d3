"""How work is shared among a CPU's cores, from recipes alone, so that any number of cores is checked."""

from itertools import product

import pytest

import acl
from acl import tuning
from acl.core._device import POCL
from acl.kernels._registry import generate


@pytest.mark.parametrize("platform", [POCL, "Another Driver"])
@pytest.mark.parametrize("cores", [2, 4, 6, 8, 16])
def test_parts_of_k_give_every_core_as_many_tasks(cores, platform):
    device = acl.DeviceInfo(
        name="A CPU",
        platform=platform,
        is_cpu=True,
        compute_units=cores,
        max_work_group_size=4096,
        local_memory=512 << 10,
        global_memory=8 << 30,
        max_allocation=2 << 30,
        vector_width=8,
    )
    split = {}
    for n, k in product((1000, 4096, 5120, 6144, 11008), (256, 512, 1024, 4096)):
        recipe = generate(tuning.Problem(1, n, k)._lowered(), acl.configs.CpuSkinnyConfig(), device).run
        (tasks,) = (each.work_groups for each in recipe.launches if each.name == "gemm_cpu_skinny")
        if recipe.scratch:
            split[n, k] = tasks
    assert split
    assert {shape: tasks for shape, tasks in split.items() if tasks % cores} == {}
