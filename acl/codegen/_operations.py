"""What op_unary, op_binary and op_ternary can do, and the row of the table of formulas for each."""

from collections.abc import Sequence
from enum import Enum, StrEnum, auto

from acl.codegen._formulas import expression, formula_text
from acl.codegen._tiles import Tile, check_size
from acl.codegen._values import Vector, splat
from acl.core import FLOATS, ArgumentTypeError, DataType, InvalidArgumentError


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


# These give a natural number from two such, short of an overflow.
KEEP_NATURAL = {BinaryOp.ADD, BinaryOp.MUL, BinaryOp.MIN, BinaryOp.MAX, BinaryOp.DIV, BinaryOp.MOD}

_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_FOR_BOOL = {*_COMPARISONS, "and", "or", "xor", "logical_not", "where"}
# The row of each op that has another name there, for floats and for integers.
_ROWS: dict[Enum, tuple[str, str]] = {
    UnaryOp.BITWISE_NOT: ("invert", "invert"),
    UnaryOp.ROUND: ("round_away", "round_away"),
    BinaryOp.SUB: ("subtract", "subtract"),
    BinaryOp.MUL: ("multiply", "multiply"),
    BinaryOp.DIV: ("divide", "unchecked_quotient"),
    BinaryOp.MOD: ("fmod", "unchecked_fmod"),
    BinaryOp.MIN: ("fmin", "fmin"),
    BinaryOp.MAX: ("fmax", "fmax"),
    BinaryOp.MATMUL_NT_T: ("fma", "fma"),
    TernaryOp.SELECT: ("where", "where"),
}


def joint_size(name: str, tiles: Sequence[Tile]) -> tuple[int, int]:
    height, width = max(tile.height for tile in tiles), max(tile.width for tile in tiles)
    if any(tile.height not in (1, height) or tile.width not in (1, width) for tile in tiles):
        sizes = " and ".join(f"{tile.height} x {tile.width}" for tile in tiles)
        raise InvalidArgumentError(f"{name}: tiles of {sizes} do not broadcast")
    return height, width


def rows_of(op: Enum, tiles: Sequence[Tile]) -> tuple[DataType, int, list[str]]:
    """The result's type and width, and an expression for each of its rows. The last tile gives the type."""
    if op is BinaryOp.MATMUL_NT_T:
        return tiles[1].dtype, tiles[1].height, _product(*tiles)
    height, width = joint_size(op.value, tiles)
    formula = _formula(op, tiles[-1].dtype)
    dtype = DataType.BOOL if formula in _COMPARISONS else tiles[-1].dtype
    if op is TernaryOp.SELECT:
        tiles = [*tiles[1:], tiles[0]]
    rows = ([tile._row(row) for tile in tiles] for row in range(height))
    return dtype, width, [expression(formula, dtype, row, wraps=False) for row in rows]


def _formula(op: Enum, dtype: DataType) -> str:
    formula: str = _ROWS[op][dtype not in FLOATS] if op in _ROWS else op.value
    takes = formula in _FOR_BOOL if dtype is DataType.BOOL else op is not UnaryOp.LOGICAL_NOT
    if not takes or not formula_text(formula, dtype):
        raise ArgumentTypeError(f"{op.value} does not take {dtype}; convert the tile with op_cast")
    return formula


def _product(left: Tile, right: Tile) -> list[str]:
    if left.width != right.width:
        raise InvalidArgumentError(f"matmul_nt_t: the widths {left.width} and {right.width} differ")
    _, width = check_size(left.height, right.height)
    add_product = formula_text(_formula(BinaryOp.MATMUL_NT_T, left.dtype), left.dtype)
    columns = [
        Vector.of(left.dtype, each) for each in zip(*(row.elements for row in right._rows), strict=True)
    ]
    rows = []
    for row in left._rows:
        total = ""
        for k, column in enumerate(columns):
            pair = splat(row.part(range(k, k + 1)), width), column.name
            total = add_product.format(*pair, total) if total else " * ".join(pair)
        rows.append(total)
    return rows
