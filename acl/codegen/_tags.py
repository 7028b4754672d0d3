"""Users' text on its way into source: templates, comments and strings."""

import numbers
import re
from collections.abc import Mapping
from typing import TypeAlias

from acl.codegen._template import fill_template
from acl.codegen._tensors import TensorArgument
from acl.codegen._tiles import Tile, literal
from acl.codegen._values import register_type
from acl.core import ArgumentTypeError, DataType, InvalidArgumentError, instance

TagValue: TypeAlias = str | float | DataType | Tile | TensorArgument

_TAG_WITH_SPACES = re.compile(r"\{\{(\s*\w+\s*)\}\}")


def expand(template: str, tags: Mapping[str, TagValue]) -> str:
    """Replace each `{{tag}}`, in one pass. An unknown tag is an error; unused ones are fine.

    A string is taken as source, a DataType gives the type that it is computed in, a tile of one row its
    value, and a tensor a pointer to its first element.
    """
    instance("tags", tags, Mapping)  # type: ignore[type-abstract]
    names = _TAG_WITH_SPACES.findall(instance("template", template, str))
    for name in names:
        if name not in tags or name != name.strip():
            known = ", ".join(sorted(map(str, tags))) or "none"
            raise InvalidArgumentError(f"the template uses {{{{{name}}}}}, but the tags are {known}")
    return fill_template(template, {name: _text(name, tags[name]) for name in names})


def _text(name: str, value: object) -> str:
    if isinstance(value, DataType):
        return register_type(value)
    if isinstance(value, str):
        return value
    if isinstance(value, TensorArgument):
        return f"({value.variable} + {value.variable}_offset)"
    if isinstance(value, Tile):
        if value.height > 1:
            raise InvalidArgumentError(f"the tag {name} is a {value!r}; pass each row as a tag of its own")
        return value._row().name
    if isinstance(value, numbers.Integral):
        return f"({int(value)})" if int(value) < 0 else str(int(value))
    if isinstance(value, numbers.Real):
        return literal(value, DataType.FLOAT32)
    raise ArgumentTypeError(
        f"the tag {name} must be text, a number, a type, a tile or a tensor, not {value!r}"
    )


def comment_lines(text: str) -> list[str]:
    """A backslash, or the trigraph for one, would carry the comment on to the next line."""
    lines = instance("text", text, str).splitlines()
    return [("// " + re.sub(r"[^ -~]|\\|(?<=\?)\?", "_", line)).rstrip() for line in lines]


def format_text(text: str) -> str:
    """Text for the inside of printf's quotes."""
    data = instance("text", text, str).replace("%", "%%").replace("\0", "").encode(errors="replace")
    return "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in data
    )
