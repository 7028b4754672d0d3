"""Python's operators on tensors, real or symbolic. Each stands for the function of that name in acl.ops."""

import numbers
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from acl.core._errors import InvalidArgumentError

Axes = int | tuple[int, ...] | None

# The trace of the fused function that is being called on symbolic tensors, if one is.
tracing: ContextVar[Any] = ContextVar("acl trace", default=None)


def _operator(name: str, reflected: bool = False) -> Any:
    def method(self: "TensorSyntax", other: Any) -> Any:
        if name.endswith("equal") and not isinstance(
            other, TensorSyntax | numbers.Number | np.ndarray | np.generic
        ):
            return NotImplemented
        return self._apply(name, other, self) if reflected else self._apply(name, self, other)

    return method


def _in_place(name: str) -> Any:
    def method(self: "TensorSyntax", other: Any) -> Any:
        self._update(name, other)
        return self

    return method


def has_tensor(key: Any) -> bool:
    return any(isinstance(each, TensorSyntax) for each in (key if isinstance(key, tuple) else (key,)))


def refuse_in_trace(what: str) -> None:
    """For work that would happen once, when a function is traced, and never in its later calls."""
    if tracing.get() is not None:
        raise InvalidArgumentError(
            f"{what} cannot be part of a fused function; use @ and acl.ops there, or do it outside"
        )


class TensorSyntax:
    __array_ufunc__ = None  # NumPy must not quietly do a tensor's arithmetic on the host

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("subtract"), _in_place("multiply")
    __itruediv__, __ifloordiv__ = _in_place("divide"), _in_place("floor_divide")
    __imod__, __ipow__, __imatmul__ = _in_place("remainder"), _in_place("pow"), _in_place("matmul")
    __iand__, __ior__, __ixor__ = _in_place("bitwise_and"), _in_place("bitwise_or"), _in_place("bitwise_xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __hash__ = object.__hash__

    def __neg__(self) -> Self:
        return self._apply("negative", self)

    def __abs__(self) -> Self:
        return self._apply("abs", self)

    def __invert__(self) -> Self:
        return self._apply("invert", self)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Self:
        return self._apply("sum", self, axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Self:
        return self._apply("mean", self, axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Self:
        return self._apply("max", self, axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> Self:
        return self._apply("min", self, axis, keepdims)

    def _apply(self, name: str, *arguments: Any) -> Self:
        raise NotImplementedError

    def _update(self, name: str, other: Any) -> None:
        raise NotImplementedError
