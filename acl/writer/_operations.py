"""What op_unary, op_binary and op_ternary can do, as OpenCL C for one row."""

from collections.abc import Sequence
from enum import Enum, StrEnum, auto

from acl.codegen import register_type
from acl.core import FLOATS, ArgumentTypeError, DataType, InvalidArgumentError
from acl.writer._tiles import Tile, check_size, vector


class UnaryOp(StrEnum):
    LOGICAL_NOT = auto()
    BITWISE_NOT = auto()
    NEGATIVE = auto()
    ABS = auto()
    FABS = ABS
    EXP = auto()
    LOG = auto()
    SQRT = auto()
    TANH = auto()
    ERF = auto()
    SIN = auto()
    COS = auto()
    ROUND = auto()
    FLOOR = auto()
    CEIL = auto()


class BinaryOp(StrEnum):
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    MOD = auto()
    POW = auto()
    MIN = auto()
    MAX = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    EQUAL = auto()
    NOT_EQUAL = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    GREATER = auto()
    GREATER_EQUAL = auto()
    MATMUL_NT_T = auto()


class TernaryOp(StrEnum):
    SELECT = auto()
    CLAMP = auto()
    FMA = auto()


COMPARISONS = {
    BinaryOp.EQUAL: "==",
    BinaryOp.NOT_EQUAL: "!=",
    BinaryOp.LESS: "<",
    BinaryOp.LESS_EQUAL: "<=",
    BinaryOp.GREATER: ">",
    BinaryOp.GREATER_EQUAL: ">=",
}
# These give a natural number from two such, short of an overflow.
KEEP_NATURAL = {BinaryOp.ADD, BinaryOp.MUL, BinaryOp.MIN, BinaryOp.MAX, BinaryOp.DIV, BinaryOp.MOD}

_NUMBERS: dict[Enum, str] = {
    UnaryOp.NEGATIVE: "-{0}",
    BinaryOp.ADD: "{0} + {1}",
    BinaryOp.SUB: "{0} - {1}",
    BinaryOp.MUL: "{0} * {1}",
}
_BITS: dict[Enum, str] = {BinaryOp.AND: "{0} & {1}", BinaryOp.OR: "{0} | {1}", BinaryOp.XOR: "{0} ^ {1}"}
_FLOAT: dict[Enum, str] = {
    **_NUMBERS,
    **{UnaryOp[name.upper()]: name + "({0})" for name in ("exp", "log", "tanh", "erf", "sin", "cos")},
    **{UnaryOp[name.upper()]: name + "({0})" for name in ("fabs", "round", "floor", "ceil")},
    UnaryOp.SQRT: "SQRT({T}, {0})",
    BinaryOp.DIV: "DIVIDE({T}, {0}, {1})",
    BinaryOp.MOD: "fmod({0}, {1})",
    BinaryOp.POW: "pow({0}, {1})",
    BinaryOp.MIN: "fmin({0}, {1})",
    BinaryOp.MAX: "fmax({0}, {1})",
    TernaryOp.CLAMP: "fmin(fmax({0}, {1}), {2})",
    TernaryOp.FMA: "fma({0}, {1}, {2})",
}
_INTEGER: dict[Enum, str] = {
    **_NUMBERS,
    **_BITS,
    UnaryOp.BITWISE_NOT: "~{0}",
    UnaryOp.ABS: "convert_{T}(abs({0}))",
    BinaryOp.DIV: "{0} / {1}",
    BinaryOp.MOD: "{0} % {1}",
    BinaryOp.MIN: "min({0}, {1})",
    BinaryOp.MAX: "max({0}, {1})",
    TernaryOp.CLAMP: "min(max({0}, {1}), {2})",
    TernaryOp.FMA: "{0} * {1} + {2}",
}
_BOOL: dict[Enum, str] = {**_BITS, UnaryOp.LOGICAL_NOT: "{0} ^ ({T})1"}


def joint_size(name: str, tiles: Sequence[Tile]) -> tuple[int, int]:
    height, width = max(tile.height for tile in tiles), max(tile.width for tile in tiles)
    if any(tile.height not in (1, height) or tile.width not in (1, width) for tile in tiles):
        sizes = " and ".join(f"{tile.height} x {tile.width}" for tile in tiles)
        raise InvalidArgumentError(f"{name}: tiles of {sizes} do not broadcast")
    return height, width


def rows_of(op: Enum, tiles: Sequence[Tile]) -> tuple[DataType, int, list[str]]:
    """The result's type and width, and an expression for each of its rows. The last tile gives the type."""
    name, dtype = op.name.lower(), tiles[-1].dtype
    if op is BinaryOp.MATMUL_NT_T:
        return dtype, tiles[1].height, _product(*tiles)
    height, width = joint_size(name, tiles)
    if op in COMPARISONS:
        # A comparison of vectors gives -1, in lanes as wide as its operands'.
        formula, dtype = f"{{0}} {COMPARISONS[op]} {{1}}", DataType.BOOL
        formula = f"convert_{{T}}({formula}) & ({{T}})1" if width > 1 else formula
    elif op is TernaryOp.SELECT:
        formula = "convert_{T}({0}) != ({T})0 ? {1} : {2}" if width > 1 else "{0} ? {1} : {2}"
    else:
        formula = _formula(op, dtype, name)
    ctype = register_type(dtype, width)
    return (
        dtype,
        width,
        [formula.format(*(t._text(row, width) for t in tiles), T=ctype) for row in range(height)],
    )


def _formula(op: Enum, dtype: DataType, name: str) -> str:
    formulas = _FLOAT if dtype in FLOATS else _BOOL if dtype is DataType.BOOL else _INTEGER
    if op not in formulas:
        raise ArgumentTypeError(f"{name} does not take {dtype}; convert the tile with op_cast")
    return formulas[op]


def _product(left: Tile, right: Tile) -> list[str]:
    if left.width != right.width:
        raise InvalidArgumentError(f"matmul_nt_t: the widths {left.width} and {right.width} differ")
    _, width = check_size(left.height, right.height)
    add_product = _formula(TernaryOp.FMA, left.dtype, "matmul_nt_t")
    rows = []
    for row in range(left.height):
        total = ""
        for k in range(left.width):
            pair = (
                left[row, k]._text(0, width),
                vector(left.dtype, [each.elements[k] for each in right._rows]),
            )
            total = add_product.format(*pair, total) if total else " * ".join(pair)
        rows.append(total)
    return rows
