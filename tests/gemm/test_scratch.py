"""Scratch memory, from recipes alone, so that every family is checked with no device."""

import dataclasses

import pytest
from reference import GENERAL_FAMILIES

import acl
from acl import tuning
from acl.kernels._registry import generate, objection
from acl.kernels.gemm._kind import GEMM

HOPPER = acl.DeviceInfo(
    name="A Hopper GPU",
    compute_units=132,
    max_work_group_size=1024,
    local_memory=48 << 10,
    global_memory=80 << 30,
    max_allocation=20 << 30,
    sm_version=90,
    sub_group_language="CL3.0",  # which it lacks, but one family needs
)
SHAPES = [(8192, 8192, 8192), (1001, 1003, 65537), (4099, 4097, 515), (1, 50257, 768), (65536, 33, 7)]


@pytest.mark.parametrize("family", GENERAL_FAMILIES)
def test_scratch_is_at_most_the_packed_operands_and_64_mb(family):
    config = GEMM.families[family].config_type()
    if hasattr(config, "split_k"):
        config = dataclasses.replace(config, split_k=64)
    dtype = "f32" if objection(config, acl.DataType.FLOAT16, HOPPER) else "f16"
    growth = 1.5 if family == "hopper-f32" else 1  # three planes of bf16
    for shape in SHAPES:
        problem = tuning.Problem(*shape, dtype=dtype)
        a, b, _ = problem.descriptors()
        scratch = sum(size for _, size in generate(problem._lowered(), config, HOPPER).run.scratch)
        assert scratch <= growth * (a.nbytes + b.nbytes) + 64e6, shape
