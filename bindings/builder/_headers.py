"""Reads the headers, and derives from them the cffi declarations and the C forwarding stubs.

A function that returns AclStatus is forwarded to the Python entry point of its name. Any other is written
in the shim. Parameters need names, and a pointer to a function needs a typedef.
"""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_FOR_CPP = re.compile(r"#ifdef __cplusplus.*?#endif", re.DOTALL)
_DIRECTIVE = re.compile(r"^\s*#(?:.*\\\n)*.*", re.MULTILINE)
_INCLUDE = re.compile(r'^#include ["<](.+)[">]', re.MULTILINE)
_PROTOTYPE = re.compile(r"^(?!typedef)(\w[\w ]*[ *])(Acl\w+)\(([^()]*)\);", re.MULTILINE)

# Handles reach Python as plain integers, which is faster than as pointers and leaves no way to follow them.
# Enums and bools do too, since cffi objects to values outside their range and hosts do pass them.
_AS_INTEGERS = (
    (r"typedef struct (?:Acl\w+_|_cl_\w+) \*", "typedef uintptr_t "),
    (r"struct _cl_\w+ \*", "uintptr_t "),
    (r"typedef enum (\w+) (\{[^}]*\}) \1;", r"enum \1_values \2; typedef int32_t \1;"),
    (r"\bbool\b", "uint8_t"),
)

_STUB = """
AclStatus {name}({parameters})
{{
    Call call_;
    return enter(&call_) ? leave(&call_, entries.{name}({arguments})) : AclRuntimeError;
}}
"""


@dataclass(frozen=True)
class Function:
    result: str
    name: str
    parameters: str

    @property
    def arguments(self) -> str:
        return "" if self.parameters == "void" else ", ".join(re.findall(r"(\w+)(?:,|$)", self.parameters))


class Headers:
    """Every header under `include`, and those of the shim's that Python needs.

    `functions` are the public ones, and `exported` adds those that only the provider calls.
    """

    def __init__(self, include: Path, shim: Path) -> None:
        self._folders = include, shim
        self._texts: dict[str, str] = {}
        self.names = sorted(path.relative_to(include).as_posix() for path in include.rglob("*.h"))
        for name in (*self.names, "bridge.h", "parts.h"):
            self._read(name)
        text = "\n".join(self._texts.values())
        self.exported = [
            Function(result.strip(), name, " ".join(parameters.split()))
            for result, name, parameters in _PROTOTYPE.findall(text)
        ]
        self.functions = [each for each in self.exported if f"{each.name}(" not in self._texts["parts.h"]]
        self._forwarded = [function for function in self.exported if function.result == "AclStatus"]
        self._types = _PROTOTYPE.sub("", text)
        if unread := re.search(r"\bAcl\w+\s*\((?!\*)", self._types):
            raise ValueError(f"cannot read the prototype that starts {unread[0]!r}")

    @property
    def declarations(self) -> str:
        """What cffi is told."""
        text = self._types + self._table
        for pattern, replacement in _AS_INTEGERS:
            text = re.sub(pattern, replacement, text)
        return text

    @property
    def digest(self) -> str:
        return hashlib.sha256(" ".join(self.declarations.split()).encode()).hexdigest()

    @property
    def stubs(self) -> str:
        """The C source of the exported functions."""
        includes = "".join(f'#include "{name}"\n' for name in (*self.names, "parts.h", "shim.h"))
        stubs = "".join(
            _STUB.format(name=each.name, parameters=each.parameters, arguments=each.arguments)
            for each in self._forwarded
        )
        return (
            f"{includes}\n{self._table}\n"
            "static AclEntries entries;\n"
            "void *const entry_table = &entries;\n"
            f'const char declarations_digest[] = "{self.digest}";\n{stubs}'
        )

    @property
    def _table(self) -> str:
        fields = "".join(f"    AclStatus (*{each.name})({each.parameters});\n" for each in self._forwarded)
        return f"typedef struct AclEntries {{\n{fields}}} AclEntries;\n"

    def _read(self, name: str) -> None:
        """Add a header after those of ours that it includes."""
        path = next((folder / name for folder in self._folders if (folder / name).is_file()), None)
        if path is not None and name not in self._texts:
            text = _FOR_CPP.sub("", _COMMENT.sub("", path.read_text(encoding="utf-8")))
            for included in _INCLUDE.findall(text):
                self._read(included)
            self._texts[name] = _DIRECTIVE.sub("", text)
