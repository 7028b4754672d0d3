"""Measuring one shape."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from acl import ops
from acl.benchmark._case import Case
from acl.benchmark._peers import Peer, ProductPeer, SamplePeer
from acl.benchmark._shapes import Shape
from acl.benchmark._timing import Contender, time_in_turn
from acl.core import CODES, AclError, Array, DataType, DataTypeLike, timed_type
from acl.fusion import constant, fuse
from acl.kernels import KernelConfig
from acl.operators import Gemm
from acl.runtime import ClContext, build_programs, chooser_of
from acl.samples import (
    Expected,
    IntegerGemm,
    Sample,
    compiled_for,
    program_of,
    random_inputs,
    tensor_of,
    tolerance_of,
)

OURS = "acl"
OURS_CONSTANT = "acl-constant"

_CPU_SECONDS, _GPU_SECONDS = 0.25, 0.05
_PEER_SLACK = 10  # cuBLAS may add partial sums in 16 bits


@dataclass(frozen=True)
class Measurement:
    """One side's time for one call, and its relative error against float64."""

    seconds: float
    error: float
    correct: bool
    config: KernelConfig | None = None
    config_source: str | None = None


@dataclass(frozen=True)
class Result:
    """`sides` has OURS, OURS_CONSTANT and the peers' columns. `failures` says what went wrong."""

    shape: Shape | Sample
    dtype: DataType
    sides: Mapping[str, Measurement] = field(default_factory=dict)
    failures: tuple[str, ...] = ()

    def gflops(self, side: str) -> float | None:
        """None unless the side ran and was right. For a sample, only ratios of these mean much."""
        measurement = self.sides.get(side)
        return self.shape.flops / measurement.seconds / 1e9 if measurement and measurement.correct else None

    def ratio(self, ours: str, peer: str) -> float | None:
        """Our speed over the peer's."""
        speed, other = self.gflops(ours), self.gflops(peer)
        return speed / other if speed and other else None


def measure(
    context: ClContext,
    shape: Shape | Sample,
    dtype: DataTypeLike = "float32",
    peers: Sequence[Peer] = (),
    *,
    seconds: float | None = None,
    config: KernelConfig | None = None,
) -> Result:
    """Time a configured Gemm, with and without `constant_rhs`, and each peer, for about `seconds` each.

    A sample has a type of its own, and runs as a fused function.
    A shape that cannot run, for want of memory say, gives a result with a failure and no sides.
    """
    dtype = shape.data_type if isinstance(shape, Sample) else timed_type(dtype)
    if seconds is None:
        seconds = _CPU_SECONDS if context.device.is_cpu else _GPU_SECONDS
    try:
        if isinstance(shape, Sample):
            return _measure_sample(context, shape, peers, seconds, config)
        return _measure(Case(context, shape, dtype), peers, seconds, config)
    except (MemoryError, RuntimeError, ValueError) as error:  # PyTorch's errors are RuntimeErrors too
        return Result(shape, dtype, failures=(str(error) or type(error).__name__,))


def build_ahead(context: ClContext, samples: Iterable[Sample], config: KernelConfig | None = None) -> None:
    """Build the programs of many samples at once, on every core. `measure` reports any that fail."""
    engine, launches = context._engine, []
    for sample in samples:
        with suppress(AclError):
            launches += compiled_for(sample, context.device, config, chooser_of(engine)).launches
    with suppress(AclError):
        build_programs(engine, launches)


def _measure(case: Case, peers: Sequence[Peer], seconds: float, config: KernelConfig | None) -> Result:
    def configured(constant: bool) -> Gemm | IntegerGemm:
        given = case.context, case.a.descriptor, case.b.descriptor
        if case.dtype in CODES:
            return IntegerGemm(*given, constant, config)
        return Gemm(*given, constant_rhs=constant, config=None if config is None else str(config))

    operators = {OURS: configured(False), OURS_CONSTANT: configured(True)}
    contenders = {side: _contender(case, operator) for side, operator in operators.items()}
    for peer in peers:
        contenders |= peer.contenders(case) if isinstance(peer, ProductPeer) else {}
    ours = {side: (each.config, each.config_source) for side, each in operators.items()}
    return Result(case.shape, case.dtype, *_compared(contenders, ours, seconds, case.error, case.tolerance))


def _measure_sample(
    context: ClContext, sample: Sample, peers: Sequence[Peer], seconds: float, config: KernelConfig | None
) -> Result:
    form, descriptors = sample.definition, sample.descriptors()
    # Device memory comes first: a sample that is too large fails there at once.
    given = descriptors[: -2 if form.format else -1]
    *tensors, out = map(context.create_tensor, (*given, descriptors[-1]))
    inputs, out[...] = random_inputs(sample), np.nan
    for at, (tensor, values) in enumerate(zip(tensors, inputs, strict=False)):
        tensor[...] = values
        if at >= len(inputs) - form.weights:
            constant(tensor)
    if form.format:
        tensors.append(tensor_of(context, descriptors[-2], inputs[-1]))
    call: Callable[[], object]
    if config is None:
        function = form.function
        compiled = fuse(lambda *given: function(ops, *given)).compile(*tensors)
        program, call = compiled._program, partial(compiled, *tensors, out=out)
    else:  # a fused function takes no config
        program = program_of(context._engine, form, descriptors[:-1], config)
        call = partial(program.run, context._engine.stream, [each._body for each in (*tensors, out)])
    choices = program.plan(()).compiled.choices
    chosen = next((each for each in choices if each.kind == sample.kind), choices[0])

    contenders = {OURS: Contender(call, context.default_queue.finish, out.numpy)}
    for peer in peers:
        contenders |= peer.sample_contenders(sample, inputs) if isinstance(peer, SamplePeer) else {}
    ours, error = {OURS: (chosen.config, chosen.source)}, Expected(sample, inputs).error
    return Result(
        sample, sample.data_type, *_compared(contenders, ours, seconds, error, tolerance_of(sample))
    )


def _compared(
    contenders: Mapping[str, Contender],
    ours: Mapping[str, tuple[KernelConfig, str]],
    seconds: float,
    error_of: Callable[[Array], float],
    tolerance: float,
) -> tuple[dict[str, Measurement], tuple[str, ...]]:
    sides, failures = {}, []
    for side, time in time_in_turn(contenders, seconds).items():
        error = error_of(contenders[side].read())
        correct = error < tolerance * (1 if side in ours else _PEER_SLACK)
        sides[side] = Measurement(time, error, correct, *ours.get(side, ()))
        if not correct:
            failures.append(f"{side} gave a wrong result (relative error {error:.1e})")
    return sides, tuple(failures)


def _contender(case: Case, operator: Gemm | IntegerGemm) -> Contender:
    a, b, out = case.a, case.b, case.new_output()
    return Contender(
        lambda: operator(a, b, out=out), case.context.default_queue.finish, lambda: case.read(out)
    )
