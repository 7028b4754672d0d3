"""Tuning, as the layers below the tuner see it. `create_context` supplies it."""

from collections.abc import Mapping
from typing import Any, Protocol

from acl.core._enums import TuningMode


class Tuner(Protocol):
    def __call__(self, engine: Any, dtype: str, query: Mapping[str, Any], mode: TuningMode) -> str | None:
        """The fastest config found for the product that a heuristics query describes, if any ran."""


class ShapeObserver(Protocol):
    def __call__(self, dtype: str, query: Mapping[str, Any]) -> None:
        """Told of each product as it is configured."""
