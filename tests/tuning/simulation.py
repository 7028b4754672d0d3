"""A GPU that exists only as a formula, so that searches and fits can be judged against the truth."""

import functools
import itertools
import math
import random
import zlib

import acl
from acl import tuning
from acl.heuristics._selection import built_in_configs, file_configs
from acl.kernels._registry import FAMILIES, search_space
from acl.tuning._result import conclude
from acl.tuning._search import Search

DEVICE = acl.DeviceInfo(
    name="Paper GPU",
    compute_units=40,
    max_work_group_size=1024,
    local_memory=48 << 10,
    global_memory=16 << 30,
    max_allocation=4 << 30,
)
BOARD = tuning.Board(DEVICE)
parse = functools.cache(acl.configs.parse)
_heats = itertools.count()


@functools.cache
def _traits(config):
    quirks = (random.Random(zlib.crc32(repr(each).encode())).random() for each in vars(config).items())
    return *FAMILIES[config.family].tile(config, DEVICE), math.exp(0.15 * sum(quirks))


def seconds(problem, config):
    rows, columns, quirk = _traits(config)
    tiles = problem.batch * -(-problem.m // rows) * -(-problem.n // columns)
    work = max(tiles, 8) * rows * columns * problem.k * (1 + 24 / rows + 24 / columns)
    return 5e-6 + quirk * work / 1e13


@functools.cache
def space(families):
    return [each for family in families for each in search_space(family, acl.DataType.FLOAT32, DEVICE)]


def built_in(problem):
    return next(built_in_configs(DEVICE, problem.dtype, problem.query))


def choice(heuristics, problem):
    return next(file_configs(heuristics, heuristics.targets, problem.dtype, problem.query), built_in(problem))


def heat(problem, times, board=BOARD, **more):
    name = f"heat{next(_heats)}"
    return [
        tuning.Measurement(board.key, problem, str(config), name, time, **more)
        for config, time in times.items()
    ]


def search(problems, goal, batches, record=None):
    """Each heat drifts by up to a half. Returns the result and the record."""
    record, chance = record or tuning.Record(), random.Random(0)
    record.add([BOARD])
    searcher = Search(problems, BOARD, goal, record)
    searcher.build_seconds = 0.02
    for number in range(batches):
        searcher._next_model = searcher._next_draft = 0  # a simulated batch takes no time
        batch = searcher.next_batch(0.04 * len(problems), final=number >= batches - 2)
        for each in batch.heats:
            drift = chance.uniform(1, 1.5)
            times = {name: drift * seconds(each.problem, parse(name)) for name in each.configs}
            record.add(heat(each.problem, times))
        searcher.end_batch(batch, None)
    searcher.catch_up()
    return conclude(BOARD, searcher.studies, goal), record
