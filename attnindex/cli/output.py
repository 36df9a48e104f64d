"""What the commands print. Results go to stdout, and progress, notes and errors go to stderr."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from attnindex.display.text import counted, jsonable, metadata_text, printable

if TYPE_CHECKING:
    from attnindex import Entry, Hit, Report
    from attnindex.ingest.report import Progress

# These are the exit codes, which docs/cli.md lists.
FAILED = 1
MISUSED = 2  # Click uses the same code for its usage errors.
PARTLY_FAILED = 3  # A bulk operation succeeded for some images and failed for others.
INTERRUPTED = 130  # Shells give 128 plus the signal's number, and SIGINT is 2.


def note(message: str) -> None:
    """Print a line for the person at the terminal, on stderr."""
    click.echo(printable(message), err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(jsonable(value)))


def plain_hit(hit: Hit) -> dict[str, Any]:
    """Return a hit's fields and its homography, for `print_json`."""
    return vars(hit) | {"homography": None if (matrix := hit.homography) is None else matrix.tolist()}


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], *, empty: str | None = None) -> None:
    """Print aligned columns, leaving out those that are blank in every row. With no rows, note `empty`."""
    if empty and not rows:
        note(empty)
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    used = [column for column in range(len(header)) if any(row[column] for row in cells)]
    # One very long key must not pad every other row.
    widths = [min(max(len(row[column]) for row in [header, *cells]), 100) for column in used]
    for row in [header, *cells] if cells else []:
        padded = (row[column].ljust(width) for column, width in zip(used, widths, strict=True))
        click.echo("  ".join(padded).rstrip())


def print_names(names: Iterable[str], *, null: bool) -> None:
    """Print names for another program, in the file system's own bytes. A terminal gets them escaped."""
    for name in names:
        try:
            data = os.fsencode(printable(name) if sys.stdout.isatty() else name)
        except UnicodeEncodeError:  # The key cannot be a file name on this system.
            data = name.encode(errors="backslashreplace")
        sys.stdout.buffer.write(data + (b"\0" if null else b"\n"))
    sys.stdout.buffer.flush()


def box_text(box: Sequence[float]) -> str:
    """Return a box as `--box` takes it."""
    return ",".join(str(round(value)) for value in box)


def write_page(path: str, title: str, *fragments: str) -> None:
    """Write a page to a path that has passed `check_output`."""
    from attnindex.display.html import page

    Path(os.path.expanduser(path)).write_text(page(title, *fragments), encoding="utf-8")  # noqa: PTH111
    note(f"wrote {path}")


def print_fields(fields: Mapping[str, object]) -> None:
    for name, value in fields.items():
        if value not in (None, ""):
            click.echo(f"{name + ':':10} {printable(str(value))}")


def print_entry(entry: Entry, *, as_json: bool) -> None:
    fields = {name: getattr(entry, name) for name in ("key", "size", "path", "box", "metadata")}
    if as_json:
        print_json(fields)
    else:
        size, box = "{} x {}".format(*entry.size), entry.box and box_text(entry.box)
        print_fields(fields | {"size": size, "box": box, "metadata": metadata_text(entry.metadata)})


def print_hits(hits: Sequence[Hit], *, in_query: bool = False, empty: str | None = None) -> None:
    """Print a table of hits. The boxes are in the stored images, or with `in_query` in the query."""
    rows = [
        (
            f"{hit.score:.3f}",
            box_text(hit.query_box if in_query else hit.box),
            hit.key,
            metadata_text(hit.metadata),
            f"{hit.confidence:.2f}" if hit.confidence >= 0.005 else "",
            "verified" if hit.verified else "",
        )
        for hit in hits
    ]
    print_table(["score", "box", "key", "metadata", "confidence", "match"], rows, empty=empty)


def print_report(report: Report, *, as_json: bool, quiet: bool, empty: str = "no images found") -> None:
    """Print what a bulk operation did, or `empty` if it did nothing. After failures, exit with an error."""
    for source, reason in report.failed:
        note(f"failed: {source}: {reason}")
    if as_json:
        print_json(vars(report) | {"failed": [failure._asdict() for failure in report.failed]})
    elif not quiet:
        counts = [f"{len(items):,} {name.replace('_', ' ')}" for name, items in vars(report).items() if items]
        click.echo(", ".join(counts) or empty)
    if report.from_previews and not quiet:
        note(
            f"{counted(len(report.from_previews), 'image')} had no original in reach. A preview holds less "
            "detail: run rebuild or sync once the originals are back."
        )
    if report.failed:
        succeeded = report.added or report.unchanged or report.moved or report.removed
        sys.exit(PARTLY_FAILED if succeeded else FAILED)


def note_missing_keypoints(info: Mapping[str, Any]) -> None:
    """Given `Index.info()`, say how many images cannot be recognised, and how to fix that."""
    if lacking := info["without_keypoints"]:
        note(
            f"no keypoints in {lacking:,} of {counted(info['images'], 'image')}, which are matched by "
            f"look alone and never verified; to add them, run: attnindex rebuild {shlex.quote(info['path'])}"
        )


@contextmanager
def progress_bar(title: str, *, quiet: bool = False) -> Iterator[Progress | None]:
    """Yield a callback that draws a bar with the rate and time left, or None if stderr is not a tty."""
    if quiet or not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    with tqdm(desc=title, unit=" images", leave=False, dynamic_ncols=True) as bar:

        def show(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


def announce_compiling() -> None:
    """For the rest of the command, explain the wait if a kernel has to be compiled."""
    from attnindex.jit import on_compile

    context = click.get_current_context()

    def announce() -> None:
        from tqdm import tqdm

        if not context.meta.get("announced_compiling"):
            context.meta["announced_compiling"] = True
            with tqdm.external_write_mode(file=sys.stderr):
                note("Compiling kernels for this machine. This takes some seconds, on first use only.")

    context.with_resource(on_compile(announce))
