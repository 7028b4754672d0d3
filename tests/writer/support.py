"""Running a writer's kernel on arrays."""

import numpy as np

from acl import KernelOperator
from acl.writer import KernelWriter


def run(ctx, writer, global_size, *arrays):
    """Each tensor's contents after one run."""
    tensors = [ctx.tensor(each) for each in arrays]
    with KernelOperator(ctx, writer.emit_kernel("test"), global_size) as op:
        op(*tensors)
    return [each.numpy() for each in tensors]


def evaluate(ctx, functions, *arrays, width):
    """The value of each function of (writer, *tiles), all from one kernel. The arrays are flat."""
    writer = KernelWriter()
    x = writer.op_get_global_id() * width
    inputs = [writer.declare_tensor_argument(f"in{i}", each.dtype, 1) for i, each in enumerate(arrays)]
    tiles = [writer.op_load(each, x, width=width) for each in inputs]
    outputs = []
    for i, function in enumerate(functions):
        result = function(writer, *tiles)
        writer.op_store(writer.declare_tensor_argument(f"out{i}", result.dtype, 1), result, x)
        outputs.append(np.full(len(arrays[0]), 99).astype(result.dtype.numpy))
    return run(ctx, writer, -(-len(arrays[0]) // width), *arrays, *outputs)[len(arrays) :]
