"""Checks that are short enough for an emulator, which takes ten seconds to compile a kernel.

briefly.py KIND:FAMILY:TYPE...   each on the first small sample that it takes
briefly.py arithmetic            what the emulated processor does in its own way
"""

import sys

import numpy as np
from numpy.testing import assert_array_equal

import acl
from acl import ops
from acl.samples import default_for, error_of, small_samples, tolerance_of


def family_is_right(ctx, kind, family, dtype):
    taken = ((each, default_for(each, family, ctx.device)) for each in small_samples(kind, dtype))
    sample, config = next(each for each in taken if each[1])
    assert error_of(ctx, sample, config) <= tolerance_of(sample), f"{config} on {sample}"


def arithmetic_is_exact(ctx):
    rng = np.random.default_rng(0)
    for left, right in ("uint8", "int8"), ("int8", "uint8"):
        x, w = rng.integers(0, 256, (7, 64)).astype(left), rng.integers(0, 256, (64, 16)).astype(right)
        assert_array_equal(ops.matmul_integer(ctx.tensor(x), ctx.tensor(w)).numpy(), x.astype(int) @ w)
    x, y = np.float32(rng.random((2, 1 << 14)) * 10.0 ** rng.integers(-15, 15, (2, 1 << 14)))
    assert_array_equal(
        acl.fuse(lambda x, y: ops.sqrt(x) / y)(ctx.tensor(x), ctx.tensor(y)).numpy(), np.sqrt(x) / y
    )
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        assert_array_equal(ctx.tensor(halves).astype("float32").numpy(), halves.astype(np.float32))
        ties = (halves.astype(np.float32).view(np.uint32) + 0x1000).view(np.float32)
        assert_array_equal(ctx.tensor(ties).astype("float16").numpy(), ties.astype(np.float16))


if __name__ == "__main__":
    with acl.create_context() as ctx:
        for each in sys.argv[1:]:
            arithmetic_is_exact(ctx) if each == "arithmetic" else family_is_right(ctx, *each.split(":"))
            assert not any(ctx._engine.trials.values())
            print(each, flush=True)
