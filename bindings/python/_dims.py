"""Dims as C sees them: negative numbers that stand in a shape. Like handles, they are never used twice."""

import threading

from acl import Dim, UnsupportedConfigError

_FIRST, _MOST = -(1 << 30), 1 << 20  # far from the -1 that other libraries take for an open extent

_dims: dict[int, Dim] = {}
_codes: dict[Dim, int] = {}
_adding = threading.Lock()


def to_c(size: int) -> int:
    if not isinstance(size, Dim):
        return size
    with _adding:
        if size not in _codes:
            if len(_codes) == _MOST:
                raise UnsupportedConfigError(f"a process has at most {_MOST:,} different Dims")
            _dims[_codes.setdefault(size, _FIRST - len(_codes))] = size
    return _codes[size]


def from_c(extent: int) -> int:
    return _dims.get(extent, extent)
