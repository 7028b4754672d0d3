"""Lists of shapes: products, and samples of the other kinds."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from itertools import product
from typing import Any, ClassVar, TypeVar

from acl.benchmark._csv import Row, read_rows, whole_number
from acl.core import FLOATS, STEP_COLUMNS, TIMED_NAMES, DataType, InvalidArgumentError, round_up
from acl.graph import MAX_EXTENT
from acl.samples import WEIGHT_TYPES, Sample

BUILT_IN_LIST = files(__package__).joinpath("gemm-shapes.csv")
BUILT_IN_SAMPLES = files(__package__).joinpath("kernel-shapes.csv")
MAX_FILE_BYTES = 4 << 20
MAX_SHAPES = 10_000

T = TypeVar("T")

_COLUMNS = {
    **{name: name for name in ("m", "n", "k", "name", "group", "kind", "form", "features")},
    **dict.fromkeys(("batch", "batches", "batchsize", "batchcount", "b"), "batch"),
    **dict.fromkeys(("type", "dtype", "datatype"), "type"),
    **dict.fromkeys(("transa", "transposea"), "trans_a"),
    **dict.fromkeys(("transb", "transposeb"), "trans_b"),
    **dict.fromkeys(("constrhs", "constantrhs"), "const_rhs"),
    "align": "align",
    "transposes": "transposes",
}
_TYPES = {
    **{short: dtype for dtype, short in FLOATS.items()},
    **{dtype.value: dtype for dtype in FLOATS},
    "fp32": DataType.FLOAT32,
    "fp16": DataType.FLOAT16,
    "half": DataType.FLOAT16,
    "qasymm8": DataType.INT8,
}
_TOTALS = {"total", "totals", "subtotal", "grand total"}  # rows that a spreadsheet adds
# BLAS writes T and N.
_FLAGS = dict.fromkeys(("1", "true", "yes", "y", "t"), True) | dict.fromkeys(
    ("0", "false", "no", "n", "f"), False
)
_TRANSPOSES = {a + b: (a == "t", b == "t") for a in "nt" for b in "nt"}


@dataclass(frozen=True, kw_only=True)
class Shape:
    """`batch` products of (m, k) by (k, n). A transposed matrix is stored column by column."""

    kind: ClassVar[str] = "gemm"

    m: int
    n: int
    k: int
    batch: int = 1
    name: str = ""
    group: str = ""
    dtype: DataType | None = None  # None where the list leaves the type open
    trans_a: bool = False
    trans_b: bool = False
    const_rhs: bool | None = None  # this and `align` are for the tuner
    align: int | None = None

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    def __str__(self) -> str:
        batch = f"{self.batch}*" if self.batch > 1 else ""
        layout = f" {'NT'[self.trans_a]}{'NT'[self.trans_b]}" if self.trans_a or self.trans_b else ""
        return f"{batch}{self.m}x{self.n}x{self.k}{layout}"


def read_shapes(path: str | os.PathLike[str] | None = None) -> list[Shape]:
    """The shapes in a CSV file, or the built-in list of layers from real models.

    The columns are m, n, k and optionally name, group, batch, type, trans_a, trans_b, transposes,
    const_rhs and align; others are ignored. A bad file is an InvalidArgumentError that names the line.
    """
    return [each for each in read_list(path, (), [Shape.kind]) if isinstance(each, Shape)]


def read_list(
    path: str | os.PathLike[str] | None, dtypes: Sequence[DataType], kinds: Collection[str] | None = None
) -> list[Shape | Sample]:
    """The rows of `kinds`. By default those are all in a file, or else the built-in products.

    Where a row states no type, a product must suit each of `dtypes`, and a sample is taken in each.
    """
    if path is None:
        kinds = kinds or [Shape.kind]
        lists = dict.fromkeys(BUILT_IN_LIST if kind == Shape.kind else BUILT_IN_SAMPLES for kind in kinds)
        shapes = [shape for each in lists for shape in _read(each.name, each.read_bytes(), dtypes)]
    else:
        with open(path, "rb") as stream:
            shapes = _read(os.fspath(path), stream.read(MAX_FILE_BYTES + 1), dtypes)
    if not (wanted := [each for each in shapes if not kinds or each.kind in kinds]):
        has = ", ".join(dict.fromkeys(each.kind for each in shapes))
        raise InvalidArgumentError(
            f"{path or 'the built-in list'}: there are no shapes of {', '.join(kinds or ())}, only of {has}"
        )
    return wanted


def read_quantized(path: str | os.PathLike[str] | None, types: Collection[str]) -> list[Sample]:
    """A file's products that state no type, or else the built-in layers, with weights of these types.

    Each is taken with f32 and with f16 activations. Its k is rounded up to whole blocks.
    """
    layers: list[tuple[Any, ...]] = []
    for row in read_list(path, (), None if path else ["quantized"]) if types else ():
        if isinstance(row, Shape) and row.dtype is None:
            layers.append((row, row.batch * row.m, row.n, round_up(row.k, STEP_COLUMNS)))
        elif isinstance(row, Sample) and row.kind == "quantized":
            layers.append((row, *row.sizes.values()))
    return [
        Sample("quantized", f"rows={m} columns={n} depth={k} bits={bits}", dtype, "", row.name, row.group)
        for bits, dtype in product([WEIGHT_TYPES[each] for each in types], ("f32", "f16"))
        for row, m, n, k in layers
    ]


def _read(file: str, data: bytes, dtypes: Sequence[DataType]) -> list[Shape | Sample]:
    if len(data) > MAX_FILE_BYTES:
        raise InvalidArgumentError(f"{file}: a list of shapes may be at most {MAX_FILE_BYTES >> 20} MB")
    shapes: list[Shape | Sample] = []
    for row in read_rows(data, file, _COLUMNS, required=("m", "n", "k"), or_else=("kind", "features")):
        if row.cells.get("name", "").lower().rstrip(":") in _TOTALS:
            continue
        try:
            if len(shapes) >= MAX_SHAPES:
                raise ValueError(f"a list may have at most {MAX_SHAPES:,} shapes")
            if "features" in row.cells and "m" not in row.cells:
                shapes += _samples(row, dtypes)
                continue
            shapes.append(shape := _shape(row))
            for dtype in dtypes if shape.dtype is None else [shape.dtype]:
                if shape.align and shape.align < dtype.itemsize:
                    raise ValueError(f"align is {shape.align}, but {dtype} needs at least {dtype.itemsize}")
        except ValueError as error:
            raise InvalidArgumentError(f"{file}:{row.line}: {error}") from None
    if not shapes:
        reason = (
            "in qasymm8, which only products have" if {*dtypes} == {DataType.INT8} else "below the header"
        )
        raise InvalidArgumentError(f"{file}: there are no shapes {reason}")
    return shapes


def _samples(row: Row, dtypes: Sequence[DataType]) -> list[Sample]:
    kind, features, form = (row.cells.get(column, "").lower() for column in ("kind", "features", "form"))
    if kind == Shape.kind:
        raise ValueError("a product is given by the columns m, n and k, not by features")
    stated = _word(row, "type", _TYPES, TIMED_NAMES)
    return [
        Sample(kind, features, each.value, form, **_labels(row))
        for each in ([stated] if stated else dtypes or [DataType.FLOAT32])
        if stated or each in FLOATS
    ]


def _labels(row: Row) -> dict[str, Any]:
    name, group = (" ".join(row.cells.get(column, "").split()) for column in ("name", "group"))
    return {"name": name, "group": group.lower()}


def _shape(row: Row) -> Shape:
    return Shape(
        m=_size(row, "m"),
        n=_size(row, "n"),
        k=_size(row, "k"),
        batch=_size(row, "batch") if "batch" in row.cells else 1,
        **_labels(row),
        dtype=_word(row, "type", _TYPES, TIMED_NAMES),
        trans_a=_transposed(row, 0),
        trans_b=_transposed(row, 1),
        const_rhs=_word(row, "const_rhs", _FLAGS, "true or false"),
        align=_word(row, "align", {str(size): size for size in (1, 2, 4, 8, 16)}, "1, 2, 4, 8 or 16"),
    )


def _transposed(row: Row, side: int) -> bool:
    column = ("trans_a", "trans_b")[side]
    flag = _word(row, column, _FLAGS, "true or false")
    if (both := _word(row, "transposes", _TRANSPOSES, "NN, NT, TN or TT")) is None:
        return bool(flag)
    if flag not in (None, both[side]):
        raise ValueError(f"{column} is {row.cells[column]}, but transposes is {row.cells['transposes']}")
    return both[side]


def _size(row: Row, column: str) -> int:
    if column not in row.cells:
        raise ValueError(f"{column} is missing")
    cell = row.cells[column]
    try:
        size = whole_number(cell, row.separator)
    except ValueError as error:
        raise ValueError(f"{column} is {cell[:40]!r}, which {error}") from None
    if not 1 <= size <= MAX_EXTENT:
        raise ValueError(f"{column} is {cell[:40]}, but must be from 1 to {MAX_EXTENT:,}")
    return int(size)


def _word(row: Row, column: str, meanings: dict[str, T], expected: str) -> T | None:
    if (cell := row.cells.get(column)) is None:
        return None
    word = cell.lower()
    with suppress(ValueError):  # pandas may write 1 as 1.0, and NumPy as 1.0e+00
        word = str(int(whole_number(cell, row.separator)))
    if word not in meanings:
        raise ValueError(f"{column} is {cell[:40]!r}; expected {expected}")
    return meanings[word]
