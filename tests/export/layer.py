"""A small function with all that a file can hold: a Dim, weights to pack, state, and a fault.

`python -m export.layer`, from tests/, stores it under the present version of the format.
"""

import numpy as np
from export.support import STORED

import acl
from acl import ops

TABLE = (np.arange(10 * 7).reshape(10, 7) % 5 - 2).astype(np.float32)
WEIGHTS = (np.arange(7 * 9).reshape(7, 9) % 7 - 3).astype(np.float32)


@acl.fuse
def layer(ids, table, weights, calls):
    calls += 1
    return ops.relu(table[ids] @ weights) + calls


def expected(ids, call):
    return np.maximum(TABLE[ids].astype(float) @ WEIGHTS, 0) + call


def export(ctx, path, device_file=None):
    ids, calls = (
        acl.TensorDescriptor((acl.Dim("count", min=3, max=6),), "int32"),
        ctx.tensor(np.float32([10])),
    )
    constants = (acl.constant(ctx.tensor(each)) for each in (TABLE, WEIGHTS))
    return acl.export.save_function(layer, path, [ids, *constants, calls], device_file=device_file)


if __name__ == "__main__":
    path = STORED / f"version-{acl.export.FORMAT_VERSION}.aclx"
    assert not path.exists(), "a stored file never changes"
    print(export(acl.create_context(), path, STORED / "device-1.json"))
