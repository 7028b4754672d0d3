"""Finds a platform's quirks, and gives the drivers their environment."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from acl.runtime.drivers._amd import Amd
from acl.runtime.drivers._nvidia import Nvidia
from acl.runtime.drivers._plain import Quirks
from acl.runtime.drivers._pocl import Pocl
from acl.runtime.drivers._rusticl import Rusticl

_KNOWN = (Amd(), Nvidia(), Pocl(), Rusticl(), Quirks())  # the last fits every name


def quirks_of(platform: str) -> Quirks:
    return next(each for each in _KNOWN if each.platform in platform)


@contextmanager
def starting() -> Iterator[None]:
    """A block in which drivers may start. Their variables go afterwards, so child processes inherit none."""
    added = {name: value for name, value in _start_environment().items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def child_environment(*, tuner: bool = False) -> dict[str, str]:
    """For a process of acl's own, a builder or the tuner's, whose drivers share this one's caches."""
    environment = dict(_start_environment())
    for each in _KNOWN:
        environment |= each.tuner_environment() if tuner else each.builder_environment()
    return environment | dict(os.environ)


@cache
def _start_environment() -> dict[str, str]:
    for each in _KNOWN:
        each.prepare()
    return {name: value for each in _KNOWN for name, value in each.start_environment().items()}
