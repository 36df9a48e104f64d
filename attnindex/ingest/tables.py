"""Reading the CSV or TSV that a spreadsheet saves: its header, its rows, and the type of each column."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from attnindex.errors import Error

MAX_TABLE_BYTES = 2**28  # A table is read whole. This holds a million rows of some length.
_DELIMITERS = ",", ";", "\t"
_MAX_TITLE_ROWS = 100  # The header is looked for this far down.
_MAX_DIGITS = 15  # A spreadsheet keeps no more of a number, so a longer one is a code.
_BLANK = re.compile(r"\D*|#.*!")  # Such text stands in for a missing number, as "n/a" and "#DIV/0!" do.
_BOOLEANS = {"true": True, "false": False}


class Row(NamedTuple):
    """The filled cells of a row by their columns' names, or else its `fault`. It starts on this `line`."""

    line: int
    cells: dict[str, str]
    fault: str = ""


class Table(NamedTuple):
    """The rows below a header. `wanted` has the names that were asked for, as the header spells them."""

    path: str
    delimiter: str
    wanted: list[str]
    rows: list[Row]


def read_table(path: str, wanted: Sequence[str], encoding: str | None) -> Table:
    """Read the table whose header is the first row that has all the `wanted` columns."""
    text = _read_text(path, encoding)
    headers = {each: found for each in _DELIMITERS if (found := _find_header(text, each, wanted))}
    if not headers:
        raise Error(f"{path}: {_missing_columns(text, wanted)}")
    delimiter = max(headers, key=lambda each: len(headers[each][1]))
    header_line, names = headers[delimiter]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise Error(f"{path}: line {header_line} has two columns named {repeated[0]!r}; rename one")
    names = [name or f"column {number}" for number, name in enumerate(names, 1)]
    rows = [
        Row(line, {name: cell for name, cell in zip(names, cells, strict=False) if cell})
        if not any(cells[len(names) :])
        else Row(line, {}, f"it has more cells than the header; put text with a {delimiter!r} in quotes")
        for line, cells in _rows(text, delimiter, path, strict_from=header_line)
        if line > header_line and cells != names
    ]
    return Table(path, delimiter, [_spelt(name, names) or name for name in wanted], rows)


def _read_text(path: str, encoding: str | None) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_TABLE_BYTES + 1)
    except OSError as error:
        raise Error(f"{path}: the table cannot be read ({error.strerror})") from error
    if len(data) > MAX_TABLE_BYTES:
        raise Error(f"{path}: a table is limited to {MAX_TABLE_BYTES // 2**20} MiB")
    encoding = encoding or json.detect_encoding(data)  # This tells the forms of Unicode apart.
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"there is no encoding named {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Error(
            f'{path}: line {line} is not text in {encoding}; save the table as "CSV UTF-8", '
            "or name its encoding, such as cp1252"
        ) from None


def _rows(text: str, delimiter: str, path: str = "", strict_from: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line and the cells of each filled row. From `strict_from` on, a broken row raises."""
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    while True:
        line = reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            if 0 < strict_from <= line:
                raise Error(f"{path}: line {line} cannot be read ({error}); check its quotes") from None
            continue
        if any(cells):
            yield line, cells


def _spelt(name: str, header: list[str]) -> str | None:
    """Return a column's name as the header has it, which may be in another letter case."""
    alike = (each for each in header if each.casefold() == name.strip().casefold())
    return name if name in header else next(alike, None)


def _top_rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    return list(islice(_rows(text, delimiter), _MAX_TITLE_ROWS))


def _find_header(text: str, delimiter: str, wanted: Sequence[str]) -> tuple[int, list[str]] | None:
    rows = _top_rows(text, delimiter)
    return next(((line, row) for line, row in rows if all(_spelt(name, row) for name in wanted)), None)


def _missing_columns(text: str, wanted: Sequence[str]) -> str:
    rows = ([cell for cell in row if cell] for each in _DELIMITERS for _, row in _top_rows(text, each))
    widest = max(rows, key=len, default=[])
    missing = " or ".join(repr(name) for name in wanted if not _spelt(name, widest))
    found = f"the columns seem to be {', '.join(map(repr, widest))[:300]}" if widest else "the table is empty"
    return f"no column is named {missing}; {found}"


def typed_values(table: Table, column: str, decimal: str | None) -> dict[str, Any]:
    """Map each text in a column to its value. All are booleans, or numbers and a few blanks, or else text."""
    cells = [(row.cells[column], row.line) for row in table.rows if column in row.cells]
    as_text = {text: text for text, _ in cells}
    if all(text.lower() in _BOOLEANS for text in as_text):
        return {text: _BOOLEANS[text.lower()] for text in as_text}
    filled = [(text, line) for text, line in cells if not _BLANK.fullmatch(text)]
    if 2 * len(filled) <= len(cells):
        return as_text
    lines = dict(reversed(filled))
    is_english = table.delimiter == "," and not any("," in text for text in lines)
    marks = decimal or ("." if is_english else ".,")
    readings = [values for mark in marks if (values := _numbers(lines, mark))]
    if len(readings) > 1 and readings[0] != readings[1]:
        text = min((text for text in lines if readings[0][text] != readings[1][text]), key=lines.__getitem__)
        raise Error(
            f"{table.path}: line {lines[text]}: {text!r} in the column {column!r} may be "
            f"{readings[0][text]} or {readings[1][text]}; name the decimal mark, '.' or ','"
        )
    return {**as_text, **readings[0]} if readings else as_text


def _numbers(texts: Iterable[str], mark: str) -> dict[str, int | float] | None:
    """Read all texts as numbers with this decimal mark, if they are. A leading zero or + marks a code."""
    grouping = rf"[{'.' if mark == ',' else ','} '\u2019\xa0\u202f]"
    number = re.compile(rf"-?(0|[1-9]\d*|[1-9]\d{{0,2}}({grouping}\d{{3}})+)(\{mark}\d+)?", re.ASCII)
    values: dict[str, int | float] = {}
    for text in texts:
        whole, _, fraction = re.sub(grouping, "", text).partition(mark)
        if not number.fullmatch(text) or len(whole.lstrip("-")) > _MAX_DIGITS:
            return None
        values[text] = float(f"{whole}.{fraction}") if fraction else int(whole)
    return values
