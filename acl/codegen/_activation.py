"""Activation functions as OpenCL C."""

from typing import Any

from acl.codegen._formulas import formula_text
from acl.codegen._values import Vector
from acl.codegen._writer import TemplateWriter
from acl.core import DataType


def write_activation(function: Any, writer: TemplateWriter, x: Vector) -> Vector:
    text = formula_text(function.kind.name, DataType.FLOAT32)
    parameters = [
        writer.variables.scalar(f"activation_{name}", "float", value) if field in text else ""
        for field, name, value in (("{1}", "a", function.a), ("{2}", "b", function.b))
    ]
    expression = text.format(x.name, *parameters, T=x.type)
    return writer.declare("activated", DataType.FLOAT32, x.width, expression)
