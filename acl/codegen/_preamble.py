"""What stands before a kernel's statements, gathered from them: helper functions and parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from acl.codegen._access import INLINE, Access
from acl.codegen._statements import Transfer
from acl.codegen._template import fill_template
from acl.codegen._values import Operand, register_type
from acl.codegen._variables import VariableTable, grouped

_ROUNDED = """\
#ifndef DIVIDE  // these must round correctly, so the runtime brings others where a device's do not
#define DIVIDE(type, x, y) ((x) / (y))
#define SQRT(type, x) sqrt(x)
#endif"""
_OPENING = "{{parameters}})\n{"
_FAULT_TAGS = {
    "clear_fault": "uint fault = 0;",
    "report_fault": "if (fault) atomic_cmpxchg(status + status_slot, 0, fault);  // the first one stays",
}


class Preamble:
    def __init__(self, helpers: Mapping[str, str] | None = None) -> None:
        self.variables = VariableTable()
        self.helpers = dict(helpers or {})

    def helper(self, name: str, definition: str) -> str:
        """Add a function to `{{helpers}}`, once."""
        self.helpers.setdefault(name, definition)
        return name

    def text(self, lines: Sequence[str | Transfer], operands: Mapping[str, Operand]) -> str:
        return "\n".join(
            [line if isinstance(line, str) else self.transfer(line, operands[line.tensor]) for line in lines]
        )

    def transfer(self, line: Transfer, operand: Operand) -> str:
        """The text of a load or a store, by the widest access that the operand's layout allows."""
        indent, verb, value, _, at = line
        start, values = (f"{indent}{value} = ", []) if verb == "load" else (indent, [value])
        if verb == "load" and at.width > 1 and at.limit is None and operand.strides[at.axis] == 0:
            start, at = f"{start}({register_type(operand.dtype, at.width)})", replace(at, width=1)
        arguments = [*values, self.variables.address(operand, at.coordinates, written=verb == "store")]
        layout: Literal["aligned", "unaligned", "strided"] = "unaligned"
        if at.width > 1 and operand.strides[at.axis] != 1:
            layout = "strided"
            arguments.append(self.variables.stride(operand, at.axis))
        elif at.width > 1 and operand.line_alignment(at.axis) % (at.width * operand.dtype.itemsize) == 0:
            layout = "aligned"
        if at.limit is not None:
            arguments.append(f"{at.limit} - {grouped(at.coordinates[at.axis])}")
        access = Access(operand.dtype, at.width, layout, partial=at.limit is not None)
        if (name := access.name(verb)) not in self.helpers:
            self.helpers[name] = access.loader() if verb == "load" else access.storer()
        return f"{start}{name}({', '.join(arguments)});"

    def source(self, template: str, tags: Mapping[str, str | int]) -> str:
        """Fill a template. This supplies `{{helpers}}`, `{{parameters}}` and their `{{names}}`.

        Each function that has the parameters opens with lines that name the numbers among them.
        A template that takes fused work puts `{{clear_fault}}` before it and `{{report_fault}}` after.
        """
        if any("DIVIDE(" in text or "SQRT(" in text for text in tags.values() if isinstance(text, str)):
            self.helper("DIVIDE", _ROUNDED)
        written = self.variables.tags if _OPENING in template else {}
        helpers = [f"#define INLINE {INLINE}", written.get("numbers_type", ""), *self.helpers.values()]
        template = template.replace(_OPENING, _OPENING + "\n    {{numbers}}")
        written |= {tag: text if self.variables.faults else "" for tag, text in _FAULT_TAGS.items()}
        return fill_template(template, {**tags, **written, "helpers": "\n\n".join(filter(None, helpers))})
