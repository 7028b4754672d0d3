"""Tuning at first use, and the memory of its results.

A result is one file in the cache folder, `tuned/<SHA-256 of the device and the problem>.json`, written
by rename. One that cannot be read, or is of another version, counts as missing. Version 1 holds a
product, and version 2, which adds `kind`, anything else.
"""

import json
import os
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from acl import configs
from acl.core import AclError, TuningMode, logger, warn
from acl.kernels import KernelConfig
from acl.runtime._engine import Engine
from mlgo.fileio import replacing

_MAX_BYTES = 4096
_OUR_FILES = re.compile(r"[0-9a-f]{64}\.(json|\w+\.tmp)")

_one_at_a_time = threading.Lock()  # two searches would disturb each other's times


class Tuned(NamedTuple):
    config: KernelConfig
    mode: TuningMode


def recaller(engine: Engine) -> Callable[[str, str, Mapping[str, Any]], KernelConfig | None]:
    """For one round of planning. Most users never tune, and are spared a look on disk for each kernel."""
    has_any = engine.unsaved_tuning or os.path.isdir(engine.compiler._cache.root / "tuned")
    return lambda *problem: tuned.config if has_any and (tuned := recall(engine, *problem)) else None


def recall(engine: Engine, kind: str, dtype: str, query: Mapping[str, Any]) -> Tuned | None:
    path = _path(engine, kind, dtype, query)
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError), path.open("rb") as file:
        data = json.loads(file.read(_MAX_BYTES))
        if data["version"] == _heading(kind)["version"] and isinstance(data["config"], str):
            return Tuned(configs.parse(data["config"]), TuningMode(data["mode"]))
    return engine.unsaved_tuning.get(path.name)


def tune(engine: Engine, kind: str, dtype: str, query: Mapping[str, Any], mode: TuningMode) -> None:
    """Search, unless a search as thorough is remembered. If that fails, it costs a warning."""
    if engine.settings.tuner is None:
        return
    with _one_at_a_time:
        if (known := recall(engine, kind, dtype, query)) and known.mode >= mode:
            return
        try:
            config = engine.settings.tuner(engine, kind, dtype, query, mode)
        except AclError as error:
            warn(f"cannot tune, so the choice of kernel stays as it was: {error}")
            return
        if config is not None:
            _remember(engine, kind, dtype, query, Tuned(configs.parse(config), mode))


def tuned_files(root: Path) -> list[Path]:
    """Ours, in a cache folder. Anything else there is never touched."""
    with suppress(OSError):
        return [path for path in (root / "tuned").iterdir() if _OUR_FILES.fullmatch(path.name)]
    return []


def _remember(engine: Engine, kind: str, dtype: str, query: Mapping[str, Any], tuned: Tuned) -> None:
    path = _path(engine, kind, dtype, query)
    data = _heading(kind) | {"config": str(tuned.config), "mode": tuned.mode}
    data |= {"device": engine.info.name, "dtype": dtype, **query}
    try:
        with replacing(path, cached=True) as file:
            file.write(json.dumps(data).encode())
    except OSError as error:
        logger.info("cannot save the result of tuning: %s", error)
        engine.unsaved_tuning[path.name] = tuned


def _heading(kind: str) -> dict[str, Any]:
    return {"version": 1} if kind == "gemm" else {"version": 2, "kind": kind}


def _path(engine: Engine, kind: str, dtype: str, query: Mapping[str, Any]) -> Path:
    # A feature that a later release adds is 0 for the problems of this one, which so keep their names.
    stated = [f"{name}={int(value)}" for name, value in sorted(query.items()) if value]
    stated += [kind] * (kind != "gemm")
    key = engine.compiler._key(str(engine.info.compute_units), str(engine.settings.fast_math), dtype, *stated)
    return engine.compiler._cache.root / "tuned" / f"{key.hex()}.json"
