"""Commands for looking around: the browser page and the demo."""

import threading
import webbrowser
from importlib.util import find_spec
from pathlib import Path

import click

from attnindex.cli import options
from attnindex.cli.output import announce_compiling, note
from attnindex.cli.search_commands import print_hits
from attnindex.display.text import printable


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
    if not (find_spec("flask") and find_spec("waitress")):
        raise click.ClickException("browse needs an extra: pip install 'attnindex[web]'")
    from attnindex.web import Browser

    browser = Browser(options.open_index(path, readonly=True, model=model), Path(path).name, port=port)
    announce_compiling()
    note("Serving until Ctrl-C, at:")
    click.echo(browser.url)
    if launch:  # In a thread, because opening a text-mode browser does not return.
        threading.Thread(target=webbrowser.open, args=[browser.url], daemon=True).start()
    browser.run()


@click.command()
@click.argument("folder", default="attnindex-demo", type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path) -> None:
    """Index and search a small synthetic collection.

    The scenes are composed from photos inside scikit-image; nothing is downloaded. They, the index and
    pictures of the hits go to FOLDER (attnindex-demo).

    \b
    Example:
      attnindex demo
    """
    from attnindex.demo import run

    note("The scenes are synthetic: objects cut from scikit-image's photos, pasted on other backgrounds.")
    announce_compiling()
    for name, hits in run(folder).items():
        click.echo(f"\nQuery: {name} (not in the index)")
        print_hits(hits)
    click.echo(f"\nThe hits with their boxes:  {printable(str(folder / 'hits.png'))}")
    click.echo(f"Why the first one matched:  {printable(str(folder / 'why.png'))}")
    click.echo(f"The index:                  {printable(str(folder / 'demo.attn'))}")


COMMANDS = [browse, demo]
