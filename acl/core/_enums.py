"""Enumerations. Their values are those of the C ABI."""

from enum import IntEnum


class Target(IntEnum):
    """The kind of context."""

    CPU = 0
    GPU_OCL = 1


class ExecutionMode(IntEnum):
    """FAST_RERUN picks the fastest kernel for each shape; FAST_START reuses one for all, so compiles less."""

    FAST_RERUN = 0
    FAST_START = 1


class TuningMode(IntEnum):
    """How hard a queue searches for the best kernel when it first meets a product."""

    NONE = 0
    RAPID = 1
    NORMAL = 2
    EXHAUSTIVE = 3


class Slot(IntEnum):
    """Places in a TensorPack."""

    SRC = 0
    A = 0
    B = 1
    C = 2
    BIAS = 3
    DST = 30


class ActivationKind(IntEnum):
    """Activation functions. docs/python-api.md gives the formula of each."""

    NONE = 0
    IDENTITY = 1
    LOGISTIC = 2
    TANH = 3
    RELU = 4
    BOUNDED_RELU = 5
    LU_BOUNDED_RELU = 6
    LEAKY_RELU = 7
    SOFT_RELU = 8
    ELU = 9
    ABS = 10
    SQUARE = 11
    SQRT = 12
    LINEAR = 13
    HARD_SWISH = 14
