"""Noting the products that a program configures."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from acl.core import IContext, InvalidArgumentError, warn
from acl.operators import open_context
from acl.tuning._problem import Problem

_HEADER = "m,n,k,batch,type,trans_a,trans_b,const_rhs,align\n"


@contextmanager
def record_shapes(ctx: IContext, path: str | os.PathLike[str] | None = None) -> Iterator[list[Problem]]:
    """A list that gains each distinct product configured during the block, and with `path` a CSV file too."""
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
        self.problems: list[Problem] = []
        self._path = None if path is None else os.path.abspath(path)
        self._seen: set[Problem] = set()

    def __call__(self, dtype: str, query: Mapping[str, Any]) -> None:
        with suppress(InvalidArgumentError):  # an empty product has nothing to tune
            if (problem := Problem.from_query(dtype, query)) not in self._seen:
                self._seen.add(problem)
                self.problems.append(problem)
                self._write(problem)

    def _write(self, each: Problem) -> None:
        if self._path is None:
            return
        flags = (int(flag) for flag in (each.trans_a, each.trans_b, each.const_rhs))
        row = ",".join(map(str, [each.m, each.n, each.k, each.batch, each.dtype, *flags, each.align or ""]))
        try:
            with open(self._path, "a+", encoding="utf-8", errors="replace") as file:
                file.seek(0)
                if (first := file.read(len(_HEADER))) not in ("", _HEADER):
                    raise OSError(0, "it holds something else")
                start = _HEADER if not first else "" if file.read()[-1:] in ("", "\n") else "\n"
                file.write(f"{start}{row}\n")
        except OSError as error:
            warn(f"cannot record shapes in {self._path}: {error.strerror or error}")
            self._path = None
