"""The search behind a queue's tuning mode."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import islice
from typing import Any

from acl.core import DeviceError, TuningMode, logger
from acl.kernels import search_space
from acl.runtime import Engine, devices
from acl.tuning._campaign import Campaign
from acl.tuning._goal import Goal
from acl.tuning._lowering import lowered
from acl.tuning._messages import Setup
from acl.tuning._problem import from_query
from acl.tuning._record import Record
from acl.tuning._result import conclude
from acl.tuning._search import Search
from acl.tuning._tune import TIMEOUT

# The most candidates, and the most seconds.
_LIMITS = {
    TuningMode.RAPID: (6, 20.0),
    TuningMode.NORMAL: (32, 90.0),
    TuningMode.EXHAUSTIVE: (math.inf, math.inf),
}


def tune_one(engine: Engine, kind: str, dtype: str, query: Mapping[str, Any], mode: TuningMode) -> str | None:
    """Worker processes do the timing, on operands of their own."""
    problem, record, goal, device = from_query(kind, dtype, query), Record(), Goal(), engine.info
    if problem is None or not lowered(problem, device):
        return None
    space = (
        each
        for name in goal.families_on(device, kind)
        for each in search_space(name, problem.data_type, device)
    )
    if len(list(islice(space, 2))) < 2:
        return None
    candidates, budget = _LIMITS[mode]
    setup = Setup(
        device=_index(engine),
        enable_fast_math=engine.settings.fast_math,
        max_compute_units=engine.settings.max_compute_units,
        cache_dir=str(engine.compiler._cache.root),
    )
    prune = mode is not TuningMode.EXHAUSTIVE
    new_search = partial(Search, [problem], goal=goal, record=record, candidates=candidates, prune=prune)
    campaign = Campaign(new_search, record, budget)
    campaign.run_locally(setup, TIMEOUT, jobs=None)
    (search,) = campaign.searches.values()
    search.catch_up()
    (outcome,) = conclude(search.board, search.studies, goal).outcomes
    logger.info(
        "tuned %s in %s over %d configs: %s", problem, dtype, outcome.candidates, outcome.after.config
    )
    return outcome.after.config if outcome.after.seconds else None


def _index(engine: Engine) -> int:
    """A context may be on a sub-device, which no driver lists."""
    listed, info = devices(), engine.info
    same = [each for each in listed if each.cl_dev == engine.compiler.device]
    same += [each for each in listed if (each.info.name, each.info.driver) == (info.name, info.driver)]
    if not same:
        raise DeviceError(f"no driver lists {info.name}, so another process cannot open it")
    return same[0].index
