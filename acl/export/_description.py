"""A device's description, as a JSON file by which another machine can export for it."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any, get_origin, get_type_hints

from acl.core import DataType, DeviceInfo, InvalidArgumentError
from acl.core import path as path_argument
from acl.operators import open_context
from acl.runtime import Context, PathLike, every_verdict
from mlgo import fileio

FORMAT, VERSION = "acl device", 1
_MOST_BYTES = 1 << 20
_ADVICE = "'acl devices --save FILE' writes one"
_HUGE = (1 << 62) - 1
_RANGES = {  # of whole numbers; OpenCL asks for this much local memory, and room for arguments, of any device
    "compute_units": (1, 65536),
    "max_work_group_size": (1, _HUGE),
    "local_memory": (1024, _HUGE),
    "global_memory": (1, _HUGE),
    "max_allocation": (1, _HUGE),
    "vector_width": (1, _HUGE),
    "max_parameter_size": (256, _HUGE),
}
_CHOICES: dict[str, list[Any]] = {
    "address_bits": [32, 64],
    "vnni_width": [0, 4, 8, 16],
    "sub_group_language": ["", "CL1.2", "CL2.0", "CL3.0"],
}


@dataclass(frozen=True)
class Description:
    info: DeviceInfo
    failed_trials: Mapping[tuple[str, DataType], str | None]


def described(context: Context) -> dict[str, Any]:
    """It runs the trials of the device's kernel families."""
    engine = open_context(context)._engine
    verdicts = every_verdict(engine)
    facts = {name: sorted(x) if isinstance(x, frozenset) else x for name, x in vars(engine.info).items()}
    failed = [
        {"family": f, "type": t.value, "reason": reason} for (f, t), reason in verdicts.items() if reason
    ]
    return {"format": FORMAT, "version": VERSION, "device": facts, "failed_trials": failed}


def save_device(context: Context, path: PathLike) -> None:
    """Describe the context's device, for `device_file=` on another machine."""
    text = json.dumps(described(context), indent=2)
    with fileio.replacing(path_argument("path", path)) as file:
        file.write(f"{text}\n".encode())


def read_device(path: PathLike) -> Description:
    """From what `save_device` wrote, or from what `acl devices --json` printed."""
    with Path(name := path_argument("device_file", path)).open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    try:
        if len(data) > _MOST_BYTES:
            raise ValueError("it passes the limit of 1 MB")
        return _parsed(json.loads(fileio.decoded(data)))
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{name} is no description of a device: {error}; {_ADVICE}") from None


def _parsed(data: Any) -> Description:
    if isinstance(data, list):
        chosen = [each for each in data if isinstance(each, dict) and (each.get("default") or len(data) == 1)]
        if not chosen:
            raise ValueError("it lists no default device")
        return Description(_info(chosen[0]), {})
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ValueError(f'it lacks "format": "{FORMAT}"')
    if data.get("version") != VERSION:
        raise ValueError(f"it has version {data.get('version')!r:.20}, and this acl reads version {VERSION}")
    try:
        failed = {
            (str(x["family"]), DataType(x["type"])): str(x["reason"]) for x in data.get("failed_trials", ())
        }
    except (TypeError, KeyError):
        raise ValueError("each of failed_trials needs a family, a type and a reason") from None
    return Description(_info(data.get("device")), failed)


def _info(facts: Any) -> DeviceInfo:
    """A fact that a later release adds is ignored, and one that an earlier release lacks has its default."""
    if not isinstance(facts, dict):
        raise ValueError("it has no device")
    found, types = {}, get_type_hints(DeviceInfo)
    for field in fields(DeviceInfo):
        name, kind = field.name, get_origin(types[field.name]) or types[field.name]
        if name not in facts:
            if field.default is MISSING:
                raise ValueError(f"it lacks {name}")
            continue
        value = facts[name]
        if kind is frozenset and isinstance(value, list) and all(isinstance(each, str) for each in value):
            value = frozenset(value)
        least, most = _RANGES.get(name, (0, _HUGE))
        if type(value) is not kind or (kind is int and not least <= value <= most):
            wanted = {int: f"a whole number from {least} to {most}", bool: "true or false", str: "a text"}
            raise ValueError(f"{name} is {value!r:.40}, but must be {wanted.get(kind, 'a list of texts')}")
        if value not in (allowed := _CHOICES.get(name, [value])):
            raise ValueError(f"{name} is {value!r:.40}, but must be one of {', '.join(map(repr, allowed))}")
        found[name] = value
    return DeviceInfo(**found)
