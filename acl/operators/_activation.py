"""The Activation operator."""

from collections.abc import Mapping
from functools import partial
from typing import TypeAlias

from acl.core import (
    FLOATS,
    ActivationKind,
    Atom,
    IContext,
    Signature,
    Slot,
    TensorDescriptor,
    UnsupportedConfigError,
    member,
    with_fixed,
)
from acl.graph import ActivationFunction, Graph, input_node, labelled
from acl.operators._operator import (
    Operator,
    descriptor_argument,
    new_body,
    open_context,
)
from acl.runtime import ClQueue, ClTensor, Program, Work, body_of, stream_of

KindLike: TypeAlias = ActivationKind | str | int
ActivationLike: TypeAlias = KindLike | tuple[KindLike, float] | tuple[KindLike, float, float]


class Activation(Operator):
    """out = kind(src), element by element. `a` and `b` are its parameters, if not the usual ones.

    `out` may be `src` itself. Without an `out` descriptor the output may have any strides.
    """

    _slots = (("src", int(Slot.SRC)), ("out", int(Slot.DST)))

    def __init__(
        self,
        ctx: IContext,
        src: TensorDescriptor,
        kind: KindLike,
        a: float | None = None,
        b: float | None = None,
        *,
        out: TensorDescriptor | None = None,
    ) -> None:
        context = open_context(ctx)
        function = ActivationFunction.of(kind, a, b)
        self._output = check_activation(src, out)
        define, strides = partial(_define, function, src), {"out": out} if out else None
        self._configure(Program(context._engine, Signature({"src": src}), ["out"], define, strides))
        super().__init__(context)

    @property
    def output_descriptor(self) -> TensorDescriptor:
        return self._output

    def __call__(
        self, src: ClTensor, *, out: ClTensor | None = None, queue: ClQueue | None = None
    ) -> ClTensor:
        """Enqueue the function, and return `out`, or a new tensor."""
        context = self.context
        source = body_of(src, "src", context)
        result = (
            new_body(context, self._program.shapes([source]).outputs[0])
            if out is None
            else body_of(out, "out", context)
        )
        self._program.run(stream_of(queue, context), (source, result))
        return ClTensor(context, result) if out is None else out


def check_activation(src: TensorDescriptor, out: TensorDescriptor | None) -> TensorDescriptor:
    """The output's descriptor, if an activation takes these tensors."""
    if descriptor_argument("src", src).dtype not in FLOATS:
        raise UnsupportedConfigError(f"an activation takes {', '.join(FLOATS)}, not {src.dtype}")
    if out is None:
        return TensorDescriptor(src.shape, src.dtype)
    if (descriptor_argument("out", out).shape, out.dtype) != (src.shape, src.dtype):
        raise UnsupportedConfigError(f"out is {out.dtype} {out.shape}, but src is {src.dtype} {src.shape}")
    return out


def activation_function(given: ActivationLike | None) -> ActivationFunction | None:
    """The function for a kind, or for (kind, a) or (kind, a, b)."""
    if given is None:
        return None
    kind, *parameters = given if isinstance(given, tuple | list) and 0 < len(given) < 4 else (given,)
    return ActivationFunction.of(member("activation", kind, ActivationKind), *parameters)


def _define(function: ActivationFunction, src: TensorDescriptor, fixed: Mapping[Atom, int]) -> Work:
    x = input_node(with_fixed(src, fixed))
    return Work(Graph({"src": x}, {"out": labelled(function.apply(x), "activation")}))
