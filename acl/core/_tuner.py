"""Tuning, as the layers below the tuner see it. `create_context` supplies it."""

from collections.abc import Mapping
from typing import Any, Protocol

from acl.core._enums import TuningMode


class Tuner(Protocol):
    def __call__(
        self, engine: Any, kind: str, dtype: str, query: Mapping[str, Any], mode: TuningMode
    ) -> str | None:
        """The fastest config found for the problem that a heuristics query describes, if any ran."""


class ShapeObserver(Protocol):
    def __call__(self, kind: str, dtype: str, query: Mapping[str, Any]) -> None:
        """Told of each problem as it is configured."""
