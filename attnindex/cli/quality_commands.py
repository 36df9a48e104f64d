"""Commands that tell, before a catalogue is shipped, what will fail."""

from __future__ import annotations

import sys
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

import click

from attnindex.cli import options
from attnindex.cli.output import PARTLY_FAILED, note, print_json, print_table, progress_bar
from attnindex.display.text import jsonable

if TYPE_CHECKING:
    from attnindex import Evaluation, Failure, Index


@click.command()
@options.index_path
@options.together(options.group_by, options.where, options.model, options.as_json, options.quiet)
def audit(path: str, model: str | None, as_json: bool, quiet: bool, **settings: Any) -> None:
    """List the pictures that are too plain to be verified, or may be taken for another thing.

    It searches with a simulated photo of each. Pictures that share the field of --group-by are one thing.

    \b
    Example:
      attnindex audit shop.attn --group-by sku
    """
    index = options.open_to_search(path, model=model)
    with progress_bar("Auditing", quiet=quiet) as progress:
        findings = index.audit(progress=progress, **settings)
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        rows = [(kind, key, ", ".join(others)) for key, kind, others in findings]
        print_table(["kind", "key", "may be taken for"], rows, empty="no picture is plain or confusable")


@click.command()
@options.index_path
@click.argument("folder")
@options.together(
    options.group_by, options.where, options.model, options.html, options.as_json, options.quiet
)
def evaluate(
    path: str, folder: str, model: str | None, html: str | None, as_json: bool, quiet: bool, **settings: Any
) -> None:
    """Measure how often the photos in FOLDER are identified rightly, wrongly or not at all.

    FOLDER has a subfolder for each label: a value of --group-by, a key, or a stored file's name. The photos
    in any other subfolder are strangers, which should get no answer.

    \b
    Example:
      attnindex evaluate shop.attn test-photos --group-by sku --html failures.html
    """
    index = options.open_to_search(path, model=model, output=html)
    photos, unlisted = _labelled_photos(folder, _labels_by_name(index, **settings))
    with progress_bar("Evaluating", quiet=quiet) as progress:
        evaluation = index.evaluate(photos, progress=progress, **settings)
    if html:
        evaluation.save(html)
        note(f"wrote {html}")
    if as_json:
        print_json(_plain(evaluation))
    else:
        for number, table in enumerate(evaluation.tables()):
            click.echo("\n" * bool(number), nl=False)
            print_table(*table)
    for source, reason in (failed := [*unlisted, *evaluation.unreadable]):
        note(f"failed: {source}: {reason}")
    if failed:
        sys.exit(PARTLY_FAILED)


def _labels_by_name(index: Index, group_by: str | None, where: dict[str, Any] | None) -> dict[str, set[Any]]:
    """Return the labels that a subfolder may stand for, by the `folded` form of its name."""
    from attnindex.ingest.spelling import folded

    files, keys, values = (defaultdict[str, set[Any]](set) for _ in range(3))
    for key in index.keys(where=where):
        keys[folded(key)].add(key)
        for name in PureWindowsPath(key).name, PureWindowsPath(key).stem:  # This class takes either slash.
            files[folded(name)].add(key)
        value = index.get(key).metadata.get(group_by) if group_by else None
        if not (value is None or isinstance(value, list | dict)):
            values[folded(str(jsonable(value)))].add(value)
    return {**files, **keys, **values}


def _labelled_photos(folder: str, labels: dict[str, set[Any]]) -> tuple[list[tuple[str, Any]], list[Failure]]:
    """Return each photo below `folder` with the label of its subfolder, and what could not be listed."""
    from attnindex.ingest.folders import walk
    from attnindex.ingest.spelling import folded, listed_path

    if not Path(root := listed_path(folder)).is_dir():
        raise click.ClickException(f"{folder}: there is no such folder")
    photos, strangers, failures = [], set(), list["Failure"]()
    for photo in walk(root, on_error=failures.append):
        name, *below = Path(photo).relative_to(root).parts
        found = labels.get(folded(name), set())
        if not below:
            raise click.ClickException(
                f"{photo}: it has no label; put it in a subfolder that is named for one"
            )
        if len(found := {name} & found or found) > 1:
            raise click.ClickException(
                f"the subfolder {name!r} may stand for any of {sorted(map(str, found))}"
            )
        strangers |= set() if found else {name}
        photos.append((photo, next(iter(found), None)))
    if strangers:
        note(f"taken as strangers, since no stored thing has their names: {', '.join(sorted(strangers))}")
    return photos, failures


def _plain(evaluation: Evaluation) -> dict[str, Any]:
    return {
        **{name: getattr(evaluation, name) for name in ("right", "wrong", "unanswered", "photos")},
        "sure": evaluation.sure._asdict(),
        "by_threshold": [
            {"threshold": at, **shares._asdict()} for at, shares in evaluation.by_threshold.items()
        ],
        "by_label": [{"label": label, **shares._asdict()} for label, shares in evaluation.by_label.items()],
        "failures": [
            {
                "source": each.source,
                "label": each.label,
                "result": each.result,
                "status": each.answer.status,
                "confidence": each.answer.confidence,
                "candidates": [hit.key for hit in each.answer.candidates],
            }
            for each in evaluation.failures
        ],
        "unreadable": [failure._asdict() for failure in evaluation.unreadable],
    }
