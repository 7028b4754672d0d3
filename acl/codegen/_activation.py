"""Activation functions as OpenCL C."""

from acl.core import ActivationKind as Kind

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
