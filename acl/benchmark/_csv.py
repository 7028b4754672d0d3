"""CSV as people and spreadsheets save it: any common encoding, separator and way of writing a number."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice, product

from acl.core import InvalidArgumentError
from mlgo.fileio import decoded

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 100
_END = "\ufeff"  # decoding leaves none in the text
_COMMENT = re.compile(r"```|#(?!$|N/A$|\S+[!?]$|#+$)")  # not a heading "#", nor a spreadsheet's #REF!
_NUMBERED = re.compile(r"#\d+\b")  # a label such as #1


@dataclass(frozen=True)
class Row:
    """The cells of the known columns that are not empty."""

    line: int
    cells: Mapping[str, str]
    separator: str


def read_rows(
    data: bytes, file: str, columns: Mapping[str, str], required: Collection[str], or_else: Collection[str]
) -> Iterator[Row]:
    """The rows below the header, which has the columns `required`, or else those of `or_else`.

    `columns` maps each heading, as lower-case letters, to its column's name.
    """
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InvalidArgumentError(f"{file}: this is a workbook or an archive; save the sheet as CSV")
    text = decoded(data).replace("\ufeff", "").rstrip("\0\x1a")
    # numpy.savetxt writes "# m,n,k".
    for needed, commented, separator in product((required, or_else), (False, True), _SEPARATORS):
        records = _records(text, separator, file)
        candidates = (each for each in records if _is_comment(each[1][0]) == commented)
        if header := _find_header(candidates, columns, needed):
            break
    else:
        raise InvalidArgumentError(f"{file}: found no header row with the columns {', '.join(required)}")
    line, headings = header
    names = _names(headings, columns)
    for name in filter(None, names):
        if names.count(name) > 1:
            raise InvalidArgumentError(f"{file}:{line}: the header has two columns for {name}")
    for line, cells in records:
        known = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
        if _is_comment(cells[0]):
            # Under a column of sizes, "#64" is a row that was commented out.
            labelled = names[0] in ("", "name", "group") and _NUMBERED.match(cells[0])
            if not (labelled and any(known.get(name, "")[:1].isdigit() for name in required)):
                continue
        if any(cells[len(names) :]):
            raise InvalidArgumentError(
                f"{file}:{line}: {len(cells)} cells, but the header has {len(names)}; "
                f"put quotes round a cell that contains {separator!r}"
            )
        if _names(cells, columns) != names:  # joined files repeat their header
            yield Row(line, known, separator)


def whole_number(cell: str, separator: str) -> Decimal:
    """Read 4096, 4,096, 4.096, 4 096, 4096.0 or 4.096E+03. A ValueError says what is wrong with the cell."""
    text = unicodedata.normalize("NFKC", cell).lstrip("'+")
    # Spreadsheets separate cells by semicolons where the comma is the decimal mark.
    decimal_mark = "," if separator == ";" else "."
    if re.fullmatch(rf"\d{{1,3}}[{decimal_mark}]000", text):
        raise ValueError(f"could be {text[:-4]} or {text[:-4]}000; write it without the {decimal_mark!r}")
    if grouped := re.fullmatch(r"([1-9]\d{0,2}([,. _'\u2019])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,]0+)?", text):
        return Decimal(grouped[1].replace(grouped[2], ""))
    if plain := re.fullmatch(r"(-?\d+)(?:[.,]0*)?", text):
        return Decimal(plain[1])
    if scientific := re.fullmatch(r"\d(?:[.,](\d+))?[eE]\+?(\d{1,2})", text):
        if scientific[1] and len(scientific[1]) < int(scientific[2]):
            raise ValueError("may have been rounded; write all its digits")
        if (number := Decimal(text.replace(",", "."))) == number.to_integral_value():
            return number
    raise ValueError("is not a whole number")


def _records(text: str, separator: str, file: str) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not blank, with the line on which it starts."""
    # A quote that is left open swallows the added last line, which gives it away.
    lines = io.StringIO(f"{text}\n{_END}", newline=None)
    line = 1
    try:
        for first in lines:
            # A comment ends with its line, whatever quotes it has.
            source = [first] if _is_comment(first.split(separator)[0].strip()) else chain([first], lines)
            reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
            cells = [cell.strip() for cell in next(reader)]
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                raise InvalidArgumentError(f"{file}:{line}: a quote is never closed")
            if any(cells):
                yield line, cells
            line += reader.line_num
    except csv.Error as error:
        raise InvalidArgumentError(f"{file}:{line}: cannot read this as CSV: {error}") from None


def _is_comment(first_cell: str) -> bool:
    return bool(_COMMENT.match(first_cell))


def _find_header(
    records: Iterator[tuple[int, list[str]]], columns: Mapping[str, str], required: Collection[str]
) -> tuple[int, list[str]] | None:
    for line, cells in islice(records, _HEADER_WITHIN_ROWS):
        if set(required) <= set(_names(cells, columns)):
            return line, cells
    return None


def _names(headings: list[str], columns: Mapping[str, str]) -> list[str]:
    """Case, spaces, punctuation and a note in brackets make no difference. An unknown column's name is ""."""
    return [columns.get(re.sub(r"\([^()]*\)|[\W_]", "", heading.lower()), "") for heading in headings]
