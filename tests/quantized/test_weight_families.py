"""Each family that multiplies by quantised weights, against float64 NumPy on the decoded values."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from quantized.weights import FORMATS, weights
from reference import Guarded, assert_close, random, small_integers, wide

import acl
from acl.kernels._registry import objection, search_space
from acl.kernels.gemm.quantized._kind import QUANTIZED

slow = pytest.mark.slow
from_codes = acl.QuantizedTensor.from_codes


@dataclasses.dataclass
class Subject:
    ctx: acl.ClContext
    config: object
    dtypes: list

    def tensor(self, array):
        return self.ctx.tensor(array, self.dtypes[0])

    def depth(self, k):
        """The nearest that the family takes."""
        step = {"quantized-mma": 8, "quantized-hopper": 64}.get(self.config.family, 1)
        return -(-k // step) * step

    def check(self, name, m, n, k, dtype=None, config=None, **placing):
        q, values = weights(self.ctx, name, (n, self.depth(k)))
        x = random((m, self.depth(k)), dtype or self.dtypes[0])
        out = Guarded(self.ctx, np.full((m, n), np.nan, x.dtype), **placing)
        left = Guarded(self.ctx, x, **placing).tensor
        acl.gemm(left, q.T, out=out.tensor, config=config or self.config)
        assert_close(first := out.read(), wide(x) @ wide(values).T)
        acl.gemm(left, q.T, out=out.tensor, config=config or self.config)
        assert out.read().tobytes() == first.tobytes()


@pytest.fixture(params=QUANTIZED.families)
def subject(request, ctx):
    config = QUANTIZED.families[request.param].config_type()
    types = "float32", "float16", "bfloat16"
    if not (dtypes := [each for each in types if not objection(config, acl.DataType(each), ctx.device)]):
        pytest.skip("the family does not run on this device")
    return Subject(ctx, config, dtypes)


def test_edges_and_short_last_blocks(subject):
    for m, n, k in (1, 1, 40), (3, 33, 72), (37, 131, 1000), (270, 65, 328):
        subject.check("uint4-32", m, n, k)


@pytest.mark.parametrize("name", ["uint4-32", pytest.param("q8_0", marks=slow)])
def test_rows_of_any_magnitude_keep_their_accuracy(ctx, name):
    q, values = weights(ctx, name, (33, 96))
    for exponent in -95, -40, 0, 60, 112:
        x = np.ldexp(random((3, 96)), [[exponent], [0], [-exponent // 2]]).astype(np.float32)
        for result, expected in zip((ctx.tensor(x) @ q.T).numpy(), wide(x) @ wide(values).T, strict=True):
            np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("scale", [1e-36, 1e32])
def test_scales_of_any_magnitude_keep_their_accuracy(ctx, scale):
    codes, x = np.random.default_rng(0).integers(0, 16, (33, 96), np.uint8), random((1, 96))
    scales = np.full((33, 3), scale, np.float32)
    q = from_codes(ctx, codes, scales, np.full((33, 3), 8, np.uint8), bits=4, block=32)
    expected = wide(x) @ ((codes - 8.0) * float(scales[0, 0])).T
    np.testing.assert_allclose((ctx.tensor(x) @ q.T).numpy(), expected, atol=1e-5 * np.abs(expected).max())


FLUSHING = """
import ctypes, acl, numpy as np
state, libm = (ctypes.c_uint32 * 8)(), ctypes.CDLL("libm.so.6")
libm.fegetenv(state)
state[7] |= 0x8040  # MXCSR's flush-to-zero and denormals-are-zero, which new threads inherit
libm.fesetenv(state)
assert np.array([1], np.uint32).view(np.float32)[0] * np.float32(1e30) == 0
with acl.create_context(enable_fast_math={}) as ctx:
    q = acl.QuantizedTensor.from_codes(ctx, np.full((32, 64), 3, np.uint8), 0.5, 1, bits=4)
    x = np.repeat(np.float32([[0], [2**-20], [1]]), 64, 1)
    print(*np.unique((ctx.tensor(x) @ q.T).numpy() * 2**14))
"""


@slow
@pytest.mark.parametrize("is_fast", [False, True])
def test_a_host_that_flushes_subnormals_gets_right_products(ctx, is_fast):
    if not ctx.device.has_fast_subnormals:
        pytest.skip("no kernel relies on subnormal floats here")
    printed = subprocess.check_output([sys.executable, "-c", FLUSHING.format(is_fast)])
    assert [*map(float, printed.split())] == [0, 1, 2**20]


@slow
@pytest.mark.parametrize("name", FORMATS)
def test_formats(subject, name):
    subject.check(name, 5, 97, 768)


@slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["q4_0", "q8_0", "q5_k", "int4-16"])
def test_16_bit_activations(subject, name, dtype):
    subject.check(name, 19, 70, 512, dtype)


@slow
def test_the_search_space(subject):
    space = list(search_space(subject.config.family, acl.DataType(subject.dtypes[0]), subject.ctx.device))
    if not space and subject.config.family == "quantized-cpu" and not subject.ctx.device.is_cpu:
        pytest.skip("none of its blocks fits a GPU's local memory")
    for config in space[:: -(-len(space) // 8)]:
        subject.check("q4_0", 21, 300, 1312, config=config)


@slow
def test_odd_offsets_and_padded_rows(subject):
    subject.check("int4-16", 7, 45, 203, padding=3, offset=1)


@slow
def test_batches(subject):
    q, values = weights(subject.ctx, "q4_0", (40, 128))
    x = subject.tensor(random((3, 2, 9, 128)))[:, :, :5]
    assert_close(acl.gemm(x, q.T, config=subject.config).numpy(), wide(x.numpy()) @ values.T)


@slow
@pytest.mark.parametrize("name", ["q4_0", "q6_k", "iq4_nl", "int4-16"])
@pytest.mark.parametrize("width", [4, 16])
def test_cpus_with_other_vectors(fresh, width, name):
    if not fresh.device.is_cpu:
        pytest.skip("the device is no CPU")
    fresh._engine.info = dataclasses.replace(fresh.device, vector_width=width)
    for config in acl.configs.QuantizedCpuConfig(), acl.configs.QuantizedCpuFewConfig(m0=2):
        Subject(fresh, config, ["float32"]).check(name, 3, 70, 256)


def test_small_integers_are_exact(subject):
    rng, k = np.random.default_rng(0), subject.depth(72)
    codes, zero = rng.integers(0, 16, (33, k), np.uint8), rng.integers(0, 16, (33, -(-k // 32)), np.uint8)
    q, x = from_codes(subject.ctx, codes, np.ones(zero.shape, "f2"), zero, 4, 32), small_integers((3, k))
    expected = x @ (wide(codes) - np.repeat(zero, 32, 1)[:, :k]).T
    np.testing.assert_array_equal(acl.gemm(subject.tensor(x), q.T, config=subject.config).numpy(), expected)


@pytest.mark.parametrize(
    ("name", "k"),
    [("uint4-32", 72), pytest.param("q4_1", 96, marks=slow), pytest.param("q4_k", 1 << 17, marks=slow)],
)
def test_special_values_give_what_numpy_gives(subject, name, k):
    """The longest k is summed in parts."""
    q, values = weights(subject.ctx, name, (33, k := subject.depth(k)))
    x = random((6, k), subject.dtypes[0])
    x[1, -1], x[2, 0], x[3, 40], x[4, [3, 4]], x[4, -2] = np.nan, np.inf, -np.inf, np.inf, -np.inf
    result = acl.gemm(subject.tensor(x), q.T, config=subject.config).numpy()
    with np.errstate(invalid="ignore"):
        expected = (wide(x)[:, None] * wide(values)).sum(-1)
    assert np.isinf(expected[2:5]).any(axis=1).all()
    np.testing.assert_array_equal(result[1:5], expected[1:5])
    assert_close(result[[0, 5]], expected[[0, 5]])


@slow
def test_huge_activations_and_small_weights_do_not_overflow(subject):
    dtype = next(each for each in subject.dtypes if each != "float16")
    codes = np.random.default_rng(0).integers(0, 256, (33, 64), np.uint8)
    q = from_codes(subject.ctx, codes, 2.0**-20, 100, bits=8)
    x = subject.ctx.tensor(np.full((2, 64), 2.0**126, np.float32), dtype)
    result = acl.gemm(x, q.T, config=subject.config).numpy()
    np.testing.assert_allclose(wide(result), [(codes - 100.0).sum(1) * 2.0**106] * 2, rtol=2**-8)


@slow
def test_f16_is_summed_in_f32(subject):
    q = from_codes(subject.ctx, np.ones((2, 4096), np.int8), 1.0, bits=4)
    x = np.ones((2, 4096), np.float16)
    x[1, :2048], x[1, 2048:] = 32768, -32768
    result = acl.gemm(subject.ctx.tensor(x), q.T, config=subject.config).numpy()
    np.testing.assert_array_equal(result, [[4096, 4096], [0, 0]])


@slow
def test_ten_million_terms(subject):
    codes = np.random.default_rng(0).integers(0, 16, (2, 10**7), np.uint8)
    q, x = from_codes(subject.ctx, codes, 2.0**-12, bits=4), subject.tensor(np.abs(random((1, 10**7))))
    result = acl.gemm(x, q.T, config=subject.config).numpy()
    np.testing.assert_allclose(
        result, wide(x.numpy()) @ codes.T / 4096, 1e-4 if x.dtype == "float32" else 1e-3
    )


@slow
def test_sizes_at_run_time(subject):
    q, values = weights(subject.ctx, "q4_0", (40, 128))
    rows, dtype = acl.Dim("rows", max=70), subject.dtypes[0]
    gemm = acl.Gemm(
        subject.ctx, acl.TensorDescriptor((rows, 128), dtype), q.T.descriptor, config=subject.config
    )
    for m in 1, 2, 4, 5, 16, 17, 64, 65, 70:
        x = random((m, 128), dtype)
        assert_close(gemm(Guarded(subject.ctx, x).tensor, q.T).numpy(), wide(x) @ values.T)
    with pytest.raises(acl.InvalidArgumentError, match="rows"):
        gemm(subject.tensor(random((71, 128))), q.T)


def test_a_config_beyond_the_device_is_refused_by_name(subject):
    q, _ = weights(subject.ctx, "uint4-32", (33, 64))
    for name in vars(subject.config).keys() - {"split_k", "export_cl_image"}:
        huge = dataclasses.replace(subject.config, **{name: 1 << 30})
        with pytest.raises(acl.UnsupportedConfigError, match=subject.config.family):
            acl.gemm(subject.tensor(random((3, 64))), q.T, config=huge)
