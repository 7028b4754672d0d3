"""Activation functions as OpenCL C."""

from dataclasses import dataclass

from acl.core._checks import member, real
from acl.core._dtypes import DataType
from acl.core._enums import ActivationKind as Kind
from acl.core._errors import InvalidArgumentError
from acl.writer._values import Tile
from acl.writer._writer import SourceWriter

# Comparisons stand in for min and max, which would drop a NaN.
FORMULAS = {
    Kind.NONE: "{x}",
    Kind.IDENTITY: "{x}",
    Kind.LOGISTIC: "1.0f / (1.0f + exp(-{x}))",
    Kind.TANH: "{a} * tanh({b} * {x})",
    Kind.RELU: "{x} < 0.0f ? ({T})0 : {x}",
    Kind.BOUNDED_RELU: "{x} == {x} ? fmin(fmax({x}, 0.0f), {a}) : {x}",
    Kind.LU_BOUNDED_RELU: "{x} == {x} ? fmin(fmax({x}, {b}), {a}) : {x}",
    Kind.LEAKY_RELU: "{x} < 0.0f ? {a} * {x} : {x}",
    Kind.SOFT_RELU: "fmax({x}, 0.0f) + log1p(exp(-fabs({x})))",
    Kind.ELU: "{x} < 0.0f ? {a} * expm1({x}) : {x}",
    Kind.ABS: "fabs({x})",
    Kind.SQUARE: "{x} * {x}",
    Kind.SQRT: "SQRT({T}, {x})",
    Kind.LINEAR: "{a} * {x} + {b}",
    Kind.HARD_SWISH: "{x} * (clamp({x} + 3.0f, 0.0f, 6.0f) / 6.0f)",
}
_USUAL: dict[Kind, tuple[float | None, float]] = {
    Kind.TANH: (1.0, 1.0),
    Kind.BOUNDED_RELU: (6.0, 0.0),
    Kind.LU_BOUNDED_RELU: (None, 0.0),
    Kind.LEAKY_RELU: (0.01, 0.0),
    Kind.ELU: (1.0, 0.0),
    Kind.LINEAR: (1.0, 0.0),
}


@dataclass(frozen=True)
class ActivationFunction:
    kind: Kind
    a: float = 0.0
    b: float = 0.0

    @classmethod
    def of(cls, kind: object, a: object = None, b: object = None) -> "ActivationFunction":
        """From a user's arguments. A parameter that is left out has its usual value."""
        kind = member("kind", kind, Kind)
        usual_a, usual_b = _USUAL.get(kind, (0.0, 0.0))
        if a is None and usual_a is None:
            raise InvalidArgumentError(f"{kind.name.lower()} has no usual upper bound; give it as a")
        return cls(kind, real("a", usual_a if a is None else a), real("b", usual_b if b is None else b))

    def write(self, writer: SourceWriter, x: Tile) -> Tile:
        formula = FORMULAS[self.kind]
        parameters = {
            name: writer.variables.scalar(f"activation_{name}", "float", value)
            for name, value in (("a", self.a), ("b", self.b))
            if f"{{{name}}}" in formula
        }
        expression = formula.format(x=x.name, T=x.type, **parameters)
        return writer.declare("activated", DataType.FLOAT32, x.width, expression)


def parameter_count(kind: Kind) -> int:
    return ("{a}" in FORMULAS[kind]) + ("{b}" in FORMULAS[kind])
