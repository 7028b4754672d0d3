"""Guard: a list of fetches and tests, compiled to one Python function because it runs at every call.

Only our own templates become source. Names and values from the user's code are passed to it as constants.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from types import MethodType
from typing import Any


class Code:
    """A Python expression. In the template, `{x}` is its operand, and `{0}` and on are the constants."""

    def __init__(self, template: str, *constants: object) -> None:
        self.template, self.constants = template, constants

    def __call__(self, operand: Any) -> Any:
        names = [f"c{place}" for place in range(len(self.constants))]
        return _compiled(f"x, {', '.join(names)}", f"return {self.template.format(*names, x='x')}")(
            operand, *self.constants
        )


class Guard:
    """Values are known by their places. The one at place 0 is given, and each other is fetched from one."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._constants: list[object] = []
        self._count = 1

    def fetch(self, source: int, code: Code) -> None:
        self._lines.append(f"v{self._count} = {self._text(code, source)}")
        self._count += 1

    def require(self, place: int, test: Code) -> None:
        self._lines.append(f"if not ({self._text(test, place)}): return None")

    def require_same(self, first: int, second: int) -> None:
        self._lines.append(f"if v{first} is not v{second}: return None")

    def require_distinct(self, places: Sequence[int]) -> None:
        if len(places) == 2:
            self._lines.append("if v{} is v{}: return None".format(*places))
        elif len(places) > 2:
            self._lines.append(f"if len({{{_each('id(v{})', places)}}}) < {len(places)}: return None")

    def function(self, wanted: Sequence[int]) -> Callable[[Any], list[Any] | None]:
        """It gives the values at the places `wanted`, or None if a test fails."""
        body = [*self._lines, f"return [{_each('v{}', wanted)}]"]
        return MethodType(_compiled("c, v0", *body), tuple(self._constants))

    def _text(self, code: Code, place: int) -> str:
        first = len(self._constants)
        self._constants += code.constants
        return code.template.format(*(f"c[{at}]" for at in range(first, len(self._constants))), x=f"v{place}")


def _each(template: str, places: Sequence[int]) -> str:
    return ", ".join(map(template.format, places))


@lru_cache(256)
def _compiled(parameters: str, *lines: str) -> Any:
    made: dict[str, Any] = {}
    exec("\n    ".join([f"def guard({parameters}):", *lines]), made)
    return made["guard"]
