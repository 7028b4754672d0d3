"""Runs every trial that a device could be asked for, so that its description can list those that fail."""

from acl.compiler import CHAIN_TRIAL
from acl.core import (
    CODES,
    EXTRAS,
    POCL,
    TREE_TYPES,
    DataType,
    with_fast_math,
    without,
)
from acl.kernels import FAMILIES, make_config, objection
from acl.runtime._engine import Engine
from acl.runtime._trial import judge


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
