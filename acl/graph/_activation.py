"""Activation functions, and the usual values of their parameters."""

from dataclasses import dataclass

from acl.core import ActivationKind as Kind
from acl.core import InvalidArgumentError, member, real
from acl.graph._build import F32, converted, float_type, formula
from acl.graph._nodes import Node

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

    def apply(self, x: Node) -> Node:
        count = 2 if self.kind in (Kind.TANH, Kind.LU_BOUNDED_RELU, Kind.LINEAR) else int(self.kind in _USUAL)
        parameters, dtype = [converted(each, F32) for each in (self.a, self.b)[:count]], float_type(x)
        return formula(self.kind.name, dtype, converted(x, dtype), *parameters)
