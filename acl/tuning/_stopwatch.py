"""Checks and times the configs of a heat. This runs in a worker process."""

import math
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pyopencl as cl

from acl.core import OutOfMemoryError, UnsupportedConfigError
from acl.runtime import Context
from acl.tuning._messages import Busy, Heat, sample_seconds
from acl.tuning._operands import BaseOperands, Operands, own_kernel
from acl.tuning._problem import Problem
from acl.tuning._record import Board, Measurement
from acl.tuning._sample_operands import SampleOperands

_CONTENDING = 1.35  # a config that is slower than the heat's fastest by more gets no further samples
_LONG_RUN = 0.02  # from here on, the run that is checked serves as a sample
_SHORT_RUN = 1e-3
_HOST_MAY_DOMINATE = 60e-6
_QUEUED_CALLS = 12
_STALL_STEPS = 100_000


@dataclass
class _Entrant:
    call: Callable[..., object]
    first_seconds: float
    samples: list[float] = field(default_factory=list)


class Stopwatch:
    def __init__(self, context: Context, board: Board) -> None:
        self._context, self._board = context, board
        self._operands = cache(lambda kind: kind(context, board.fast_math))
        self._sample_seconds = sample_seconds(board.info.is_cpu)

    def run(self, heat: Heat) -> Iterator[Busy | Measurement]:
        """A failure is reported at once, and the times at the end."""
        problem, is_product = heat.problem, isinstance(heat.problem, Problem)
        operands: BaseOperands[Any, Any] = self._operands(Operands if is_product else SampleOperands)
        report = partial(Measurement, self._board.key, problem, heat=secrets.token_hex(6))
        try:
            operands.select(problem)
        except OutOfMemoryError as error:
            yield from (report(config, failure="refused", detail=str(error)) for config in heat.configs)
            return

        entrants: dict[str, _Entrant] = {}
        for config in heat.configs:
            yield Busy(config, running=False)
            try:
                call = operands.configure(config)
                yield Busy(config, running=True)
                operands.prepare()
                operands.poison()
                seconds = self._time(call, 1)
            except (UnsupportedConfigError, OutOfMemoryError) as error:
                yield report(config, failure="refused", detail=str(error)[:300])
                continue
            if fault := operands.fault():
                yield report(config, failure="wrong", detail=fault)
                operands.discard()
                operands.select(problem)
            else:
                entrants[config] = _Entrant(call, seconds)

        yield from self._take_turns(entrants, heat)
        results = []
        for config, entrant in entrants.items():
            seconds, on_device = min(entrant.samples), None
            if seconds < _HOST_MAY_DOMINATE and not self._board.info.is_cpu:
                yield Busy(config, running=True)
                # This time only breaks ties between products, but ranks other kernels.
                tries = (
                    self.device_seconds(entrant.call, seconds)
                    for _ in range(1 if is_product else heat.rounds)
                )
                on_device = min(filter(None, tries), default=None)
            results.append(
                report(config, seconds=seconds, device_seconds=on_device, samples=len(entrant.samples))
            )
        yield from results

    def device_seconds(self, call: Callable[..., object], seconds: float) -> float | None:
        """The time of a call when the device never waits for the host: the calls queue up behind a stall."""
        try:
            return self._timeline.between_stalls(call, seconds)
        except cl.Error:  # the driver cannot profile
            return None

    @cached_property
    def _timeline(self) -> "_Timeline":
        return _Timeline(self._context)

    def _take_turns(self, entrants: dict[str, _Entrant], heat: Heat) -> Iterator[Busy]:
        """Interference only ever slows a run, so what counts is a config's fastest sample."""
        for turn in range(heat.rounds):
            fastest = min((min(each.samples) for each in entrants.values() if each.samples), default=math.inf)
            for config, entrant in entrants.items():
                # A first run may include the driver's linking, so one that was slow gets a second chance.
                if turn == 0 and entrant.first_seconds > _LONG_RUN and (heat.best_seconds or 0) > _LONG_RUN:
                    entrant.samples.append(entrant.first_seconds)
                elif turn == 0 or min(entrant.samples) < _patience(fastest, turn > 1 and not heat.confirms):
                    yield Busy(config, running=True)
                    entrant.samples.append(self._sample(entrant))

    def _sample(self, entrant: _Entrant) -> float:
        seconds = min(entrant.samples, default=entrant.first_seconds)
        while True:
            calls = max(1, round(self._sample_seconds / seconds))
            seconds = self._time(entrant.call, calls)
            if calls * seconds > self._sample_seconds / 2:
                return seconds

    def _time(self, call: Callable[[], object], calls: int) -> float:
        finish, start = self._context.default_queue.finish, time.perf_counter()
        for _ in range(calls):
            call()
        finish()
        return (time.perf_counter() - start) / calls


def _patience(fastest: float, strict: bool) -> float:
    """The time under which a config gets another sample. A short first one may be a pause's doing."""
    return fastest * _CONTENDING if strict else max(2.5 * fastest, _SHORT_RUN)


class _Timeline:
    """A queue of its own, as profiling makes launches dearer."""

    def __init__(self, context: Context) -> None:
        engine = context._engine
        self._cl_queue = cl.CommandQueue(
            engine.context, engine.device, cl.command_queue_properties.PROFILING_ENABLE
        )
        self._queue = context.create_queue(cl_queue=self._cl_queue)
        self._kernel = own_kernel(context, "stall")
        self._result = context.tensor(np.zeros(1, np.float32))
        self._kernel.set_arg(0, self._result.cl_mem)
        for _ in range(2):
            event = self._stall(_STALL_STEPS)
            event.wait()
        self._step_seconds = max(1e-9 * (event.profile.end - event.profile.start) / _STALL_STEPS, 1e-10)

    def between_stalls(self, call: Callable[..., object], seconds: float) -> float | None:
        call(queue=self._queue)
        before = self._stall(round((2 * _QUEUED_CALLS + 8) * seconds / self._step_seconds))
        self._queue.flush()
        for _ in range(_QUEUED_CALLS):
            call(queue=self._queue)
        after = self._stall(0)
        self._queue.finish()
        each: float = 1e-9 * (after.profile.start - before.profile.end) / _QUEUED_CALLS
        return min(each, seconds) if each > 0 else None

    def _stall(self, steps: int) -> cl.Event:
        self._kernel.set_arg(1, np.int32(steps))
        return cl.enqueue_nd_range_kernel(self._cl_queue, self._kernel, (1,), (1,))
