"""Work that a kernel does one lane of a vector at a time."""

import pytest

DECODE = """
import numpy as np, acl
ctx, codes = acl.create_context(), np.random.default_rng(0).integers(-8, 8, (3, 32), np.int8)
q = acl.QuantizedTensor.from_codes(ctx, codes, np.ones((3, 1), np.float32), bits=4, block=32)
np.testing.assert_array_equal(acl.ops.gather(q, ctx.tensor(np.int32([2]))).numpy(), codes[2:])
np.testing.assert_array_equal(q.dequantize().numpy(), codes)
"""


@pytest.mark.slow
def test_quantised_weights_are_decoded_on_rusticl(on_rusticl):
    on_rusticl("-c", DECODE)
