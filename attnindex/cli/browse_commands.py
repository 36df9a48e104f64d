"""Commands for looking around: the browser page and the demo."""

import logging
import os
import threading
from pathlib import Path

import click

from attnindex.cli import options
from attnindex.cli.output import announce_compiling, note, print_hits
from attnindex.display.text import printable
from attnindex.extras import needs


@click.command()
@options.index_path
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port; by default, a free one.")
@click.option("--open/--no-open", "launch", default=True, help="Open the page in a browser (the default).")
@options.model
def browse(path: str, port: int, launch: bool, model: str | None) -> None:
    """Browse and search INDEX in a page served to this machine only.

    Prints the page's address, and runs until Ctrl-C. Needs the web extra.

    \b
    Example:
      attnindex browse photos.attn
    """
    with needs("web", "browse"):
        from attnindex.web import Browser

    browser = Browser(options.open_to_search(path, model=model), Path(path).name, port=port)
    note("Serving until Ctrl-C, at:")
    click.echo(browser.url)
    if launch:  # This needs a thread, because opening a text-mode browser does not return.
        threading.Thread(target=browser.open_page, daemon=True).start()
    # A page of thumbnails always fills the server's queue, which is no reason for a warning.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    browser.run()


@click.command()
@click.argument("folder", default="attnindex-demo", type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path) -> None:
    """Index a small synthetic collection, and recognise objects in new pictures.

    The scenes are composed from photos inside scikit-image; nothing is downloaded. They, the index and
    pictures of the hits go to FOLDER (attnindex-demo).

    \b
    Example:
      attnindex demo
    """
    with needs("full", "the demo"):
        import skimage  # noqa: F401 (the demo needs its photos)

    from attnindex.demo import run

    folder = Path(os.path.expanduser(folder))  # noqa: PTH111
    note("The scenes are synthetic: parts of scikit-image's photos, pasted on other backgrounds.")
    announce_compiling()
    for search in run(folder):
        click.echo(f"\n{search.title}\nQuery: {search.query.name} (not in the index)")
        print_hits(search.hits, in_query=search.is_detection)
        if not any(hit.verified for hit in search.hits):
            click.echo("No sure match: these only look alike.")
    click.echo(f"\nThe hits, drawn:            {printable(str(folder / 'hits.png'))}")
    click.echo(f"Why the first one matched:  {printable(str(folder / 'why.png'))}")
    click.echo(f"The index:                  {printable(str(folder / 'demo.attn'))}")
