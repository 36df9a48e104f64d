"""Commands that change what an index holds."""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from attnindex.cli import options
from attnindex.cli.file_lists import read_file_list
from attnindex.cli.output import print_entry, print_json, print_report, progress_bar
from attnindex.display.text import counted, printable

if TYPE_CHECKING:
    from attnindex import Report

_bulk = options.together(options.creation, options.workers, options.as_json, options.quiet)


@click.command()
@options.index_path
@click.argument("images", nargs=-1)
@click.option("--key", help="Store a single image under this key, instead of its absolute path.")
@click.option("--box", type=options.BoxType(), help="Store only the object inside this box of each image.")
@options.metadata("Metadata for every image")
@click.option(
    "--files-from",
    metavar="FILE",
    help="Also add the paths in this file (- is stdin), one a line or each ended by NUL.",
)
@click.option("--table", metavar="FILE", help="Add the rows of a spreadsheet's CSV or TSV instead.")
@click.option(
    "--image-column", multiple=True, metavar="NAME", help="The table's column of files; repeatable."
)
@click.option("--key-column", metavar="NAME", help="The table's column of keys.")
@click.option("--encoding", metavar="NAME", help="The table's encoding, if it is not Unicode.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The table's decimal mark, if it is unclear.")
@_bulk
def add(
    path: str,
    images: tuple[str, ...],
    key: str | None,
    box: tuple | None,
    metadata: dict[str, Any] | None,
    files_from: str | None,
    table: str | None,
    image_column: tuple[str, ...],
    key_column: str | None,
    encoding: str | None,
    decimal: str | None,
    workers: int | None,
    as_json: bool,
    quiet: bool,
    **creation: Any,
) -> None:
    """Add image files and whole folders, creating INDEX if needed.

    An image of - is read from stdin. A bad file is reported, and the others are still added.

    \b
    Example:
      attnindex add photos.attn ~/Pictures cat.jpg
      attnindex add shop.attn mug.jpg --key sku-1 -m shelf=3
      attnindex add shop.attn shelf.jpg --box 40,60,200,180 --key sku-2
      attnindex add shop.attn --table products.csv --image-column photo --key-column sku
    """
    from attnindex.ingest.folders import expand_paths
    from attnindex.ingest.products import table_items

    items: Sequence[Any]
    if table is not None:
        if not image_column or images or files_from or box or key is not None:
            raise click.UsageError("--table needs --image-column, and takes no other images, --key or --box")
        rows, unreadable = table_items(table, image_column, key_column, encoding=encoding, decimal=decimal)
        items = [(name, file, fields | (metadata or {})) for name, file, fields in rows]
    elif image_column or key_column or encoding or decimal:
        raise click.UsageError("--image-column, --key-column, --encoding and --decimal go with --table")
    elif not images and not files_from:
        raise click.UsageError("name an image or a folder to add")
    else:
        names = [*options.expand_wildcards(images), *(read_file_list(files_from) if files_from else [])]
        files, unreadable = expand_paths(name for name in names if name != "-")
        sources = [*files, sys.stdin.buffer] if "-" in names else files
        if key is not None and len(sources) != 1:
            raise click.UsageError(f"--key names one image, but there are {len(sources):,}")
        items = [(key, source, metadata, box) for source in sources]
    index = options.open_index(path, **creation)
    with progress_bar("Adding", quiet=quiet) as progress:
        report = index.add_many(items, workers=workers, progress=progress)
    report.failed.extend(unreadable)
    print_report(report, as_json=as_json, quiet=quiet)


@click.command()
@options.index_path
@click.argument("folder")
@click.option("--prune", is_flag=True, help="Also remove the entries of files that were deleted.")
@_bulk
def sync(
    path: str, folder: str, prune: bool, workers: int | None, as_json: bool, quiet: bool, **creation: Any
) -> None:
    """Bring INDEX up to date with FOLDER.

    Unchanged files are not read, and moved ones keep their metadata. After Ctrl-C, run it again to go on.

    \b
    Example:
      attnindex sync photos.attn ~/Pictures --prune
    """
    if not Path(folder).expanduser().is_dir():  # This is checked before an index is created.
        raise click.ClickException(f"{folder}: there is no such folder, so nothing was changed")
    index = options.open_index(path, **creation)
    with progress_bar("Syncing", quiet=quiet) as progress:
        report = index.sync(folder, prune=prune, workers=workers, progress=progress)
    print_report(report, as_json=as_json, quiet=quiet)


@click.command()
@options.index_path
@click.argument("old")
@click.argument("new")
@options.as_json
def relocate(path: str, old: str, new: str, as_json: bool) -> None:
    """Record that the files under the folder OLD now lie under NEW.

    Keys and paths follow. No file is read or moved, and neither folder need exist.

    \b
    Example:
      attnindex relocate photos.attn ~/Pictures /mnt/nas/Pictures
    """
    report = options.open_index(path, create=False).relocate(old, new)
    print_report(
        report, as_json=as_json, quiet=False, empty=f"0 moved: no stored file lies under {printable(old)}"
    )


@click.command()
@options.index_path
@click.argument("key")
@options.metadata("A field to set", required=True)
@options.as_json
def update(path: str, key: str, metadata: dict[str, Any], as_json: bool) -> None:
    """Set metadata fields of the image under KEY, and keep the others.

    \b
    Example:
      attnindex update shop.attn sku-1 -m shelf=4 -m 'tags=["sale"]'
    """
    index = options.open_index(path, create=False)
    key = options.stored_key(index, key)
    index.update(key, metadata)
    print_entry(index.get(key), as_json=as_json)


@click.command()
@options.index_path
@click.argument("keys", nargs=-1, required=True)
@options.as_json
def remove(path: str, keys: tuple[str, ...], as_json: bool) -> None:
    """Remove images by key or by path. The files themselves stay.

    If any key is missing, nothing is removed.

    \b
    Example:
      attnindex remove photos.attn cat.jpg sku-1
    """
    index = options.open_index(path, create=False)
    with index.transaction():
        names = [
            name for key in keys for name in ([key] if key in index else options.expand_wildcards([key]))
        ]
        found = list(dict.fromkeys(options.stored_key(index, name) for name in names))
        for key in found:
            index.remove(key)
    if as_json:
        print_json({"removed": found})
    else:
        click.echo(f"removed {counted(len(found), 'image')}")


@click.command()
@options.index_path
@click.argument("others", nargs=-1, required=True)
@options.as_json
@options.quiet
def merge(path: str, others: tuple[str, ...], as_json: bool, quiet: bool) -> None:
    """Copy the images of OTHERS into INDEX, creating it if needed.

    All must have the same preset. Under the same key, the later image replaces the earlier. A whole
    export or a patch makes only its catalogue's changes, and keeps those that were made in INDEX.

    \b
    Example:
      attnindex merge all.attn shard-1.attn shard-2.attn
    """
    from attnindex.shipping.patches import is_patch
    from attnindex.store import Store

    names = options.expand_wildcards(others)
    shards = [name if is_patch(name) else options.open_index(name, readonly=True) for name in names]
    if not (Path(path).expanduser().exists() or is_patch(names[0])):  # A new index copies these settings.
        with closing(Store(names[0], readonly=True)) as first, first.reading() as snapshot:
            header, network = snapshot.header, snapshot.network()
        model = network or header.recipe.model  # A network that the file carries needs no download.
        index = options.open_index(path, preset=header.recipe.preset, model=model, previews=header.previews)
    else:
        index = options.open_index(path, create=False)
    reports = []
    for shard in shards:
        with progress_bar("Merging", quiet=quiet) as progress:
            reports.append(index.merge(shard, progress=progress))
    print_report(_combined(reports), as_json=as_json, quiet=quiet)


def _combined(merges: Sequence["Report"]) -> "Report":
    """Join the reports of successive merges. Each key is listed once, under its last change."""
    from attnindex.ingest.report import Report

    outcomes: dict[str, str] = {}
    for each in merges:
        outcomes |= {key: "unchanged" for key in each.unchanged if key not in outcomes}
        outcomes |= dict.fromkeys(each.removed, "removed") | dict.fromkeys(each.added, "added")
    report = Report(failed=[failure for each in merges for failure in each.failed])
    for key, outcome in outcomes.items():
        getattr(report, outcome).append(key)
    return report
