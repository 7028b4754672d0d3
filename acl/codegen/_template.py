"""`{{tag}}` templates."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

_TAG = re.compile(r"\{\{(\w+)\}\}")


@cache
def read_template(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def fill_template(template: str, tags: Mapping[str, str | int]) -> str:
    """Replace each `{{tag}}`, in one pass. An unknown tag is a KeyError; unused ones are fine.

    A value of several lines keeps the indentation of its tag, and a line left empty by its tag goes.
    """
    lines = []
    for line in template.splitlines():
        if "{{" not in line:
            lines.append(line)
            continue
        indent = line[: len(line) - len(line.lstrip())]
        pieces = _TAG.split(line)
        pieces[1::2] = [_text(name, tags).replace("\n", "\n" + indent) for name in pieces[1::2]]
        filled = "".join(pieces)
        if filled.strip():
            lines.append(filled)
    return "\n".join(lines) + "\n"


def _text(name: str, tags: Mapping[str, str | int]) -> str:
    if name not in tags:
        raise KeyError(f"the template uses {{{{{name}}}}}, but the tags are {', '.join(sorted(tags))}")
    value = tags[name]
    return value if isinstance(value, str) else str(int(value))
