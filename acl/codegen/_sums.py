"""Long sums of floats.

A running sum loses up to half an ulp at each addition, and when its terms are alike the losses do not
cancel. So none takes many more than LONGEST_RUN terms, unless it keeps what it loses.
"""

from acl.codegen._values import Vector
from acl.codegen._writer import TemplateWriter
from acl.core import FLOATS

LONGEST_RUN = 2048  # which keeps the relative error under 4e-5

_ADD_CAREFULLY = """\
// Kahan's sum: `lost` is what rounding has added to `total` so far, and comes off the next term.
#define ADD_CAREFULLY(type, total, lost, term) {                        \\
    const type rest = (term) - lost, next = total + rest;               \\
    lost = fabs(next) <= FLT_MAX ? (next - total) - rest : (type)0;     \\
    total = next;                                                       \\
}"""


class RunningSum:
    """Declares a sum that starts at 0, and will get so many `terms`."""

    def __init__(self, writer: TemplateWriter, total: Vector, terms: int) -> None:
        self._writer, self._total = writer, total
        self._lost = f"{total.name}_lost" if total.dtype in FLOATS and terms > LONGEST_RUN else ""
        writer.line(f"{total.type} {total.name} = 0{self._lost and f', {self._lost} = 0'};")

    def add(self, term: str, factor: str | None = None) -> None:
        total, writer = self._total, self._writer
        if self._lost:
            add, term = (
                writer.helper("ADD_CAREFULLY", _ADD_CAREFULLY),
                f"{term} * {factor}" if factor else term,
            )
            writer.line(f"{add}({total.type}, {total.name}, {self._lost}, {term})")
        elif factor:
            writer.line(f"{total.name} = fma({term}, {factor}, {total.name});")
        else:
            writer.line(f"{total.name} += {term};")
