"""Activation functions as OpenCL C."""

from typing import Any

from acl.codegen._values import Vector
from acl.codegen._writer import SourceWriter
from acl.core import ActivationKind as Kind
from acl.core import DataType

# Comparisons stand in for min and max, which would drop a NaN.
FORMULAS: dict[Kind, str] = {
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


def write_activation(function: Any, writer: SourceWriter, x: Vector) -> Vector:
    formula = FORMULAS[function.kind]
    parameters = {
        name: writer.variables.scalar(f"activation_{name}", "float", value)
        for name, value in (("a", function.a), ("b", function.b))
        if f"{{{name}}}" in formula
    }
    expression = formula.format(x=x.name, T=x.type, **parameters)
    return writer.declare("activated", DataType.FLOAT32, x.width, expression)
