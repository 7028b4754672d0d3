"""The package's one exception."""

_LONGEST_QUOTE = 40


class MlgoError(ValueError):
    """Heuristics that cannot be read, built, queried or written.

    `line` and `column` count from 1, and are None where the fault has no position. `path` is None
    where no file or text is involved, as for a tree built in code.
    """

    def __init__(
        self, cause: str, path: str | None = None, line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(cause, path, line, column)
        self.cause = cause
        self.path = path
        self.line = line
        self.column = column

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line, self.column) if part is not None)
        return f"{place}: {self.cause}" if place else self.cause


def quote(value: object) -> str:
    """A value as it appears in a message: on one line, and short whatever the input held."""
    if isinstance(value, str) and len(value) > _LONGEST_QUOTE:
        return f"{value[:_LONGEST_QUOTE]!r}..."
    return repr(value)
