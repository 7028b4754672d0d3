"""The record of measurements: JSON Lines, which docs/heuristics.md describes."""

import json
import os
import re
import threading
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields
from functools import cache, cached_property
from typing import Any, Literal, TypeVar, get_args, get_origin

from acl.core import DeviceInfo, InvalidArgumentError, warn
from acl.runtime import digest
from acl.samples import Sample
from acl.tuning._problem import Problem, Tunable

VERSION = 2  # which added samples. A record without any is of version 1

T = TypeVar("T")
Failure = Literal["refused", "wrong", "crashed", "hung"]

_FORMAT = "acl-tuning-record"
_MAX_LINE = 1 << 20
_LARGEST = 1e12  # of seconds, and of their inverse


@dataclass(frozen=True)
class Board:
    """A kind of device, as it was set up. Measurements on boards with different keys are never mixed."""

    info: DeviceInfo
    fast_math: bool = False

    @cached_property
    def key(self) -> str:
        info = self.info
        parts = [info.name, info.platform, info.driver, str(info.compute_units), str(self.fast_math)]
        name = "-".join(re.findall("[a-z0-9]+", info.name.lower()))[:40].strip("-")
        return f"{name}-{digest(parts).hex()[:6]}"


@dataclass(frozen=True)
class Measurement:
    """One config's time for one run, or its failure. Those of one `heat` were timed in turn."""

    device: str
    problem: Tunable
    config: str
    heat: str
    seconds: float | None = None
    device_seconds: float | None = None  # without the host's cost of launching, where that may dominate
    samples: int = 1
    failure: Failure | None = None
    detail: str = ""


class Record:
    """Measurements by device. With a path, it starts from that file and appends to it as they come."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = None if path is None else os.fspath(path)
        self._boards: dict[str, Board] = {}
        self._measurements: list[Measurement] = []
        self._seen: set[tuple[str, str, str]] = set()
        self._lock = threading.Lock()
        if self.path is not None and os.path.exists(self.path):
            self._admit(_read(self.path))
        self._version = _least_version(self._measurements)

    def __len__(self) -> int:
        return len(self._measurements)

    @property
    def boards(self) -> tuple[Board, ...]:
        return tuple(self._boards.values())

    def measurements(self, start: int = 0) -> list[Measurement]:
        """In the order in which they came, from number `start` on."""
        return self._measurements[start:]

    def add(self, entries: Iterable[Board | Measurement]) -> None:
        """Keep those that are new. They are in the file by the time that this returns."""
        with self._lock:
            if (new := self._admit(entries)) and self.path is not None:
                version = max(self._version, _least_version(new))
                _append(self.path, [*map(_line, new)], version, restate=version > self._version)
                self._version = version

    def merge(self, path: str | os.PathLike[str]) -> None:
        """Add what another record's file has."""
        self.add(list(_read(os.fspath(path))))

    def _admit(self, entries: Iterable[Board | Measurement]) -> list[Board | Measurement]:
        new: list[Board | Measurement] = []
        for entry in entries:
            if isinstance(entry, Board):
                if entry.key not in self._boards:
                    self._boards[entry.key] = entry
                    new.append(entry)
            elif (key := (entry.device, entry.heat, entry.config)) not in self._seen:
                self._seen.add(key)
                self._measurements.append(entry)
                new.append(entry)
        return new


def _line(entry: Board | Measurement) -> str:
    if isinstance(entry, Board):
        return json.dumps({"device": entry.key, **asdict(entry)}, default=sorted)
    return json.dumps(_stated(entry) | {"problem": _stated(entry.problem)})


def _stated(entry: Measurement | Tunable) -> dict[str, Any]:
    return {each.name: value for each in fields(entry) if (value := getattr(entry, each.name))}


def _least_version(entries: Iterable[Board | Measurement]) -> int:
    return 1 + any(isinstance(each, Measurement) and isinstance(each.problem, Sample) for each in entries)


def _append(path: str, lines: list[str], version: int, restate: bool) -> None:
    """A later header raises the version, as the file is only ever added to."""
    with open(path, "a+b") as file:
        size = file.seek(0, os.SEEK_END)
        if restate or not size:
            lines = [json.dumps({"format": _FORMAT, "version": version}), *lines]
        if size:
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":  # a writer was killed in mid-line
                lines = ["", *lines]
        file.write("".join(f"{line}\n" for line in lines).encode())


def _read(path: str) -> Iterator[Board | Measurement]:
    problem = cache(lambda items: _make(Sample if "features" in dict(items) else Problem, dict(items)))
    damaged = []
    with open(path, "rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), b""), 1):
            try:
                data = json.loads(line)
            except (ValueError, RecursionError):
                data = None
            if number == 1 or (isinstance(data, dict) and "format" in data):
                _check_header(data, f"{path}:{number}")
            elif line.strip():
                try:
                    if "info" in data:
                        info = data["info"] | {"extensions": frozenset(data["info"].get("extensions", ()))}
                        yield Board(_checked_device(_make(DeviceInfo, info)), bool(data.get("fast_math")))
                    else:
                        known = problem(tuple(data["problem"].items()))
                        yield _checked(_make(Measurement, data | {"problem": known}))
                except (TypeError, ValueError, KeyError, AttributeError):
                    damaged.append(number)
    if damaged:
        warn(
            f"{path}:{damaged[0]}: skipped this damaged line"
            + f" and {len(damaged) - 1} more" * (len(damaged) > 1)
        )


def _check_header(data: Any, place: str) -> None:
    if not isinstance(data, dict) or data.get("format") != _FORMAT:
        raise InvalidArgumentError(f"{place}: this is not a record of acl tune")
    if data.get("version") not in range(1, VERSION + 1):
        raise InvalidArgumentError(
            f"{place}: the record is of version {data.get('version')}, and this release reads up to {VERSION}"
        )


def _make(kind: type[T], data: dict[str, Any]) -> T:
    """Keys that a later release has added are ignored."""
    return kind(**{each.name: data[each.name] for each in fields(kind) if each.name in data})  # type: ignore[arg-type]


def _checked_device(info: DeviceInfo) -> DeviceInfo:
    for each in fields(info):
        value = getattr(info, each.name)
        if type(value) is not (get_origin(each.type) or each.type):
            raise TypeError
        least = 0 if each.default == 0 or each.name in ("local_memory", "vector_width") else 1
        if each.type is int and not least <= value < 1 << 63:
            raise ValueError
    if not all(isinstance(name, str) for name in info.extensions):
        raise TypeError
    return info


def _checked(entry: Measurement) -> Measurement:
    times = [each for each in (entry.seconds, entry.device_seconds) if each is not None]
    if (
        not all(isinstance(text, str) for text in (entry.device, entry.config, entry.heat, entry.detail))
        or not all(1 / _LARGEST < number < _LARGEST for number in times)
        or not 1 <= entry.samples < 1e6
        or entry.failure not in (None, *get_args(Failure))
        or not (entry.failure or entry.seconds)
    ):
        raise ValueError
    return entry
