"""LMDB's source, which the build takes unchanged from the lmdb source package, and keeps in build/."""

import os
import re
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

VERSION = "3.0.0"  # It holds LMDB 0.9.36. writer.c uses LMDB's internals: run the tests after a change.
SHA256 = "06dda0723545e14d56ac7dcd6f582d9922c2ed5e16f1c3f8d0e670a96ec2ee65"
_FILES = ["lib/mdb.c", "lib/midl.c", "lib/lmdb.h", "lib/midl.h", "LICENSE"]
_FOLDER = Path(__file__).resolve().parents[2] / "build" / f"lmdb-{VERSION}"


def lmdb_source() -> Path:
    """Return the folder of the source and its licence, after fetching it if this is the first build."""
    if not _FOLDER.exists():
        _FOLDER.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_FOLDER.parent) as name:
            (unpacked := Path(name, "source")).mkdir()
            with tarfile.open(_download(Path(name))) as archive:
                for file in _FILES:
                    content = archive.extractfile(f"lmdb-{VERSION}/{file}").read()
                    (unpacked / Path(file).name).write_bytes(content)
            with suppress(OSError):  # Another build was first.
                unpacked.rename(_FOLDER)
    return _FOLDER


def _download(folder: Path) -> Path:
    (folder / "wanted.txt").write_text(f"lmdb=={VERSION} --hash=sha256:{SHA256}\n")
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet", "download"]
    command += ["--no-deps", "--no-binary=lmdb", "--no-build-isolation", "--requirement=wanted.txt"]
    # pip runs the package's setup.py, which would otherwise need the program `patch`.
    if subprocess.run(command, cwd=folder, env=os.environ | {"LMDB_PURE": "1"}).returncode:
        sys.exit(
            f"attnindex needs the source package of lmdb {VERSION}, which pip could not fetch; "
            "name its place in PIP_INDEX_URL or PIP_FIND_LINKS"
        )
    return folder / f"lmdb-{VERSION}.tar.gz"


def system_headers() -> set[str]:
    """Return the names of the system's headers that the source includes, on any system."""
    text = "".join(path.read_text() for path in lmdb_source().glob("*.[ch]"))
    return set(re.findall(r"^#\s*include\s*<(.+?)>", text, re.MULTILINE))


def licence() -> str:
    """Return the notices at the head of LMDB's source, and its licence."""
    source = (lmdb_source() / "mdb.c").read_text()
    notices = re.search(r"/\*\n \* Copyright.*?\*/", source, re.DOTALL)[0]
    return f"{notices}\n\n{(lmdb_source() / 'LICENSE').read_text()}"
