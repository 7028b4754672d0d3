"""Every family in the registry, against float64 NumPy and the ways in which kernels fail.

A family is reached as a user reaches it: a heuristics file names its config, and a fused function runs.
tests/gemm has more for products, so here they are slow tests. Quantised weights cannot be viewed or
written as these tests need, so tests/quantized has the like for their families.
"""

import dataclasses
import math
from contextlib import contextmanager, suppress
from itertools import islice

import numpy as np
import pytest
from reference import Guarded, small_integers, wide

import acl
import mlgo
from acl import ops
from acl.benchmark import read_list
from acl.kernels._registry import FAMILIES, KINDS, search_space
from acl.samples import (
    TABLE,
    Expected,
    Sample,
    choice_for,
    compiled_for,
    default_for,
    junk,
    random_inputs,
    small_samples,
    takes,
    tolerance_of,
)

DTYPES = "f32", "f16", "bf16"
SMALL_GPU = {"is_cpu": False, "max_work_group_size": 64, "local_memory": 16 << 10, "sm_version": 0}
H100 = {"is_cpu": False, "driver": "580.0", "compute_units": 132, "sm_version": 90}
H100 |= {"max_work_group_size": 1024, "local_memory": 48 << 10, "vector_width": 1}
slow = pytest.mark.slow


class Subject:
    """One family of one kind on one device, with the first type that it takes."""

    def __init__(self, kind, family, device, folder):
        self.kind, self.family, self.device, self._folder = kind, family, device, folder
        self.samples = next(filter(None, map(self.taken, DTYPES + ("qasymm8",) * (kind == "gemm"))), [])

    def taken(self, dtype):
        return [
            each for each in small_samples(self.kind, dtype) if default_for(each, self.family, self.device)
        ]

    @contextmanager
    def running(self, sample, config=None):
        """A context whose file gives the config to every problem of the kind, and the sample's function."""
        config = config or default_for(sample, self.family, self.device)
        leaf = mlgo.Leaf(0, mlgo.Choice.parse(str(config)))
        trees = [mlgo.Tree(f"{self.kind}-config", "test", dtype, [leaf]) for dtype in {*DTYPES, sample.dtype}]
        mlgo.dump(mlgo.Heuristics(trees), self._folder / "one.mlgo")
        with acl.create_context(kernel_config_file=self._folder / "one.mlgo", ip_target="test") as ctx:
            ctx._engine.info, function = self.device, sample.definition.function
            yield ctx, acl.fuse(lambda *inputs: function(ops, *inputs))

    def check(self, sample, config=None):
        """With NaN around every operand, in buffers that leave it aligned."""
        inputs, config = random_inputs(sample), config or default_for(sample, self.family, self.device)
        with self.running(sample, config) as (ctx, function):
            tensors = [Guarded(ctx, each).tensor for each in inputs]
            out = Guarded(ctx, blank(sample))
            function(*tensors, out=out.tensor)
            assert_right(sample, inputs, first := out.read(), config)
            assert function(*tensors).numpy().tobytes() == first.tobytes()
            assert (config, "file") in choices(function.compile(*tensors))


def blank(sample):
    result = sample.descriptors()[-1]
    return np.full(result.shape, junk(result.dtype), result.dtype.numpy)


def choices(compiled):
    return [(each.config, each.source) for each in compiled._program.plan(()).compiled.choices]


def assert_right(sample, inputs, result, *more):
    assert Expected(sample, inputs).error(result) <= tolerance_of(sample), (str(sample), *map(str, more))


def exactly(sample, inputs):
    with np.errstate(all="ignore"):
        return sample.definition.reference([*map(np.arange, sample.definition.result)], *inputs)


def changed(sample, **features):
    return dataclasses.replace(
        sample, features=" ".join(f"{name}={n}" for name, n in (sample.query | features).items())
    )


PAIRS = [(kind.name, family) for kind in KINDS.values() for family in kind.families]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((*pair, shape), id="-".join((*pair, shape)), marks=[slow] * is_slow)
        for pair in PAIRS
        if pair[0] != "quantized"
        for shape in ("native", "small-gpu")
        for is_slow in [pair[0] == "gemm" or (shape == "native") == (FAMILIES[pair[1]].suits == "gpu")]
    ],
)
def subject(request, ctx, tmp_path_factory):
    kind, family, shape = request.param
    device = ctx.device if shape == "native" else dataclasses.replace(ctx.device, vendor="", **SMALL_GPU)
    found = Subject(kind, family, device, tmp_path_factory.mktemp("trees"))
    if not found.samples:
        pytest.skip("the family does not run on such a device")
    return found


def test_every_kind_has_samples_lists_and_trees():
    assert list(TABLE) == list(KINDS)
    for kind in KINDS:
        assert read_list(None, [], [kind])
        mlgo.Tree(f"{kind}-config", "gpu", "f32", [mlgo.Leaf(0, mlgo.Choice("built-in"))])


@pytest.mark.parametrize(("kind", "family"), PAIRS)
def test_every_family_takes_a_small_sample_on_some_device(ctx, tmp_path, kind, family):
    kinds = {"is_cpu": True, "sm_version": 0}, H100, SMALL_GPU | {"sub_group_language": "CL2.0"}
    devices = [dataclasses.replace(ctx.device, **each) for each in kinds]
    assert any(Subject(kind, family, each, tmp_path).samples for each in devices)
    assert getattr(acl.configs, FAMILIES[family].config_type.__name__) is FAMILIES[family].config_type


@pytest.mark.parametrize("kind", [*KINDS][1:])
def test_a_query_leads_back_to_a_sample_with_the_same_query(ctx, kind):
    """Otherwise a tuning queue would tune one problem, and remember the result for another."""
    for sample in read_list(None, [], [kind]):
        if choice := choice_for(sample, ctx.device):
            stand_in = Sample.from_query(kind, sample.dtype, choice.query)
            assert choice_for(stand_in, ctx.device).query == choice.query, str(sample)


def test_edges(subject):
    for sample in subject.samples:
        subject.check(sample)


@slow
@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_edges_in_16_bits(subject, dtype):
    for sample in subject.taken(dtype):
        subject.check(sample)


@slow
def test_edges_in_8_bits(subject):
    for sample in subject.taken("qasymm8") if subject.kind == "gemm" else ():
        subject.check(sample)


@slow
def test_the_search_space(subject):
    """Each config on one sample, in turn. Of a space with hundreds, a spread of 40."""
    space = list(search_space(subject.family, subject.samples[0].data_type, subject.device))
    for at, config in enumerate(space[:: math.ceil(len(space) / 40) or 1]):
        samples = [each for each in subject.samples if takes(each, config, subject.device)]
        if samples:
            subject.check(samples[at % len(samples)], config)


def test_nothing_to_do(subject):
    sample = subject.samples[0]
    shapes, result = sample.definition.shapes, sample.definition.result
    emptied = [(0, *each[1:]) if each[0] == result[0] and len(each) > 1 else each for each in shapes]
    if subject.kind in ("copy", "elementwise"):
        emptied = [(0, 0)] * len(shapes)
    with subject.running(sample) as (ctx, function):
        out = function(*(ctx.tensor(np.zeros(each, sample.data_type.numpy)) for each in emptied))
        assert out.numpy().size == 0


@slow
def test_odd_offsets_and_padded_rows(subject):
    sample = subject.samples[0]
    inputs = random_inputs(sample)
    with subject.running(sample) as (ctx, function):
        tensors = [Guarded(ctx, each, padding=3, offset=1).tensor for each in inputs]
        out = Guarded(ctx, blank(sample), padding=1, offset=3)
        function(*tensors, out=out.tensor)
        assert_right(sample, inputs, out.read())


@slow
@pytest.mark.parametrize(
    "view",
    [
        lambda place, x: place(np.ascontiguousarray(x.T)).T,
        lambda place, x: place(x)[(slice(None, None, -1),) * x.ndim],
        lambda place, x: place(x[..., :1, :] if x.ndim > 1 else x[:1]).broadcast_to(x.shape),
    ],
    ids=["fortran", "reversed", "broadcast"],
)
def test_memory_order(subject, view):
    sample = subject.samples[0]
    with subject.running(sample) as (ctx, function):
        tensors = [view(ctx.tensor, each) for each in random_inputs(sample)]
        assert_right(sample, [each.numpy() for each in tensors], function(*tensors).numpy())


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_special_values_reach_what_they_reach_in_numpy(subject, special):
    """Not in attention over one key, where a score of -inf is a masked row, and gives 0."""
    for sample in (
        each for each in subject.samples if each.query.get("keys") != 1 and each.dtype != "qasymm8"
    ):
        inputs = random_inputs(sample)
        inputs[0].flat[inputs[0].size * 2 // 3] = special
        with subject.running(sample) as (ctx, function):
            result = wide(function(*map(ctx.tensor, inputs)).numpy())
        expected = exactly(sample, inputs)
        np.testing.assert_array_equal(np.isfinite(result), np.isfinite(expected), str(sample))


def test_small_integers_are_exact(subject):
    """Wherever the work is only sums, products and maxima."""
    for sample in subject.samples:
        inputs = [small_integers(x, sample.data_type, at) for at, x in enumerate(sample.definition.shapes)]
        expected = exactly(sample, inputs)
        with subject.running(sample) as (ctx, function):
            result = function(*map(ctx.tensor, inputs)).numpy()
        if (expected == np.round(expected)).all():
            np.testing.assert_array_equal(wide(result), expected, str(sample))
        else:
            assert_right(sample, inputs, result)


def test_an_output_over_an_input_is_right_or_refused(subject):
    if (sample := subject.samples[0]).dtype == "qasymm8":
        pytest.skip("its output has another type")
    inputs, shape = random_inputs(sample), sample.definition.result
    with subject.running(sample) as (ctx, function):
        shared = ctx.tensor(np.resize(inputs[0], max(inputs[0].size, math.prod(shape))))
        first, out = shared[: inputs[0].size].reshape(inputs[0].shape), shared[: math.prod(shape)]
        with suppress(acl.InvalidArgumentError):
            function(first, *map(ctx.tensor, inputs[1:]), out=out.reshape(shape))
            assert_right(sample, inputs, out.numpy().reshape(shape))


def test_a_read_waits_for_other_queues_and_scratch_is_not_shared(subject):
    sample = subject.samples[0]
    rounds = [[np.roll(each, turn) for each in random_inputs(sample)] for turn in range(6)]
    with subject.running(sample) as (ctx, function):
        queues = ctx.create_queue(), ctx.create_queue()
        results = [function(*map(ctx.tensor, each), queue=queues[at % 2]) for at, each in enumerate(rounds)]
        for inputs, result in zip(rounds, results, strict=True):
            assert_right(sample, inputs, result.numpy())


def test_a_config_beyond_the_device_is_refused_by_name(subject):
    sample = subject.samples[0]
    config = default_for(sample, subject.family, subject.device)
    for name, value in vars(config).items():
        if not isinstance(value, bool) and name not in ("split_k", "h0", "v0"):  # which are capped to fit
            huge = dataclasses.replace(config, **{name: 1 << 30})
            with pytest.raises(acl.UnsupportedConfigError, match=subject.family):
                compiled_for(sample, subject.device, huge)


@pytest.mark.parametrize(("kind", "family"), PAIRS)
def test_launches_fit_a_small_device(ctx, kind, family):
    device = dataclasses.replace(ctx.device, vendor="", **SMALL_GPU | {"max_work_group_size": 32})
    samples = read_list(None, [], [kind])[::4] if kind != "gemm" else small_samples(kind, "f32")
    space = [None, *islice(search_space(family, acl.DataType.FLOAT32, device), 0, 60, 12)]
    for sample in samples:
        for config in space:
            if config is None or takes(sample, config, device):
                assert all(x.work_group_size <= 32 for x in compiled_for(sample, device, config).launches)


LONG_SUMS = {
    "gemm": ["m=1 n=1 k={}", "m=5 n=3 k={}"],
    "attention": ["heads=1 queries=1 keys={} size=1", "heads=1 queries=9 keys={} size=2"],
    "reduce": [
        "outer=1 length={} inner=1",
        "outer=1 length={} inner=3",
        "outer=2 length={} inner=1 passes=2",
    ],
}


def long_sums(subject, terms, dtype):
    samples = [Sample(subject.kind, each.format(terms), dtype) for each in LONG_SUMS.get(subject.kind, ())]
    if not (taken := [each for each in samples if default_for(each, subject.family, subject.device)]):
        pytest.skip("the family has no long sums")
    return taken


@slow
def test_ten_million_terms(subject):
    for sample in long_sums(subject, 10**7, "f32"):
        inputs = [np.abs(each) for each in random_inputs(sample)]  # so that the running sum grows
        with subject.running(sample) as (ctx, function):
            result = function(*map(ctx.tensor, inputs)).numpy()
        np.testing.assert_allclose(result, exactly(sample, inputs), 1e-4, err_msg=str(sample))


@slow
def test_f16_is_summed_in_f32(subject):
    for sample in long_sums(subject, 4096, "f16"):
        ones = [np.ones(each, np.float16) for each in sample.definition.shapes]
        at = -1 if subject.kind == "attention" else 0  # the operand that is summed
        cancelling = [each.copy() for each in ones]
        along = np.moveaxis(cancelling[at], cancelling[at].shape.index(4096), 0)
        along[:2048], along[2048:] = 32768, -32768
        with subject.running(sample) as (ctx, function):
            for inputs in (ones, cancelling):
                result = function(*map(ctx.tensor, inputs)).numpy()
                np.testing.assert_array_equal(wide(result), exactly(sample, inputs), str(sample))


@slow
def test_an_operand_that_spans_over_2_to_the_31_elements(subject):
    """Few of its elements are used, so on a CPU the memory is never touched."""
    sample = (subject.taken("f16") or subject.samples)[0]
    inputs, span = random_inputs(sample), (1 << 31) + (1 << 29)
    x = inputs[0]
    axis = next(at for at, size in enumerate(x.shape) if size > 1)
    lines = x.shape[axis]
    pitch = -(-span // (lines - 1) // 64) * 64
    if (span + 2 * x.size + 64 * lines) * x.itemsize > subject.device.max_allocation:
        pytest.skip("the device has too little memory")
    strides = [*x.strides[:axis], pitch * x.itemsize, *x.strides[axis + 1 :]]
    with subject.running(sample) as (ctx, function):
        far = ctx.create_tensor(acl.TensorDescriptor(x.shape, sample.data_type, strides))
        ops.add(ctx.tensor(x), 0, out=far)
        assert_right(sample, inputs, function(far, *map(ctx.tensor, inputs[1:])).numpy())


@slow
def test_sizes_at_run_time(subject):
    """Every size is a Dim. Each operand is the start of a buffer whose rest is NaN."""
    if not (usual := next((each for each in subject.samples if not each.form), None)):
        pytest.skip("its samples' sizes are not axes")
    usual = changed(usual, **{name: 1 for name in ("sharing", "stride") if name in usual.query})
    usual = changed(usual, **{"causal": 0} if "causal" in usual.query else {})
    sizes = {name: n for name, n in usual.sizes.items() if name not in ("size", "channels")}
    # Sizes that all differ tell which axis each one is.
    marked = changed(usual, **{name: 1000 + at for at, name in enumerate(sizes)})
    dims = {1000 + at: acl.Dim(name, max=n + 2 + at) for at, (name, n) in enumerate(sizes.items())}
    declared = [
        acl.TensorDescriptor([dims.get(n, n) for n in each], usual.data_type)
        for each in marked.definition.shapes
    ]

    most = [n + 2 + at for at, n in enumerate(sizes.values())]

    def sized(*extents):
        return changed(usual, **dict(zip(sizes, extents, strict=True)))

    with subject.running(usual) as (ctx, function):
        compiled = function.compile(*declared)
        for sample in sized(*most), sized(*range(1, len(most) + 1)), sized(*(n - 1 for n in most)):
            inputs = random_inputs(sample)
            assert_right(sample, inputs, compiled(*(Guarded(ctx, each).tensor for each in inputs)).numpy())
        with pytest.raises(acl.InvalidArgumentError, match=next(iter(sizes))):
            compiled(*map(ctx.tensor, random_inputs(sized(most[0] + 1, *most[1:]))))
