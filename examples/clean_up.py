"""List the copies of each photograph in a folder, and on request set all but the largest aside.

    python examples/clean_up.py ~/Pictures
    python examples/clean_up.py ~/Pictures --set-aside

Nothing is ever deleted. Copies that are set aside go to the hidden folder .copies, under their old names:
look through it before you delete it, as the largest copy may be the one with a watermark. The index is the
hidden file .photos.attn.
"""

import argparse
import os
import sys
from pathlib import Path

from attnindex import Index


def set_aside(file: Path, folder: Path) -> None:
    target = folder / ".copies" / file.relative_to(folder)
    while os.path.lexists(target):  # An earlier run has put another file there.
        target = target.with_stem(f"{target.stem}+")
    target.parent.mkdir(parents=True, exist_ok=True)
    file.rename(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set-aside", action="store_true", help="move the smaller copies to .copies")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    with Index.open(folder / ".photos.attn") as index:
        report = index.sync(folder, prune=True)
        for source, reason in report.failed:
            print(f"skipped {source}: {reason}", file=sys.stderr)
        # Only files that are really here count: none that is out of reach, and none behind a link.
        here = {
            key
            for key in (*report.added, *report.moved, *report.unchanged)
            if Path(key).resolve() == Path(key)
        }
        groups = [[Path(key) for key in keys if key in here] for keys in index.duplicates()]
        groups = [files for files in groups if len(files) > 1]
        for files in groups:
            for position, file in enumerate(files):
                width, height = index.get(str(file)).size
                print(
                    f"{'  copy' if position else 'keep  '} {width:5} x {height:<5} {file.relative_to(folder)}"
                )

    copies = [file for files in groups for file in files[1:]]
    megabytes = sum(file.stat().st_size for file in copies) / 1e6
    if arguments.set_aside:
        for file in copies:
            set_aside(file, folder)
    done = f"moved to {folder / '.copies'}" if arguments.set_aside else "found; nothing was moved"
    print(f"{len(copies)} copies of {megabytes:.1f} MB {done}")


if __name__ == "__main__":
    main()
