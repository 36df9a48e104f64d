"""Printing figures in the form in which the manual gives them."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format a Markdown table, with two decimals for floats and a dash for None."""

    def line(cells: Sequence[object]) -> str:
        texts = ("–" if c is None else f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])
