"""Running one function on acl and on NumPy, and generating kernels without compiling them.

The functions under test take the library first: `acl.ops`, or the oracle.
"""

from functools import partial

import numpy as np
from fusion import oracle
from reference import FLOATS, wide

import acl
from acl import ops
from acl.compiler._compile import compile_graph
from acl.compiler._steps import DeviceFacts, Options
from acl.core._recipe import Layout
from acl.fusion import GpuWorkloadContext
from acl.graph._nodes import Graph
from acl.heuristics._selection import Chooser

BOUNDS = {"float32": 2e-5, "float16": 2e-3, "bfloat16": 1.6e-2}


def listed(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def expected_of(function, *arrays):
    with np.errstate(all="ignore"):
        return function(oracle, *(wide(x) if x.dtype.name in FLOATS else x for x in arrays))


def assert_matches(result, expected, bound=None, name=""):
    """Element by element, NaN and infinity included. Integers and bool must be exact, and of NumPy's type."""
    result, expected = np.asarray(result), np.asarray(expected)
    assert result.shape == expected.shape, name
    if result.dtype.name in FLOATS:
        bound = bound or BOUNDS[result.dtype.name]
        with np.errstate(over="ignore"):
            expected = np.where(
                np.isinf(wide(rounded := expected.astype(result.dtype))), wide(rounded), expected
            )
        np.testing.assert_allclose(wide(result), expected, rtol=bound, atol=bound, err_msg=str(name))
    else:
        np.testing.assert_array_equal(result, expected, err_msg=str(name), strict=True)


def check(ctx, function, *arrays, bound=None):
    """Compare the fused function with the oracle, and return it compiled."""
    tensors = [ctx.tensor(x) for x in arrays]
    compiled = acl.fuse(partial(function, ops)).compile(*tensors)
    results, expected = compiled(*tensors), expected_of(function, *arrays)
    if not isinstance(results, dict):
        results, expected = dict(enumerate(listed(results))), dict(enumerate(listed(expected)))
    for name, result in results.items():
        assert_matches(result.numpy(), expected[name], bound, name)
    return compiled


H100 = acl.DeviceInfo(
    name="NVIDIA H100",
    driver="580.1",
    sm_version=90,
    compute_units=132,
    max_work_group_size=1024,
    local_memory=48 << 10,
    global_memory=80 << 30,
    max_allocation=20 << 30,
    max_parameter_size=4352,
)


def infos(ctx, *shapes, dtype="float32"):
    workload = GpuWorkloadContext(ctx)
    return [
        workload.create_tensor_info(acl.TensorDescriptor(each, dtype) if isinstance(each, tuple) else each)
        for each in shapes
    ]


def steps_of(ctx, function, *shapes, dtype="float32"):
    """A step for each kernel, with its source, for inputs of these shapes or descriptors."""
    given = infos(ctx, *shapes, dtype=dtype)
    results = listed(function(ops, *given))
    graph = Graph(
        {f"input {i}": each._node for i, each in enumerate(given)},
        {f"output {i}": y._node for i, y in enumerate(results)},
    )
    layouts = {name: Layout(acl.TensorDescriptor(y.shape, y.dtype)) for name, y in graph.outputs.items()}
    device = ctx._engine.info
    facts = DeviceFacts(device, Chooser(device, ctx.ip_target, ctx.mlgo))
    compiled = compile_graph(graph, facts, Options(), layouts)
    return compiled.constant_steps + compiled.steps


def body_of(source):
    """A kernel's statements, without its helpers and parameters."""
    return source[source.rindex("\n{") :]
