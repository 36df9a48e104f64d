"""The command line: a thin layer over the library, which each command imports only when it runs."""

import io
import os
import sys
import warnings
from typing import Any, NoReturn

import click

from attnindex.cli import (
    add_commands,
    browse_commands,
    group_commands,
    identify_commands,
    quality_commands,
    search_commands,
    track_commands,
    upkeep_commands,
)
from attnindex.cli.output import FAILED, INTERRUPTED, MISUSED, note
from attnindex.errors import Error


class _CommandGroup(click.Group):
    """Turns every expected failure into one line on stderr and an exit code."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        _fill_closed_streams()
        if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal may not be able to encode a key.
            sys.stdout.reconfigure(errors="backslashreplace")
        warnings.filterwarnings("ignore", module="PIL")  # We report a damaged file ourselves, by name.
        # On Windows, click would expand patterns and variables in every argument, even in metadata.
        kwargs |= {"standalone_mode": False, "windows_expand_args": False}
        try:
            sys.exit(super().main(*args, **kwargs))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(MISUSED)
        except click.UsageError as error:
            hint = f" (see {error.ctx.command_path} --help)" if error.ctx else ""
            _fail(" ".join(error.format_message().split()).rstrip(".") + hint, MISUSED)
        except click.Abort:
            _fail("interrupted", INTERRUPTED)
        except (Error, click.ClickException) as error:
            _fail(str(error), FAILED)
        except KeyError as error:
            _fail(f"no image is stored under the key {error.args[0]}", FAILED)
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), FAILED)
        except (TypeError, ValueError) as error:
            _fail(str(error), MISUSED)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EOFError as error:  # Click would take it for Ctrl-D at a prompt, and no command has one.
            raise click.ClickException(f"a file ended too early: {error}".removesuffix(": ")) from error


def _fill_closed_streams() -> None:
    """Open the null device for each standard stream that the command was started without.

    Opened in this order, each gets the stream's own file descriptor. Otherwise the index file might get
    descriptor 2, and a decoder's warnings would be written into it.
    """
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="backslashreplace"))  # noqa: PTH123, SIM115


def _fail(message: str, code: int) -> NoReturn:
    note(f"error: {message}")
    sys.exit(code)


@click.group(
    cls=_CommandGroup,
    commands=[
        command
        for module in (
            add_commands,
            browse_commands,
            group_commands,
            identify_commands,
            quality_commands,
            search_commands,
            track_commands,
            upkeep_commands,
        )
        for command in vars(module).values()
        if isinstance(command, click.Command)
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="attnindex")
def main() -> None:
    """Find the same object in other photos, whatever its background. An index is one file.

    \b
    Example:
      attnindex add photos.attn ~/Pictures
      attnindex identify photos.attn cat.jpg
      attnindex query photos.attn cat.jpg -k 5
    """
