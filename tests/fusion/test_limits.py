"""Devices with smaller limits than this one's, and kernels with smaller limits than their device's."""

import dataclasses
import re

import numpy as np
import pytest
from fusion import oracle
from fusion.support import assert_matches
from reference import random, wide

import acl
from acl import ops
from acl.runtime import _devices, _probe
from acl.runtime._api import DriverKernel
from acl.writer import KernelWriter


def argument_bytes(source):
    """8 for a pointer or a 64-bit number, and 4 for any other."""
    (fields,) = re.findall(r"struct \{([^}]*)\} given_numbers", source)
    numbers = sum((8 if "long" in each else 4) * (each.count(",") + 1) for each in fields.split(";")[:-1])
    (text,) = re.findall(r"\bkernel\b[^;{]*?\bvoid\s+\w+\s*\(([^{;]*)\)\s*\{", re.sub("//.*", "", source))
    return 8 * text.count("*") + numbers


def shrink(context, **facts):
    context._engine.info = dataclasses.replace(context.device, **facts)


def test_a_function_of_many_tensors_keeps_within_the_devices_limit_on_arguments(ctx):
    tensors = [ctx.tensor(np.ones((2, 3, 5, 7), np.float32)) for _ in range(40)]
    total = acl.fuse(lambda parts: sum(ops.reshape(part.T, -1) for part in parts))
    kernels = total.compile(tensors).kernels
    assert max(argument_bytes(each.source) for each in kernels) <= ctx.cl_dev.max_parameter_size


def test_kernels_are_cut_to_the_least_limit_on_arguments(fresh):
    def function(o, x, w):
        y = x @ w
        for shape in [(2, 3, 4), (4, 2, 3), (3, 4, 2)] * 2:
            y = o.reshape(o.reshape(y, shape).T, (4, 6))
        return y + o.reshape(o.reshape(y, (2, 2, 3, 2)).T, (4, 6))

    shrink(fresh, max_parameter_size=256)
    x, w = random((4, 5)), random((5, 6))
    compiled = acl.fuse(lambda x, w: function(ops, x, w)).compile(*(tensors := [*map(fresh.tensor, (x, w))]))
    assert max(argument_bytes(each.source) for each in compiled.kernels) <= 256
    assert_matches(compiled(*tensors), function(oracle, wide(x), wide(w)))


def test_a_kernel_that_cannot_be_cut_is_refused_with_both_sizes(fresh):
    shrink(fresh, max_parameter_size=16)
    with pytest.raises(acl.UnsupportedConfigError, match=r"\d+ bytes of arguments, and the device allows 16"):
        -fresh.tensor(random(4))


@pytest.fixture
def narrow(monkeypatch):
    """A GPU that offers work-groups of 256, whose built kernels may have only 16."""
    monkeypatch.setattr(DriverKernel, "work_group_limit", lambda kernel, device: 16)
    with acl.create_context() as context:
        monkeypatch.setattr(context.compile_context._quirks, "reports_work_group_limits", True)
        shrink(context, is_cpu=False, max_work_group_size=256, sm_version=0, name="", vendor="")
        yield context


def test_every_kind_of_kernel_keeps_within_its_own_work_group_limit(narrow):
    def function(o, x):
        y = o.softmax(x @ x.T) + 1
        return 2 * (ops.attention(y, y, y, scale=1) if o is ops else o.softmax(y @ y.T) @ y)

    x = random((40, 300)) / 8
    tensor = narrow.tensor(x)
    compiled = acl.fuse(lambda x: function(ops, x)).compile(tensor)
    assert_matches(compiled(tensor), function(oracle, wide(x)))
    product, relu = (
        acl.Gemm(narrow, tensor.descriptor, tensor.T.descriptor),
        acl.Activation(narrow, tensor.descriptor, "relu"),
    )
    assert_matches(product(tensor, tensor.T), wide(x) @ wide(x).T)
    assert_matches(tensor.T.copy(), x.T)

    writer = KernelWriter()
    out, i = writer.declare_tensor_argument("out", "int32", ndim=1), writer.op_get_global_id()
    writer.op_store(out, i, i)
    counter, counts = (
        acl.KernelOperator(narrow, writer.emit_kernel("count"), 50),
        narrow.tensor([0] * 50, "int32"),
    )
    counter(counts)
    assert counts.numpy().tolist() == list(range(50))
    assert max(each.work_group_size for op in (compiled, product, relu, counter) for each in op.kernels) == 16


def test_an_explicit_config_past_the_kernels_limit_is_refused_by_name(narrow):
    square = acl.TensorDescriptor((64, 64), "float32")
    with pytest.raises(
        acl.UnsupportedConfigError, match=r"tiled \[.*work-groups of 256, and the device allows 16"
    ):
        acl.Gemm(narrow, square, square, config="tiled []")


def test_a_device_without_64_bit_integers_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(_probe, "_verdicts", {})
    monkeypatch.setattr(
        "acl.runtime._compile.describe",
        lambda device: dataclasses.replace(_devices.describe(device), has_int64=False),
    )
    with pytest.raises(acl.UnsupportedTargetError, match="no 64-bit integers"):
        acl.create_context()


def test_a_launch_must_fit_32_bit_addresses(fresh):
    shrink(fresh, address_bits=32)
    assert_matches(-fresh.tensor(x := random(4)), -x)
    tall, flat = (acl.TensorDescriptor(shape, "float32", (0, 0)) for shape in ((1 << 19, 1), (1, 1 << 19)))
    with pytest.raises(acl.UnsupportedConfigError, match="32-bit addresses"):
        acl.Gemm(fresh, tall, flat, config="native []")
