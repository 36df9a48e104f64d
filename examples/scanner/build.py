"""Turn an index into a folder of static files: a page that recognises its objects with the camera.

python examples/scanner/build.py shop.attn site
"""

import argparse
import base64
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import exporting
import runtime

import attnindex

SERVICE_WORKER = "service-worker.js"
SIZES = "scanner/sizes.json"
_HASHES = re.compile(rb"const FILES = (\{.*?\});", re.DOTALL)  # The service worker starts with this.


def build(
    index: Path, wheel: Path, site: Path, *, root: Path | None, group_by: str | None, with_page: bool
) -> None:
    """Write the site. An earlier one in that folder is updated, and other files there are left alone."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        draft, export = scratch / "site", scratch / "export.attn"
        part = "" if with_page else "scanner"
        hidden = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(runtime.HERE / "page" / part, draft / part, ignore=hidden)
        exporting.export(index, export, root=root)
        shutil.copyfile(export, draft / "scanner/index.attn")  # This drops the private mode.
        if with_page:
            write_settings(draft, exporting.grouping_field(export, group_by))
        check_replaceable(site, draft, with_page=with_page)
        runtime.write_files(runtime.install(wheel, scratch), draft / "scanner")
        sizes = {path.name: path.stat().st_size for path in sorted((draft / "scanner").iterdir())}
        (draft / SIZES).write_text(json.dumps(sizes))
        if with_page:
            write_service_worker(draft)
        # Each file gets a new date, from which a host tells browsers that their copies are stale.
        shutil.copytree(draft, site, copy_function=shutil.copyfile, dirs_exist_ok=True)


def write_settings(site: Path, group_by: str | None) -> None:
    path = site / "settings.js"
    path.write_text(path.read_text().replace("GROUP_BY = null", f"GROUP_BY = {json.dumps(group_by)}"))
    if group_by is not None:
        print(f"Images that share the field {group_by!r} are one thing.")


def write_service_worker(site: Path) -> None:
    code = (runtime.HERE / SERVICE_WORKER).read_text()
    (site / SERVICE_WORKER).write_text(f"const FILES = {json.dumps(hashes(site), indent=2)};\n\n{code}")


def check_replaceable(site: Path, draft: Path, *, with_page: bool) -> None:
    """Raise unless all that the build would replace is as an earlier build left it."""
    if any((site / "scanner").glob("*")) and not (site / SIZES).exists():
        raise FileExistsError(f"{site / 'scanner'} was not written by this command; name a new folder")
    service_worker = site / SERVICE_WORKER
    listed = _HASHES.match(service_worker.read_bytes()) if service_worker.exists() else None
    if listed and not with_page:
        raise FileExistsError(f"{service_worker} would go on serving the old scanner/; delete it first")
    built = json.loads(listed[1]) if listed else {}
    others = [
        name
        for name, new in hashes(draft).items()
        if "/" not in name and (site / name).exists() and integrity(site / name) not in (new, built.get(name))
    ]
    if with_page and service_worker.exists() and not listed:
        others.append(SERVICE_WORKER)
    if others:
        raise FileExistsError(
            f"{site} holds another site's, or an edited, {', '.join(others)}; "
            "name a new folder, or pass --no-page to write only scanner/"
        )


def hashes(site: Path) -> dict[str, str]:
    files = sorted(path for path in site.rglob("*") if path.is_file())
    return {path.relative_to(site).as_posix(): integrity(path) for path in files}


def integrity(path: Path) -> str:
    """Return a file's Subresource Integrity hash, which `fetch` checks."""
    with path.open("rb") as file:
        return "sha256-" + base64.b64encode(hashlib.file_digest(file, "sha256").digest()).decode()


def newest_wheel(folder: Path) -> Path:
    wheels = list(folder.glob(f"attnindex-*-{runtime.PLATFORM}.whl"))
    if not wheels:
        raise FileNotFoundError(f'{folder} has no wheel for Pyodide: run make wheels ARGS="--target pyodide"')
    return max(wheels, key=os.path.getmtime).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("index", type=Path)
    parser.add_argument("site", type=Path, help="the folder to write")
    parser.add_argument("--wheels", type=Path, default=Path("dist"), help="default: dist")
    parser.add_argument("--root", type=Path, help="the folder that files' keys are made relative to")
    page = parser.add_mutually_exclusive_group()
    page.add_argument("--group-by", metavar="FIELD", help="images that share this field are one thing")
    page.add_argument("--no-page", action="store_true", help="write only scanner/, for your own app")
    arguments = parser.parse_args()
    try:
        build(
            arguments.index,
            newest_wheel(arguments.wheels),
            arguments.site,
            root=arguments.root,
            group_by=arguments.group_by,
            with_page=not arguments.no_page,
        )
    except (attnindex.Error, OSError, ValueError) as error:
        sys.exit(f"Error: {error}")
    if not arguments.no_page:
        print(f"To try it: python -m http.server --bind 127.0.0.1 --directory {arguments.site}")


if __name__ == "__main__":
    main()
