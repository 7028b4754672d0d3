"""Timing several ways of doing one job, in turn, so that a drifting machine treats them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from acl.core import Array

_ROUNDS, _MOST_ROUNDS = 5, 21
_SAMPLE_SECONDS = 0.04  # a larger budget buys more samples before it buys longer ones
_SLOW_ROUNDS = 3  # where one call takes longer than the whole budget
_ONE_ROUND_SECONDS = 2.0
_PAUSE_SECONDS = 0.004


@dataclass(frozen=True)
class Contender:
    """One library, set up for one case."""

    call: Callable[[], object]
    wait: Callable[[], object]
    read: Callable[[], Array]  # the case's sampled rows of the output
    products: int = 1  # or runs of a sample, in one call
    pause: float = _PAUSE_SECONDS  # that it needs before another side can be timed


def time_in_turn(contenders: Mapping[str, Contender], seconds: float) -> dict[str, float]:
    """The median seconds per product of each contender, given about `seconds` each."""
    calls, rounds = {}, {}
    samples: dict[str, list[float]] = {}
    turns = min(max(_ROUNDS, round(seconds / _SAMPLE_SECONDS)), _MOST_ROUNDS)
    for name, contender in contenders.items():
        each = _estimate(contender, seconds / turns)
        calls[name] = max(1, round(seconds / turns / each))
        rounds[name] = turns if each <= seconds else _SLOW_ROUNDS if each < _ONE_ROUND_SECONDS else 0
        samples[name] = [] if rounds[name] else [each]
        time.sleep(contender.pause)
    for turn in range(turns):
        for name, contender in contenders.items():
            if turn < rounds[name]:
                if calls[name] > 1:
                    _time(contender, 1)  # wakes its threads, or switches the GPU to its context
                samples[name].append(_time(contender, calls[name]))
                time.sleep(contender.pause)
    return {name: statistics.median(samples[name]) / each.products for name, each in contenders.items()}


def _estimate(contender: Contender, sample_seconds: float) -> float:
    _time(contender, 1)  # a first call may compile, or pack weights
    calls = 1
    while (each := _time(contender, calls)) * calls < sample_seconds / 8:
        calls *= 4
    return each


def _time(contender: Contender, calls: int) -> float:
    """Seconds per call, for calls made back to back with one wait at the end."""
    call, start = contender.call, time.perf_counter()
    for _ in range(calls):
        call()
    contender.wait()
    return (time.perf_counter() - start) / calls
