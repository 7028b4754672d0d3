"""Learn heuristics for a device: time configs on some problems, and fit trees. See docs/heuristics.md."""

from acl.samples import Sample
from acl.tuning._chart import chart_format, draw_chart
from acl.tuning._first_use import tune_one
from acl.tuning._goal import Goal
from acl.tuning._lists import read_problems, spread, spread_samples
from acl.tuning._messages import Setup
from acl.tuning._problem import Problem, Tunable
from acl.tuning._record import Board, Measurement, Record
from acl.tuning._recording import ShapeLog, record_shapes
from acl.tuning._result import Outcome, Result, Timing, has_times, speed_ratio, unreached
from acl.tuning._tune import Interrupted, Progress, refit, tune

__all__ = [
    "Board",
    "Goal",
    "Measurement",
    "Outcome",
    "Problem",
    "Progress",
    "Record",
    "Result",
    "Sample",
    "Setup",
    "Timing",
    "read_problems",
    "record_shapes",
    "refit",
    "speed_ratio",
    "spread",
    "spread_samples",
    "tune",
]
