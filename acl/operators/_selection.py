"""The choice of a GEMM config: explicit, then the user's file, remembered tuning, built-in heuristics."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, TypeVar

import mlgo
from acl.core import (
    FLOATS,
    BuildError,
    DeviceInfo,
    ExecutionMode,
    InvalidArgumentError,
    UnsupportedConfigError,
    lineage,
    logger,
    warn,
)
from acl.kernels import (
    FAMILIES,
    GemmConfig,
    GemmProblem,
    NativeConfig,
    is_transposed,
    make_config,
    objection,
    pitch_alignment,
)
from acl.operators._trial import Trials
from acl.operators._tuned import recall
from acl.runtime import Engine

ConfigSource = Literal["explicit", "file", "tuned", "built-in"]
T = TypeVar("T")

BUILT_IN = mlgo.Choice("built-in")  # the leaf by which a file declines to answer

# Fast start asks the built-in trees about this shape in place of every other.
_NOMINAL_SHAPE = {"m": 512, "n": 512, "k": 512, "b": 1}


def choose(
    engine: Engine,
    problem: GemmProblem,
    build: Callable[[GemmConfig], T],
    explicit: GemmConfig | None = None,
    stated: tuple[int, int] | None = None,
) -> tuple[GemmConfig, ConfigSource, T]:
    """The first config that the device can run, with what `build` made of it.

    `stated` is m and the batch count as the user gave them, which upstream's kinds of tree are asked about.
    """

    def attempt(config: GemmConfig) -> T:
        reason = objection(config, problem.dtype, engine.info)
        try:
            if not (reason := reason or engine.service(Trials).objection(config, problem.dtype)):
                return build(config)
        except (BuildError, UnsupportedConfigError) as error:
            reason = str(error)
        raise UnsupportedConfigError(f"{config} cannot run on {engine.info.name}: {reason}")

    if explicit is not None:
        return explicit, "explicit", attempt(explicit)

    dtype, asked, settings = FLOATS[problem.dtype], features(problem), engine.settings
    for observer in engine.shape_observers:
        observer(dtype, asked)
    try:
        for config in file_configs(settings.heuristics, lineage(engine.ip_target), dtype, asked, stated):
            return config, "file", attempt(config)
    except (InvalidArgumentError, UnsupportedConfigError) as error:
        warn(f"{settings.heuristics_file}: {error}; using the built-in choice")

    if tuned := recall(engine, dtype, asked):
        with suppress(UnsupportedConfigError):
            return tuned.config, "tuned", attempt(tuned.config)

    if settings.mode is ExecutionMode.FAST_START:
        asked = asked | _NOMINAL_SHAPE
    *preferred, last = built_in_configs(engine.info, dtype, asked)
    for config in preferred:
        try:
            return config, "built-in", attempt(config)
        except UnsupportedConfigError as error:
            logger.info("%s", error)
    return last, "built-in", attempt(last)


def features(problem: GemmProblem) -> dict[str, Any]:
    """The problem as the arguments of a heuristics query."""
    return {
        "m": problem.m,
        "n": problem.n,
        "k": problem.k,
        "b": problem.batches,
        "trans_a": problem.left_transposed,
        "trans_b": is_transposed(problem.b),
        "align": min(problem.left_alignment, pitch_alignment(problem.b)),
        "const_rhs": problem.constant_rhs,
        "conv": problem.window is not None,
    }


@cache
def built_in(target: str) -> mlgo.Heuristics:
    file = files("acl.heuristics").joinpath("trees", f"{target}.mlgo")
    return mlgo.loads(file.read_text("utf-8"), name=file.name) if file.is_file() else mlgo.Heuristics()


def built_in_files() -> list[Path]:
    return list(Path(__file__).parent.with_name("heuristics").joinpath("trees").glob("*.mlgo"))


def built_in_configs(device: DeviceInfo, dtype: str, asked: dict[str, Any]) -> Iterator[GemmConfig]:
    """From the most specific file's answer to one that runs anywhere."""
    for target in lineage(device.ip_target):
        for config in file_configs(built_in(target), (target,), dtype, asked):
            if (family := FAMILIES[config.family]).is_default_on(device):
                yield family.fitted(config, device)
    yield NativeConfig()


def file_configs(
    heuristics: mlgo.Heuristics,
    targets: tuple[str, ...],
    dtype: str,
    asked: dict[str, Any],
    stated: tuple[int, int] | None = None,
) -> Iterator[GemmConfig]:
    """What the file says under each target in turn. A `gemm-config` tree goes before upstream's kinds."""
    as_stated: dict[str, Any] = asked | dict(zip("mb", stated or (), strict=False))
    for target in targets:
        choice = heuristics.query("gemm-config", target, dtype, **asked)
        if choice == BUILT_IN:
            return
        if isinstance(choice, mlgo.Choice):
            yield make_config(choice.family, choice.fields)
        family = heuristics.query("gemm-type", target, dtype, **as_stated)
        if isinstance(family, str):
            kind = f"gemm-config-{family}"
            tree = heuristics.tree(kind, target, dtype)
            values = heuristics.query(kind, target, dtype, **as_stated)
            # Upstream, too, obeys the kind even where the file has no config for it.
            fields = zip(tree.item_names, values, strict=True) if tree and isinstance(values, tuple) else ()
            yield make_config(family, fields)
