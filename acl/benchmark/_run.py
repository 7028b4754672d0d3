"""Measuring one shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from acl.benchmark._case import Case
from acl.benchmark._peers import Peer
from acl.benchmark._shapes import Shape
from acl.benchmark._timing import Contender, time_in_turn
from acl.core import DataType, DataTypeLike, data_type
from acl.kernels import KernelConfig
from acl.operators import Gemm
from acl.runtime import ClContext

OURS = "acl"
OURS_CONSTANT = "acl-constant"

_CPU_SECONDS, _GPU_SECONDS = 0.25, 0.05
_PEER_SLACK = 10  # cuBLAS may add partial sums in 16 bits


@dataclass(frozen=True)
class Measurement:
    """One side's time for one product, and its relative error against float64."""

    seconds: float
    error: float
    correct: bool
    config: KernelConfig | None = None
    config_source: str | None = None


@dataclass(frozen=True)
class Result:
    """`sides` has OURS, OURS_CONSTANT and the peers' columns. `failures` says what went wrong."""

    shape: Shape
    dtype: DataType
    sides: Mapping[str, Measurement] = field(default_factory=dict)
    failures: tuple[str, ...] = ()

    def gflops(self, side: str) -> float | None:
        """None unless the side ran and was right."""
        measurement = self.sides.get(side)
        return self.shape.flops / measurement.seconds / 1e9 if measurement and measurement.correct else None

    def ratio(self, ours: str, peer: str) -> float | None:
        """Our speed over the peer's."""
        speed, other = self.gflops(ours), self.gflops(peer)
        return speed / other if speed and other else None


def measure(
    context: ClContext,
    shape: Shape,
    dtype: DataTypeLike = "float32",
    peers: Sequence[Peer] = (),
    *,
    seconds: float | None = None,
    config: KernelConfig | None = None,
) -> Result:
    """Time a configured Gemm, with and without `constant_rhs`, and each peer, for about `seconds` each.

    A shape that cannot run, for want of memory say, gives a result with a failure and no sides.
    """
    dtype = data_type(dtype)
    if seconds is None:
        seconds = _CPU_SECONDS if context.device.is_cpu else _GPU_SECONDS
    try:
        return _measure(Case(context, shape, dtype), peers, seconds, config)
    except (MemoryError, RuntimeError, ValueError) as error:  # PyTorch's errors are RuntimeErrors too
        return Result(shape, dtype, failures=(str(error) or type(error).__name__,))


def _measure(case: Case, peers: Sequence[Peer], seconds: float, config: KernelConfig | None) -> Result:
    operators = {
        side: Gemm(
            case.context,
            case.a.descriptor,
            case.b.descriptor,
            constant_rhs=constant,
            config=str(config) if config else None,
        )
        for side, constant in ((OURS, False), (OURS_CONSTANT, True))
    }
    contenders = {side: _contender(case, operator) for side, operator in operators.items()}
    for peer in peers:
        contenders |= peer.contenders(case)

    sides, failures = {}, []
    for side, time in time_in_turn(contenders, seconds).items():
        error = case.error(contenders[side].read())
        if operator := operators.get(side):
            sides[side] = Measurement(
                time, error, error < case.tolerance, operator.config, operator.config_source
            )
        else:
            sides[side] = Measurement(time, error, error < case.tolerance * _PEER_SLACK)
        if not sides[side].correct:
            failures.append(f"{side} gave a wrong result (relative error {error:.1e})")
    return Result(case.shape, case.dtype, sides, tuple(failures))


def _contender(case: Case, operator: Gemm) -> Contender:
    a, b, out = case.a, case.b, case.new_output()
    return Contender(
        lambda: operator(a, b, out=out), case.context.default_queue.finish, lambda: case.read(out)
    )
