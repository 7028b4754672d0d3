"""What a worker does, in this process and with the real kernels."""

import numpy as np
import pytest

from acl import tuning
from acl.tuning import Problem
from acl.tuning._messages import Heat
from acl.tuning._operands import Operands
from acl.tuning._stopwatch import Stopwatch


@pytest.fixture(scope="module")
def operands(ctx):
    return Operands(ctx, fast_math=False)


@pytest.mark.parametrize(
    "problem",
    [
        Problem(33, 700, 129),
        Problem(1, 1, 1),
        Problem(9, 301, 40, 3, "f16", trans_a=True, align=4),
        Problem(300, 7, 5000, 1, "bf16", trans_b=True),
    ],
    ids=str,
)
def test_the_check_passes_the_right_product_and_sees_one_wrong_element(operands, problem):
    operands.select(problem)
    right = operands.a.numpy().astype(np.float64) @ operands.b.numpy().astype(np.float64)
    operands.out[...] = right
    assert operands.fault() is None
    right.flat[right.size // 2] += np.sqrt(problem.k)
    operands.out[...] = right
    assert "relative error" in operands.fault()
    operands.poison()
    assert np.isnan(operands.out.numpy().astype(np.float32)).all()


def test_a_heat_times_constant_weights_and_reports_a_refusal(ctx):
    heat = Heat(Problem(20, 24, 28, const_rhs=True), ("reshaped-only-rhs []", "native [m0=99]"), 2)
    messages = Stopwatch(ctx, tuning.Board(ctx.device)).run(heat)
    refused, timed = (each for each in messages if isinstance(each, tuning.Measurement))
    assert (refused.failure, timed.failure, timed.samples) == ("refused", None, 2)
    assert timed.seconds > 0


def test_time_on_the_device_leaves_out_what_the_host_spends(ctx):
    seconds = Stopwatch(ctx, tuning.Board(ctx.device)).device_seconds(lambda queue: None, 1e-3)
    assert seconds is None or 0 < seconds <= 1e-3


@pytest.mark.parametrize(("confirms", "expected"), [(False, (0.02, 2)), (True, (0.01, 6))])
def test_a_slow_start_puts_a_config_out_only_if_it_is_a_newcomer(ctx, monkeypatch, confirms, expected):
    samples = iter([0.01, 0.02] * 2 + [0.01] * 8)
    monkeypatch.setattr(Stopwatch, "_sample", lambda *_: next(samples))
    heat = Heat(Problem(8, 8, 8), ("native []", "native [m0=2]"), 6, confirms=confirms)
    *_, disturbed = Stopwatch(ctx, tuning.Board(ctx.device)).run(heat)
    assert (disturbed.seconds, disturbed.samples) == expected
