"""Turn an index into a folder of static files: a page that recognises its objects with the camera.

python examples/scanner/build.py shop.attn site
"""

import argparse
import base64
import hashlib
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import runtime

import attnindex

PRESETS = ("default", "mobile")  # The other presets need libraries that a browser lacks.
SERVICE_WORKER = "service-worker.js"
# worker.js fetches these itself, so that it can report its progress.
DOWNLOADS = ["pyodide.asm.wasm", "python_stdlib.zip", "pyodide-lock.json", "packages.zip", "search.py"]


def build(index: Path, wheel: Path, site: Path) -> None:
    """Write the site. An earlier one in that folder is updated, and other files there are left alone."""
    if (site / "index.html").exists() and not (site / "scanner/worker.js").exists():
        raise FileExistsError(f"{site} holds another site's index.html; name a new folder")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        draft = shutil.copytree(
            runtime.HERE / "page", scratch / "site", ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
        export_index(index, scratch / "export.attn")
        shutil.copyfile(scratch / "export.attn", draft / "scanner/index.attn")  # This drops the private mode.
        runtime.write_files(runtime.install(wheel, scratch), draft / "scanner")
        write_manifests(draft)
        # Each file gets a new date, from which a host tells browsers that their copies are stale.
        shutil.copytree(draft, site, copy_function=shutil.copyfile, dirs_exist_ok=True)


def export_index(path: Path, output: Path) -> None:
    """Write the index as the public may see it: with no previews, and none of this machine's paths."""
    with attnindex.Index.open(path, readonly=True) as index:
        if (preset := index.info()["preset"]) not in PRESETS:
            raise ValueError(f"{path} has the preset {preset!r}; a browser runs {' and '.join(PRESETS)}")
        if not len(index):
            raise ValueError(f"{path} holds no images")
        index.tracker()  # If the index is too old for the tracker, this raises now and names the remedy.
        index.export(output)


def write_manifests(site: Path) -> None:
    """Tell the worker the size of each download, and the service worker the hash of every file."""
    sizes = {name: (site / "scanner" / name).stat().st_size for name in [*DOWNLOADS, "index.attn"]}
    (site / "scanner/sizes.json").write_text(json.dumps(sizes))
    files = sorted(path for path in site.rglob("*") if path.is_file())
    hashes = {path.relative_to(site).as_posix(): integrity(path) for path in files}
    code = (runtime.HERE / SERVICE_WORKER).read_text()
    (site / SERVICE_WORKER).write_text(f"const FILES = {json.dumps(hashes, indent=2)};\n\n{code}")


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
    arguments = parser.parse_args()
    try:
        build(arguments.index, newest_wheel(arguments.wheels), arguments.site)
    except (attnindex.Error, OSError, ValueError) as error:
        sys.exit(f"Error: {error}")
    print(f"To try it: python -m http.server --bind 127.0.0.1 --directory {arguments.site}")


if __name__ == "__main__":
    main()
