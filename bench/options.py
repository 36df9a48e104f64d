"""The command-line options by which a bench is given its labelled folders."""

import argparse
from collections.abc import Sequence
from typing import Any

from tools.datasets.labelled import MODES, Labelled


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    """Add `--data`, `--boxed` and `--scenes`. They gather `Labelled` folders, in order, in `folders`."""

    class Gather(argparse.Action):
        def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
            try:
                folders = [Labelled.read(folder, mode=self.const) for folder in values]
            except (OSError, ValueError) as error:
                parser.error(str(error))
            namespace.folders = [*namespace.folders, *folders]

    for mode, text in MODES.items():
        parser.add_argument(
            f"--{mode}",
            nargs="+",
            action=Gather,
            const=mode,
            dest="folders",
            default=[],
            metavar="DIR",
            help=text,
        )


def parse_with_folders(parser: argparse.ArgumentParser, arguments: Sequence[str] | None = None) -> Any:
    """Parse a command line that must name at least one labelled folder."""
    add_folder_options(parser)
    parsed = parser.parse_args(arguments)
    if not parsed.folders:
        parser.error("name a labelled folder with --data, --boxed or --scenes")
    return parsed
