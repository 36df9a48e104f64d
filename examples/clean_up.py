"""List the copies of each photograph in a folder, and on request set all but the best aside.

    python examples/clean_up.py ~/Pictures
    python examples/clean_up.py ~/Pictures --set-aside
    python examples/clean_up.py ~/Pictures --match shot

Nothing is ever deleted. Copies that are set aside go to the hidden folder .copies, under their old names. By
default they show nothing that the kept files lack. The index is the hidden file .photos.attn.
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
    parser.add_argument(
        "--match", choices=["copy", "edit", "shot"], default="copy", help="what counts as a copy"
    )
    parser.add_argument("--set-aside", action="store_true", help="move all but the best to .copies")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    with Index.open(folder / ".photos.attn") as index:
        report = index.sync(folder, prune=True)
        for source, reason in report.failed:
            print(f"skipped {source}: {reason}", file=sys.stderr)
        # Only files that are really in the folder count, so offline files and linked ones are left out.
        present = {
            key
            for key in (*report.added, *report.moved, *report.unchanged)
            if Path(key).resolve() == Path(key)
        }
        found = index.duplicates(match=arguments.match)
        groups = [[Path(key) for key in keys if key in present] for keys in found if keys[0] in present]
        groups = [files for files in groups if len(files) > 1]
        for files in groups:
            for file in files:
                (width, height), reason = index.get(str(file)).size, found.reasons.get(str(file))
                line = f"{width:5} x {height:<5} {file.relative_to(folder)}"
                print(f"  copy {line} ({reason})" if reason else f"keep   {line}")

    copies = [file for files in groups for file in files[1:]]
    megabytes = sum(file.stat().st_size for file in copies) / 1e6
    if arguments.set_aside:
        for file in copies:
            set_aside(file, folder)
    done = f"moved to {folder / '.copies'}" if arguments.set_aside else "found; nothing was moved"
    print(f"{len(copies)} copies of {megabytes:.1f} MB {done} (match: {arguments.match})")


if __name__ == "__main__":
    main()
