"""Take a shop's catalogue from its spreadsheet to a device, and keep the device up to date.

    python examples/catalogue.py release products.csv releases/ [--test-photos FOLDER]
    python examples/catalogue.py name device.attn releases/ photo.jpg ...

The table has the columns `sku` and `photo`, and any others. Run `release` after each change to it: it says
what will fail, and writes the next whole export and a patch. `name` is the device's side: it takes the
releases that it lacks, and names the product in each photo.
"""

import argparse
import sys
from pathlib import Path

from attnindex import Error, ImageError, Index


def load(index: Index, table: Path) -> None:
    """Make the index hold the table's rows and no others, or change nothing if a row is bad."""
    with index.transaction():
        report = index.add_table(table, image="photo", key="sku")
        if report.failed:  # Its product would be taken for withdrawn, and be removed from every device.
            sys.exit("\n".join(f"{source}: {reason}" for source, reason in report.failed))
        for key in set(index).difference(report.added, report.unchanged):
            index.remove(key)


def labelled(folder: Path, index: Index) -> list[tuple[Path, str | None]]:
    """Label each photo by its subfolder. One that is named after no stored sku holds strangers."""
    photos = sorted(folder.glob("*/*.jpg"))
    return [(photo, photo.parent.name if photo.parent.name in index else None) for photo in photos]


def release(table: Path, releases: Path, test_photos: Path | None) -> None:
    releases.mkdir(exist_ok=True)
    with Index.open(table.with_suffix(".attn")) as index:
        load(index, table)
        for key, kind, others in index.audit(group_by="sku"):
            print(f"{key} is {kind}", *others and ["with", ", ".join(others)])
        if test_photos:
            print(evaluation := index.evaluate(labelled(test_photos, index), group_by="sku"))
            evaluation.save(table.with_suffix(".html"))
        earlier = sorted(releases.glob("*.attn"))
        export = releases / f"{len(earlier) + 1:04}.attn"
        if earlier:
            patch = export.with_suffix(".patch")
            print(patch.name, index.export(patch, since=earlier[-1]))
        print(export.name, index.export(export))


def name(path: Path, releases: Path, photos: list[str]) -> None:
    with Index.open(path) as device:
        # A new device starts from the latest whole export. A patch that it already has changes nothing.
        exports = [] if len(device) else sorted(releases.glob("*.attn"))[-1:]
        for update in [*exports, *sorted(releases.glob("*.patch"))]:
            device.merge(update)
        for photo in photos:
            try:
                answer = device.identify(photo, group_by="sku")
            except ImageError as error:
                print(error, file=sys.stderr)
                continue
            hit = answer.hit
            product = [hit.metadata.get("sku", hit.key), hit.metadata] if hit else []
            print(f"{photo}: {answer.status}", *product)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    releasing, naming = commands.add_parser("release"), commands.add_parser("name")
    releasing.add_argument("table", type=Path)
    releasing.add_argument("releases", type=Path)
    releasing.add_argument("--test-photos", type=Path, help="a folder with a subfolder for each sku")
    releasing.set_defaults(run=release)
    naming.add_argument("path", type=Path)
    naming.add_argument("releases", type=Path)
    naming.add_argument("photos", nargs="*")
    naming.set_defaults(run=name)
    arguments = vars(parser.parse_args())
    try:
        arguments.pop("run")(**arguments)
    except (Error, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
