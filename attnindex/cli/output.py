"""Results go to stdout; progress, notes and errors go to stderr."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from attnindex.display.text import jsonable, printable

if TYPE_CHECKING:
    from attnindex.ingest.report import Progress, Report

FAILED, MISUSED, PARTLY_FAILED, INTERRUPTED = 1, 2, 3, 130


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(jsonable(value)))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print aligned columns, leaving out those that are empty in every row."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    used = [column for column in range(len(header)) if any(row[column] for row in cells)]
    # One very long key must not pad every other row.
    widths = [min(max(len(row[column]) for row in [header, *cells]), 100) for column in used]
    for row in [header, *cells] if cells else []:
        click.echo(
            "  ".join(row[column].ljust(width) for column, width in zip(used, widths, strict=True)).rstrip()
        )


def print_names(names: Iterable[str], *, null: bool) -> None:
    """Print names for another program, in the file system's own bytes. A terminal gets them escaped."""
    for name in names:
        try:
            data = os.fsencode(printable(name) if sys.stdout.isatty() else name)
        except UnicodeEncodeError:  # A key that could not be a file's name.
            data = name.encode(errors="backslashreplace")
        sys.stdout.buffer.write(data + (b"\0" if null else b"\n"))
    sys.stdout.buffer.flush()


def box_text(box: Sequence[float]) -> str:
    """Return a box as `--box` takes it."""
    return ",".join(str(round(value)) for value in box)


def write_page(path: str, title: str, *fragments: str) -> None:
    from attnindex.display.html import page

    Path(path).expanduser().write_text(page(title, *fragments), encoding="utf-8")
    note(f"wrote {path}")


def print_report(report: Report, *, as_json: bool, quiet: bool) -> None:
    """Say what a bulk operation did, and exit with the code for it."""
    for source, reason in report.failed:
        note(f"failed: {source}: {reason}")
    if as_json:
        print_json(vars(report) | {"failed": [failure._asdict() for failure in report.failed]})
    elif not quiet:
        counts = [f"{len(items):,} {name}" for name, items in vars(report).items() if items]
        click.echo(", ".join(counts) or "no images found")
    if report.failed:
        succeeded = report.added or report.unchanged or report.moved or report.removed
        sys.exit(PARTLY_FAILED if succeeded else FAILED)


@contextmanager
def progress_bar(title: str, *, quiet: bool = False) -> Iterator[Progress]:
    """Yield a callback that draws a bar with the rate and time left, if stderr is a terminal."""
    from tqdm import tqdm

    with tqdm(desc=title, unit=" images", disable=quiet or None, leave=False, dynamic_ncols=True) as bar:

        def show(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


def announce_compiling() -> None:
    """For the rest of the command, explain the wait if a kernel is not in numba's cache."""
    from numba.core import event

    class Announcer(event.Listener):
        announced = False

        def on_start(self, _: event.Event) -> None:
            from tqdm import tqdm

            if not self.announced:
                self.announced = True
                with tqdm.external_write_mode(file=sys.stderr):
                    note("Compiling kernels for this machine. This takes some seconds, on first use only.")

        def on_end(self, _: event.Event) -> None:
            """Required by numba; there is nothing more to say."""

    click.get_current_context().with_resource(event.install_listener("numba:compile", Announcer()))
