"""Noting the problems that a program configures."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from acl.core import IContext, warn
from acl.operators import open_context
from acl.tuning._problem import Problem, Tunable, from_query

_PRODUCTS_HEADER = "m,n,k,batch,type,trans_a,trans_b,const_rhs,align\n"  # of the first version
_HEADER = _PRODUCTS_HEADER.replace("\n", ",kind,features\n")


@contextmanager
def record_shapes(ctx: IContext, path: str | os.PathLike[str] | None = None) -> Iterator[list[Tunable]]:
    """A list that gains each distinct problem configured during the block, and with `path` a CSV file too."""
    engine, log = open_context(ctx)._engine, ShapeLog(path)
    engine.trim()  # so that `a @ b` configures again what it has met before
    engine.shape_observers.append(log)
    try:
        yield log.problems
    finally:
        engine.shape_observers.remove(log)


class ShapeLog:
    """Appends each row as it comes, so that it survives a crash and processes can share the file."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.problems: list[Tunable] = []
        self._path = None if path is None else os.path.abspath(path)
        self._seen: set[Tunable] = set()
        self._has_warned = False

    def __call__(self, kind: str, dtype: str, query: Mapping[str, Any]) -> None:
        if (problem := from_query(kind, dtype, query)) and problem not in self._seen:
            self._seen.add(problem)
            self.problems.append(problem)
            self._write(problem)

    def _write(self, each: Tunable) -> None:
        if self._path is None:
            return
        try:
            with open(self._path, "a+", encoding="utf-8", errors="replace") as file:
                file.seek(0)
                if (first := file.readline(len(_HEADER))) not in ("", _HEADER, _PRODUCTS_HEADER):
                    raise OSError(0, "it holds something else")
                if first == _PRODUCTS_HEADER and not isinstance(each, Problem):
                    if not self._has_warned:
                        warn(
                            f"{self._path} has columns only for products; start a new file to record the rest"
                        )
                    self._has_warned = True
                    return
                start = _HEADER if not first else "" if file.read()[-1:] in ("", "\n") else "\n"
                cells = _cells(each)[: (first or _HEADER).count(",") + 1]
                file.write(f"{start}{','.join(map(str, cells))}\n")
        except OSError as error:
            warn(f"cannot record shapes in {self._path}: {error.strerror or error}")
            self._path = None


def _cells(each: Tunable) -> list[object]:
    if not isinstance(each, Problem):
        return [*[""] * 4, each.dtype, *[""] * 4, each.kind, each.features]
    flags = (int(flag) for flag in (each.trans_a, each.trans_b, each.const_rhs))
    return [each.m, each.n, each.k, each.batch, each.dtype, *flags, each.align or "", each.kind, ""]
