"""Commands that inspect and maintain an index file."""

import sys
import warnings
from dataclasses import replace
from typing import Any

import click

import attnindex
from attnindex.cli import options
from attnindex.cli.output import (
    FAILED,
    announce_compiling,
    note,
    note_missing_keypoints,
    print_entry,
    print_fields,
    print_json,
    print_names,
    print_report,
    progress_bar,
)
from attnindex.display.text import counted, printable


@click.command()
@options.index_path
@options.as_json
def info(path: str, as_json: bool) -> None:
    """Show the settings and size of INDEX.

    \b
    Example:
      attnindex info photos.attn --json
    """
    fields = options.open_index(path, readonly=True).info()
    if as_json:
        print_json(fields)
    else:
        print_fields(fields | {"without_keypoints": fields["without_keypoints"] or None})
    note_missing_keypoints(fields)


@click.command()
@options.index_path
@click.option("--offset", type=click.IntRange(0), default=0, help="Skip this many keys.")
@click.option("--limit", type=click.IntRange(0), help="Print at most this many.")
@options.together(options.where, options.null, options.as_json)
def keys(
    path: str, offset: int, limit: int | None, where: dict[str, Any] | None, null: bool, as_json: bool
) -> None:
    """List the keys, in sorted order.

    \b
    Example:
      attnindex keys photos.attn --limit 20
      attnindex keys photos.attn --where 'year>=2020' --where 'tags={"$contains": "sale"}'
    """
    found = options.open_index(path, readonly=True).keys(offset=offset, limit=limit, where=where)
    if as_json:
        print_json(found)
    else:
        print_names(found, null=null)


@click.command()
@options.index_path
@click.argument("key")
@options.as_json
def get(path: str, key: str, as_json: bool) -> None:
    """Show the size, path, box and metadata of one image.

    \b
    Example:
      attnindex get shop.attn sku-1
    """
    index = options.open_index(path, readonly=True)
    print_entry(index.get(options.stored_key(index, key)), as_json=as_json)


@click.command()
@options.index_path
@options.as_json
def check(path: str, as_json: bool) -> None:
    """Verify the structure, checksums, statistics and codes of INDEX.

    Prints each problem and exits with 1, or prints "ok".

    \b
    Example:
      attnindex check photos.attn
    """
    problems = attnindex.check_file(path)
    if as_json:
        print_json(problems)
    else:
        click.echo("\n".join(map(printable, problems)) or "ok")
    if problems:
        sys.exit(FAILED)


@click.command()
@options.index_path
def compact(path: str) -> None:
    """Give the space of removed images back to the disk.

    \b
    Example:
      attnindex compact photos.attn
    """
    index = options.open_index(path, create=False)
    before = index.info()["bytes"]
    index.compact()
    click.echo(f"compacted from {before:,} to {index.info()['bytes']:,} bytes")


@click.command()
@options.index_path
@click.argument("destination")
@click.option("--overwrite", is_flag=True, help="Replace DESTINATION if it exists.")
def backup(path: str, destination: str, overwrite: bool) -> None:
    """Write a compact copy of INDEX, even while it is in use.

    \b
    Example:
      attnindex backup photos.attn photos-copy.attn
    """
    options.open_index(path, readonly=True).backup(destination, overwrite=overwrite)
    click.echo(f"wrote {printable(destination)}")


@click.command()
@options.index_path
@click.argument("destination")
@click.option("--since", metavar="EXPORT", help="Write only a patch of what has changed since this export.")
@click.option("--previews/--no-previews", default=None, help="Ship the previews too; a patch does as EXPORT.")
@click.option("--root", metavar="FOLDER", help="Make keys that are paths relative to this folder.")
@click.option("--overwrite", is_flag=True, help="Replace DESTINATION if it exists.")
@options.together(options.where, options.as_json, options.quiet)
def export(path: str, destination: str, as_json: bool, quiet: bool, **settings: Any) -> None:
    """Write a compact index to ship, with none of this machine's paths.

    Keys that are paths become relative. A patch keeps the filter of the export that it follows, and `merge`
    applies it.

    \b
    Example:
      attnindex export shop.attn v1.attn --where on_sale=true
      attnindex export shop.attn v2.patch --since v1.attn
    """
    index = options.open_index(path, create=False)
    with progress_bar("Exporting", quiet=quiet) as progress, warnings.catch_warnings(record=True) as caught:
        report = index.export(destination, progress=progress, **settings)
    for warning in caught:
        note(f"warning: {warning.message}")
    if report.moved and not quiet:
        example = printable(report.moved[0])
        note(f"{counted(len(report.moved), 'key')} had this machine's paths, made relative as in: {example}")
    # An export lists its renamed keys as moved. That would mislead in a summary, and the note explains it.
    print_report(report if as_json else replace(report, moved=[]), as_json=as_json, quiet=quiet)


@click.command()
@options.index_path
@click.option("--from", "backup", required=True, metavar="BACKUP", help="The copy to go back to. It is kept.")
@options.as_json
def restore(path: str, backup: str, as_json: bool) -> None:
    """Replace the content of INDEX by that of a backup.

    The backup is checked first. INDEX may be in use, damaged or missing.

    \b
    Example:
      attnindex restore photos.attn --from photos-copy.attn
    """
    announce_compiling()
    attnindex.restore(backup, path)
    click.get_current_context().invoke(info, path=path, as_json=as_json)


@click.command()
@options.index_path
@click.argument("destination")
@options.together(options.as_json, options.quiet)
def repair(path: str, destination: str, as_json: bool, quiet: bool) -> None:
    """Write a new index with all that can be read from a damaged INDEX.

    INDEX stays as it is, and DESTINATION must not exist. Each loss is a line on stderr.

    \b
    Example:
      attnindex repair photos.attn repaired.attn
    """
    announce_compiling()
    with progress_bar("Repairing", quiet=quiet) as progress:
        report = attnindex.repair(path, destination, progress=progress)
    print_report(report, as_json=as_json, quiet=quiet)


@click.command()
@options.index_path
@click.option("--preset", type=click.Choice(options.PRESETS), help="Change to this preset.")
@options.together(options.model, options.workers, options.as_json, options.quiet)
def rebuild(
    path: str, preset: str | None, model: str | None, workers: int | None, as_json: bool, quiet: bool
) -> None:
    """Describe every image again, keeping keys and metadata.

    This gives keypoints to images without them. Each image is read from its file if that is unchanged.
    Otherwise it stays as it is, or is described from its preview if it must be. It is safe to interrupt.

    \b
    Example:
      attnindex rebuild photos.attn --preset abir
    """
    index = options.open_index(path, create=False)
    with progress_bar("Rebuilding", quiet=quiet) as progress:
        report = index.rebuild(preset, model=model, workers=workers, progress=progress)
    print_report(report, as_json=as_json, quiet=quiet)


@click.command()
@options.as_json
def warmup(as_json: bool) -> None:
    """Compile every kernel now, so that no later command waits.

    Run it when building a container image. A package with prebuilt kernels has nothing to compile.

    \b
    Example:
      attnindex warmup
    """
    from attnindex import jit

    announce_compiling()
    count = jit.warmup()
    if as_json:
        print_json({"kernels": count})
    else:
        click.echo(f"{counted(count, 'kernel')} ready")
