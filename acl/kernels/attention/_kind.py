"""Attention, as a kind."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from acl.core import DataType, DeviceInfo, Recipe, present
from acl.kernels._config import KernelConfig
from acl.kernels._family import Family, Kind, Recipes, by_name
from acl.kernels._rates import Rates
from acl.kernels.attention._launch import (
    AttentionProblem,
    portable_launch,
    suits_tensor_cores,
    tensor_core_launch,
)


@dataclass(frozen=True)
class PlainAttentionConfig(KernelConfig):
    family = "attention-plain"


@dataclass(frozen=True)
class MmaAttentionConfig(KernelConfig):
    family = "attention-mma"


def _operations(problem: AttentionProblem) -> int:
    return present(
        math.prod(problem.batch) * problem.queries * problem.keys * (problem.size + problem.value_size)
    )


class _Plain(Family[AttentionProblem, PlainAttentionConfig]):
    config_type, suits = PlainAttentionConfig, "any"

    def objections(self, config: PlainAttentionConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        return iter(())

    def search_space(self, device: DeviceInfo) -> Iterator[PlainAttentionConfig]:
        yield PlainAttentionConfig()

    def cost(self, problem: AttentionProblem, config: PlainAttentionConfig, device: DeviceInfo) -> float:
        return Rates.of(device).seconds(0, _operations(problem))

    def generate(
        self, problem: AttentionProblem, config: PlainAttentionConfig, device: DeviceInfo
    ) -> Recipes:
        return Recipes(Recipe((portable_launch(problem, device),)))


class _Mma(Family[AttentionProblem, MmaAttentionConfig]):
    config_type, trial = MmaAttentionConfig, "mma"

    def objections(self, config: MmaAttentionConfig, dtype: DataType, device: DeviceInfo) -> Iterator[str]:
        if device.sm_version < 80 or dtype is DataType.FLOAT32:
            yield "it needs 16-bit floats on NVIDIA's sm_80 or later"

    def declines(
        self, problem: AttentionProblem, config: MmaAttentionConfig, device: DeviceInfo
    ) -> Iterator[str]:
        if not suits_tensor_cores(problem, device):
            yield "it takes aligned heads of 16 to 128"

    def search_space(self, device: DeviceInfo) -> Iterator[MmaAttentionConfig]:
        yield MmaAttentionConfig()

    def cost(self, problem: AttentionProblem, config: MmaAttentionConfig, device: DeviceInfo) -> float:
        return Rates.of(device).seconds(0, _operations(problem) / 4)

    def generate(self, problem: AttentionProblem, config: MmaAttentionConfig, device: DeviceInfo) -> Recipes:
        return Recipes(Recipe((tensor_core_launch(problem),)))


def _features(problem: AttentionProblem) -> dict[str, int]:
    return {
        "heads": present(math.prod(problem.batch)),
        "queries": present(problem.queries),
        "keys": present(problem.keys),
        "size": present(problem.size),
        "sharing": present(problem.sharing),
        "causal": problem.causal,
        "masked": bool(problem.masks),
    }


ATTENTION = Kind("attention", by_name(_Plain(), _Mma()), _features)
