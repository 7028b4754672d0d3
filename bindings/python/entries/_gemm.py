"""The GEMM operator."""

from functools import partial

from acl import Gemm, InvalidArgumentError, TensorDescriptor, configs

from .._descriptors import read_activation, read_descriptor
from .._entry import entry
from .._ffi import Pointer, constant, read_text
from .._handles import contexts, operators, queues, tensors
from .._operators import create_operator
from .._sized import check_flags, read_sized, write_sized

_CONSTANT_RHS = constant("AclGemmConstantRhs")


@entry
def AclGemm(op: Pointer, ctx: int, desc: Pointer) -> None:
    _configure(op, ctx, desc, None)


@entry
def AclGemmWithWeights(op: Pointer, ctx: int, desc: Pointer, b: int) -> None:
    _configure(op, ctx, desc, tensors[b].tensor.descriptor)


def _configure(op: Pointer, ctx: int, desc: Pointer, weights: TensorDescriptor | None) -> None:
    context, desc = contexts[ctx], read_sized("desc", desc)
    check_flags("desc's flags", desc.flags, _CONSTANT_RHS)
    if (config := read_text(desc.config)) is not None:
        configs.parse(config)  # malformed text is a wrong argument even when validating
    make = partial(
        Gemm,
        context,
        read_descriptor("a", desc.a),
        weights or read_descriptor("b", desc.b),
        _optional("c", desc.c),
        bias=_optional("bias", desc.bias),
        out=_optional("dst", desc.dst),
        alpha=desc.alpha,
        beta=None if desc.beta == 1 else desc.beta,  # as the struct starts, whether or not there is a c
        activation=read_activation(desc.activation) if desc.activation else None,
        constant_rhs=bool(desc.flags & _CONSTANT_RHS),
        config=config,
    )
    create_operator(op, make)


@entry
def AclPrepareGemm(op: int, queue: int, b: int) -> None:
    _gemm(op).prepare(queue=queues[queue], b=tensors[b].tensor)


@entry
def AclGetGemmInfo(op: int, info: Pointer) -> None:
    gemm, texts = _gemm(op), operators.texts(op)
    write_sized(
        "info",
        info,
        config=texts[str(gemm.config)],
        config_source=texts[gemm.config_source],
        notes=texts["\n".join(gemm.notes)],
    )


def _optional(name: str, desc: Pointer) -> TensorDescriptor | None:
    return read_descriptor(name, desc) if desc else None


def _gemm(op: int) -> Gemm:
    operator = operators[op]
    if not isinstance(operator, Gemm):
        raise InvalidArgumentError("the operator was not made by AclGemm")
    return operator
