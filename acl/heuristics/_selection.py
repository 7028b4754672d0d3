"""The choice of a config: explicit, then the user's file, remembered tuning, built-in heuristics."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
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
)
from acl.kernels import (
    FAMILIES,
    GEMM,
    KernelConfig,
    Kind,
    NativeConfig,
    by_cost,
    make_config,
    specialists,
)

ConfigSource = Literal["explicit", "file", "tuned", "built-in"]
T = TypeVar("T")

BUILT_IN = mlgo.Choice("built-in")  # the leaf by which a file declines to answer

# Fast start asks the built-in trees about this shape in place of every other.
_NOMINAL_SHAPE = {"m": 512, "n": 512, "k": 512, "b": 1}


@dataclass(frozen=True)
class Choice:
    kind: str
    config: KernelConfig
    source: ConfigSource
    dtype: str
    query: Mapping[str, Any]  # what the trees were asked


@dataclass(frozen=True)
class Chooser:
    """`trees` are the user's `file`, looked up under `ip_target`. `recall` gives what tuning found."""

    device: DeviceInfo
    ip_target: str
    trees: mlgo.Heuristics = mlgo.Heuristics()  # noqa: RUF009 (frozen)
    file: str = ""
    mode: ExecutionMode = ExecutionMode.FAST_RERUN
    recall: Callable[[str, Mapping[str, Any]], KernelConfig | None] = lambda dtype, query: None

    def choose(
        self,
        kind: Kind[Any],
        problem: Any,
        build: Callable[[KernelConfig], T],
        warn: Callable[[str], None],
        explicit: KernelConfig | None = None,
        stated: tuple[int, int] | None = None,
    ) -> tuple[Choice, T]:
        """The first config that the device can run, with what `build` made of it.

        `stated` is m and the batch count as the user gave them. Upstream's kinds of tree are asked those.
        """
        dtype, asked = FLOATS[problem.dtype], kind.features(problem)

        def attempt(config: KernelConfig, source: ConfigSource) -> tuple[Choice, T]:
            try:
                return Choice(kind.name, config, source, dtype, asked), build(config)
            except (BuildError, UnsupportedConfigError) as error:
                raise UnsupportedConfigError(f"{config} cannot run on {self.device.name}: {error}") from None

        if explicit is not None:
            return attempt(explicit, "explicit")
        if kind is GEMM:
            try:
                for config in file_configs(self.trees, lineage(self.ip_target), dtype, asked, stated):
                    return attempt(config, "file")
            except (InvalidArgumentError, UnsupportedConfigError) as error:
                warn(f"{self.file}: {error}; using the built-in choice")
            if tuned := self.recall(dtype, asked):
                with suppress(UnsupportedConfigError):
                    return attempt(tuned, "tuned")
            nominal = _NOMINAL_SHAPE if self.mode is ExecutionMode.FAST_START else {}
            *preferred, last = built_in_configs(self.device, dtype, asked | nominal)
            if preferred and not nominal:
                preferred[:0] = specialists(problem, preferred[0], self.device)
        else:
            *preferred, last = (config for _, config in by_cost(kind, problem, self.device))
        for config in preferred:
            try:
                return attempt(config, "built-in")
            except UnsupportedConfigError as error:
                logger.info("%s", error)
        return attempt(last, "built-in")


@cache
def built_in(target: str) -> mlgo.Heuristics:
    file = files(__package__).joinpath("trees", f"{target}.mlgo")
    return mlgo.loads(file.read_text("utf-8"), name=file.name) if file.is_file() else mlgo.Heuristics()


def built_in_files() -> list[Path]:
    return list(Path(__file__).with_name("trees").glob("*.mlgo"))


def built_in_configs(device: DeviceInfo, dtype: str, asked: dict[str, Any]) -> Iterator[KernelConfig]:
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
) -> Iterator[KernelConfig]:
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
