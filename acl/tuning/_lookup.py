"""Asking heuristics files for configs."""

from collections.abc import Iterator
from typing import Any

import mlgo
from acl.core._device import DeviceInfo, lineage
from acl.kernels.gemm._config import GemmConfig
from acl.kernels.upstream._family import NativeConfig
from acl.operators._selection import _answers, built_in

BUILT_IN = mlgo.Choice("built-in")


def file_configs(
    heuristics: mlgo.Heuristics, targets: tuple[str, ...], dtype: str, asked: dict[str, Any]
) -> Iterator[GemmConfig]:
    for target in targets:
        if heuristics.query("gemm-config", target, dtype, **asked) == BUILT_IN:
            return
        yield from _answers(heuristics, (target,), dtype, asked)


def built_in_configs(device: DeviceInfo, dtype: str, asked: dict[str, Any]) -> Iterator[GemmConfig]:
    for target in lineage(device.ip_target):
        yield from file_configs(built_in(target), (target,), dtype, asked)
    yield NativeConfig()
