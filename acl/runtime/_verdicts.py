"""Trials for use elsewhere: a device's verdicts for its description, and a trial as data for a file."""

from collections.abc import Iterator

import numpy as np

from acl.compiler import CHAIN_TRIAL
from acl.core import (
    CODES,
    EXTRAS,
    POCL,
    TREE_TYPES,
    Array,
    DataType,
    DeviceInfo,
    Recipe,
    with_fast_math,
    without,
)
from acl.kernels import FAMILIES, make_config, objection
from acl.runtime._engine import Engine
from acl.runtime._trial import _Trial, _trial, judge


def every_verdict(engine: Engine) -> dict[tuple[str, DataType], str | None]:
    """Those of all the trials that a recipe for the device could lean on."""
    info, names = engine.info, sorted({each.trial for each in FAMILIES.values() if each.trial})
    due = [
        (name, dtype)
        for name in names
        for dtype in TREE_TYPES
        if not objection(make_config(name, ()), dtype, info)
    ]
    fastest, types = with_fast_math(info, True), {"half": [DataType.FLOAT16], "dot": list(CODES)}
    for extra in (each for each in EXTRAS if without(fastest, each) != fastest):
        if not info.is_cpu or extra == "dot":
            due += [(extra, dtype) for dtype in types.get(extra, TREE_TYPES)]
    has_chains = info.sm_version >= 70 or (info.is_cpu and info.platform == POCL and info.vector_width >= 8)
    for each in due + [CHAIN_TRIAL] * has_chains:
        if each not in engine.trials:
            engine.trials[each] = judge(engine, *each)
    return dict(engine.trials)


def trial_rounds(
    device: DeviceInfo, family: str, dtype: DataType
) -> tuple[Recipe, list[str], list[list[Array]]]:
    """A trial as data: its recipe, the names of its tensors, and their contents after each right run."""
    trial = _trial(device, family, dtype)
    return trial.recipe, list(trial.tensors), list(_rounds(trial))


def _rounds(trial: _Trial) -> Iterator[list[Array]]:
    """The inputs and then the right result. Two, because the second run starts from what the first left."""
    random = np.random.default_rng(0)
    for _ in range(2):
        # Every sum is an integer below 256, which both 16-bit types hold exactly.
        values = [
            random.integers(-(each.dtype is not DataType.UINT8), 2, each.shape).astype(np.float32)
            for each in trial.tensors.values()
        ]
        values[-1] = trial.expected(*values[:-1]) + 0  # which has no -0
        yield [
            x.astype(each.dtype.numpy, "C") for x, each in zip(values, trial.tensors.values(), strict=True)
        ]
