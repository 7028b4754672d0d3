"""Winograd's F(2, 3) and F(2, 2): two neighbouring results along one axis, as a sum of few products.

Tiles of 3 or 4 results would save more. But they need fractions that floats do not hold, and a result would
take rounding errors from pixels outside its window. Here small integers stay exact, and errors stay local.
"""

from typing import NamedTuple


class Term(NamedTuple):
    """One product, which is added to the two results with the factors in `shares`.

    Its pixels are `first` + `sign` * `second`. Its weights are the sum of so many `taps` from `tap` on, of
    which the second has the sign `middle`.
    """

    first: int
    second: int
    sign: int
    tap: int
    taps: int
    middle: int
    shares: tuple[float, float]

    def __str__(self) -> str:
        """As the kernel's struct."""
        return f"{{{', '.join(map(str, self[:-1]))}, {{{self.shares[0]:.1f}f, {self.shares[1]:.1f}f}}}}"


_PIECES = {
    1: [Term(0, 0, 0, 0, 1, 0, (1, 0))],  # and only one result
    2: [Term(0, 1, -1, 0, 1, 0, (1, 0)), Term(1, 1, 0, 0, 2, 1, (1, 1)), Term(2, 1, -1, 1, 1, 0, (0, 1))],
    3: [
        Term(0, 2, -1, 0, 1, 0, (1, 0)),
        Term(1, 2, 1, 0, 3, 1, (0.5, 0.5)),
        Term(2, 1, -1, 0, 3, -1, (0.5, -0.5)),
        Term(3, 1, -1, 2, 1, 0, (0, 1)),
    ],
}


def terms(taps: int) -> list[Term]:
    """A longer window is cut into pieces of 3 and 2."""
    found, start = [], 0
    while left := taps - start:
        piece = 2 if left == 4 else min(left, 3)
        found += [
            each._replace(first=start + each.first, second=start + each.second, tap=start + each.tap)
            for each in _PIECES[piece]
        ]
        start += piece
    return found
