"""The choice of a config: explicit, then the user's file, remembered tuning, built-in trees, least cost."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, TypeVar

import mlgo
from acl.core import (
    TREE_TYPES,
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
    KINDS,
    KernelConfig,
    Kind,
    by_cost,
    make_config,
    objection,
    refusal,
    rivals,
)

ConfigSource = Literal["explicit", "file", "tuned", "built-in"]
T = TypeVar("T")

BUILT_IN = mlgo.Choice("built-in")  # the leaf by which a file declines to answer

# Fast start asks the built-in trees about these sizes in place of all others.
_NOMINAL_SHAPE = {"m": 512, "n": 512, "k": 512, "b": 1}


@dataclass(frozen=True)
class Choice:
    kind: str
    config: KernelConfig
    source: ConfigSource
    dtype: str
    query: Mapping[str, Any]  # what the trees were asked
    problem: Any = field(default=None, compare=False, repr=False)

    @property
    def is_tunable(self) -> bool:
        return self.source != "explicit" and FAMILIES[self.config.family].is_tunable(self.problem)


@dataclass(frozen=True)
class Chooser:
    """`trees` are the user's `file`, looked up under `ip_target`. `recall` gives what tuning found."""

    device: DeviceInfo
    ip_target: str
    trees: mlgo.Heuristics = mlgo.Heuristics()  # noqa: RUF009 (frozen)
    file: str = ""
    mode: ExecutionMode = ExecutionMode.FAST_RERUN
    recall: Callable[[str, str, Mapping[str, Any]], KernelConfig | None] = lambda kind, dtype, query: None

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
        dtype, asked = TREE_TYPES[problem.dtype], kind.features(problem)

        def attempt(config: KernelConfig, source: ConfigSource) -> tuple[Choice, T]:
            try:
                return Choice(kind.name, config, source, dtype, asked, problem), build(config)
            except (BuildError, UnsupportedConfigError) as error:
                raise UnsupportedConfigError(f"{config} cannot run on {self.device.name}: {error}") from None

        if explicit is not None:
            return attempt(explicit, "explicit")
        device, config = self.device, None
        try:
            for config in file_configs(self.trees, lineage(self.ip_target), dtype, asked, stated, kind.name):
                return attempt(config, "file")
        except (InvalidArgumentError, UnsupportedConfigError) as error:
            # Trees cannot ask about all that makes a family decline a problem, so that earns no warning.
            if not config or objection(config, problem.dtype, device) or not refusal(problem, config, device):
                warn(f"{self.file}: {error}; using the built-in choice")
        if (tuned := self.recall(kind.name, dtype, asked)) and tuned.family in kind.families:
            with suppress(UnsupportedConfigError):
                return attempt(tuned, "tuned")
        nominal = _NOMINAL_SHAPE if self.mode is ExecutionMode.FAST_START else {}
        query = {name: nominal.get(name, value) for name, value in asked.items()}
        for config in default_configs(kind, problem, device, query):
            try:
                return attempt(config, "built-in")
            except UnsupportedConfigError as error:
                logger.info("%s", failure := str(error))  # the error would hold every caller's frame
        raise UnsupportedConfigError(failure)


@cache
def built_in(target: str) -> mlgo.Heuristics:
    file = files(__package__).joinpath("trees", f"{target}.mlgo")
    return mlgo.loads(file.read_text("utf-8"), name=file.name) if file.is_file() else mlgo.Heuristics()


def built_in_files() -> list[Path]:
    return list(Path(__file__).with_name("trees").glob("*.mlgo"))


def default_configs(
    kind: Kind[Any], problem: Any, device: DeviceInfo, asked: Mapping[str, Any]
) -> Iterator[KernelConfig]:
    """The built-in trees' answers, then each family's default by its cost. One of those runs anywhere."""
    for place, config in enumerate(built_in_configs(device, TREE_TYPES[problem.dtype], asked, kind.name)):
        if not place:
            yield from rivals(kind, problem, config, device)
        yield config
    yield from (config for _, config in by_cost(kind, problem, device))


def built_in_configs(
    device: DeviceInfo, dtype: str, asked: Mapping[str, Any], kind: str = "gemm"
) -> Iterator[KernelConfig]:
    """From the most specific file's answer to the most general one's."""
    for target in lineage(device.ip_target):
        for config in file_configs(built_in(target), (target,), dtype, asked, kind=kind):
            if (family := FAMILIES[config.family]).is_default_on(device):
                yield family.fitted(config, device)


def file_configs(
    heuristics: mlgo.Heuristics,
    targets: tuple[str, ...],
    dtype: str,
    asked: Mapping[str, Any],
    stated: tuple[int, int] | None = None,
    kind: str = "gemm",
) -> Iterator[KernelConfig]:
    """What the file says under each target in turn. A `gemm-config` tree goes before upstream's kinds."""
    for target in targets if heuristics.trees else ():
        if heuristics.tree(f"{kind}-config", target, dtype):
            choice = heuristics.query(f"{kind}-config", target, dtype, **asked)
            if choice == BUILT_IN:
                return
            if isinstance(choice, mlgo.Choice):
                config, families = make_config(choice.family, choice.fields), KINDS[kind].families
                if config.family not in families:
                    raise UnsupportedConfigError(
                        f"{config.family} is no family of {kind} kernels; those are {', '.join(families)}"
                    )
                yield config
        if heuristics.tree(f"{kind}-type", target, dtype):
            as_stated = {**asked, **dict(zip("mb", stated or (), strict=False))}
            yield from _upstream_config(heuristics, target, dtype, as_stated)


def _upstream_config(
    heuristics: mlgo.Heuristics, target: str, dtype: str, asked: Mapping[str, Any]
) -> Iterator[KernelConfig]:
    if isinstance(family := heuristics.query("gemm-type", target, dtype, **asked), str):
        kind = f"gemm-config-{family}"
        tree, values = heuristics.tree(kind, target, dtype), heuristics.query(kind, target, dtype, **asked)
        # Upstream, too, obeys the kind even where the file has no config for it.
        fields = zip(tree.item_names, values, strict=True) if tree and isinstance(values, tuple) else ()
        yield make_config(family, fields)
