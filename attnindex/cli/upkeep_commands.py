"""Commands that inspect and maintain an index file."""

import sys

import click

from attnindex.cli import options
from attnindex.cli.options import open_index
from attnindex.cli.output import (
    FAILED,
    announce_compiling,
    print_json,
    print_names,
    print_report,
    progress_bar,
)
from attnindex.display.text import metadata_text, printable


def _print_fields(fields: dict[str, object]) -> None:
    for name, value in fields.items():
        if value not in (None, ""):
            click.echo(f"{name + ':':10} {printable(str(value))}")


@click.command()
@options.index_path
@options.as_json
def info(path: str, as_json: bool) -> None:
    """Show the settings and size of INDEX.

    \b
    Example:
      attnindex info photos.attn --json
    """
    (print_json if as_json else _print_fields)(open_index(path, readonly=True).info())


@click.command()
@options.index_path
@click.option("--offset", type=click.IntRange(0), default=0, help="Skip this many keys.")
@click.option("--limit", type=click.IntRange(0), help="Print at most this many.")
@options.null
@options.as_json
def keys(path: str, offset: int, limit: int | None, null: bool, as_json: bool) -> None:
    """List the keys, in sorted order.

    \b
    Example:
      attnindex keys photos.attn --limit 20
    """
    found = open_index(path, readonly=True).keys(offset=offset, limit=limit)
    if as_json:
        print_json(found)
    else:
        print_names(found, null=null)


@click.command()
@options.index_path
@click.argument("key")
@options.as_json
def get(path: str, key: str, as_json: bool) -> None:
    """Show the size, path and metadata of one image.

    \b
    Example:
      attnindex get shop.attn sku-1
    """
    index = open_index(path, readonly=True)
    entry = index.get(options.stored_key(index, key))
    fields = {"key": entry.key, "size": entry.size, "path": entry.path, "metadata": entry.metadata}
    if as_json:
        print_json(fields)
    else:
        _print_fields(
            fields | {"size": "{} x {}".format(*entry.size), "metadata": metadata_text(entry.metadata)}
        )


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
    from attnindex.integrity import check_file

    problems = check_file(path)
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
    index = open_index(path, create=False)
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
    open_index(path, readonly=True).backup(destination, overwrite=overwrite)
    click.echo(f"wrote {printable(destination)}")


@click.command()
@options.index_path
@click.option("--preset", type=click.Choice(options.PRESETS), help="Change to this preset.")
@options.together(options.model, options.workers, options.as_json, options.quiet)
def rebuild(
    path: str, preset: str | None, model: str | None, workers: int | None, as_json: bool, quiet: bool
) -> None:
    """Describe every image again, keeping keys and metadata.

    Each image is read from its file if that is unchanged, else from its preview. It is safe to interrupt.

    \b
    Example:
      attnindex rebuild photos.attn --preset abir
    """
    announce_compiling()
    index = open_index(path, create=False)
    with progress_bar("Rebuilding", quiet=quiet) as progress:
        report = index.rebuild(preset, model=model, workers=workers, progress=progress)
    print_report(report, as_json=as_json, quiet=quiet)


COMMANDS = [info, keys, get, check, compact, backup, rebuild]
