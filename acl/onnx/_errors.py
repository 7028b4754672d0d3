"""Why a model cannot be loaded."""

from collections.abc import Sequence

from acl.core import InvalidArgumentError, UnsupportedConfigError


class ModelError(InvalidArgumentError):
    """The file is truncated, malformed, or not an ONNX model."""


class UnsupportedModelError(UnsupportedConfigError):
    """A valid model that uses something which acl lacks. `problems` lists all of it."""

    def __init__(self, message: str, problems: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.problems = tuple(problems)
