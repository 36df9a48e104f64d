"""`Index.add_table`: turning a table's rows into the items of `add_many`."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from attnindex.images import absolute_path
from attnindex.ingest.report import Failure
from attnindex.ingest.tables import read_table, typed_values

TableItem = tuple[str | None, str, dict[str, Any]]

_LIST_SEPARATOR = re.compile(r"\s*[,;|\r\n]\s*")  # Shops' tools list several photos in a cell with these.


def table_items(
    path: str | os.PathLike[str],
    image: str | Sequence[str],
    key: str | None,
    *,
    encoding: str | None,
    decimal: str | None,
) -> tuple[list[TableItem], list[Failure]]:
    """Return the key, file and metadata of each photo that a table names, and the rows that name none."""
    names = [image] if isinstance(image, str) else list(image)
    wanted = names if key is None else [*names, key]
    if not (names and all(isinstance(name, str) for name in wanted)):
        raise TypeError("image and key take the names of columns, as text")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal is '.' or ',', not {decimal!r}")
    table = read_table(absolute_path(path), wanted, encoding)
    image_columns, key_column = table.wanted[: len(names)], None if key is None else table.wanted[-1]
    columns = dict.fromkeys(name for row in table.rows for name in row.cells if name not in table.wanted)
    # A row of units or totals names no image, and has no say in its columns' types.
    pictured = table._replace(rows=[row for row in table.rows if row.cells.keys() & image_columns])
    values = {name: typed_values(pictured, name, decimal) for name in columns}

    items: list[TableItem] = []
    folder = str(Path(table.path).parent)
    failures, products = [], dict[str | None, dict[str, Any]]()
    for line, cells, fault in table.rows:
        files = [file for name in image_columns if name in cells for file in _files(folder, cells[name])]
        product = None if key_column is None else cells.get(key_column)
        if not (fault or files):
            fault = f"it names no image in the column {image_columns[0]!r}"
        if not fault and key_column is not None and product is None:
            fault = f"it has no key in the column {key_column!r}"
        if fault:
            failures.append(Failure(f"{table.path}, line {line}", fault))
            continue
        fields = {name: values[name][text] for name, text in cells.items() if name in values}
        if product is not None:  # A product's further rows often leave out what its first has said.
            fields = products.setdefault(product, fields) | fields
        items += [(product, file, fields) for file in files]
    return items if key is None else _with_distinct_keys(items, key), failures


def _files(folder: str, cell: str) -> list[str]:
    """Return the absolute paths in a cell. It is one name if such a file exists, and else may be a list."""

    def resolved(name: str) -> str:
        names = dict.fromkeys([name, name.replace("\\", "/")])
        spellings = [absolute_path(os.path.join(folder, each)) for each in names]  # noqa: PTH118 (slow)
        return next(filter(os.path.exists, spellings), spellings[0])

    if os.path.exists(whole := resolved(cell)):  # noqa: PTH110
        return [whole]
    listed = [resolved(name) for name in _LIST_SEPARATOR.split(cell) if name]
    return listed if any(map(os.path.exists, listed)) else [whole]


def _with_distinct_keys(items: list[TableItem], field: str) -> list[TableItem]:
    """Number a product's further photos. If any has some, all keep their product in `field`, to group by."""
    counts, numbered = Counter[str | None](), []
    for product, file, fields in items:
        counts[product] += 1
        numbered.append((product if counts[product] == 1 else f"{product}#{counts[product]}", file, fields))
    if len(counts) == len(items):
        return items
    return [
        (key, file, {field: product} | fields)
        for (key, file, fields), (product, _, _) in zip(numbered, items, strict=True)
    ]
