"""Query an index with no network and no writable home, package, temporary or index folder.

python tools/check_readonly.py

POSIX only. Root ignores permissions, so under root the query runs without root's capabilities (`setpriv`).
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from skimage import data

import attnindex

QUERY = """
import os, sys

def forbid_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os.write(2, b"the network was used")
        os._exit(9)

sys.addaudithook(forbid_network)
try:
    open("probe", "w")
except PermissionError:
    pass
else:
    sys.exit("the folder is writable, so this check would prove nothing")

import attnindex.cli
assert attnindex.cli.__file__.startswith(os.getcwd()), "another copy of the package was imported"
attnindex.cli.main(["query", "photos.attn", "cat.png", "--json"])
"""


def set_writable(folder: Path, writable: bool) -> None:
    for path in [folder, *folder.rglob("*")]:
        path.chmod((0o555 if path.is_dir() else 0o444) | (0o200 if writable else 0))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        package = Path(attnindex.__file__).parent
        shutil.copytree(package, folder / "attnindex", ignore=shutil.ignore_patterns("__pycache__"))
        with attnindex.Index.open(folder / "photos.attn") as index:
            index.add(data.chelsea(), key="cat")
            index.add(data.coffee(), key="coffee")
        (folder / "photos.attn-lock").unlink(missing_ok=True)
        Image.fromarray(data.chelsea()).save(folder / "cat.png")

        powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
        environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
        set_writable(folder, False)
        try:
            command = [*powerless, sys.executable, "-c", QUERY]
            done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE)
        finally:
            set_writable(folder, True)
    if done.returncode or [hit["key"] for hit in json.loads(done.stdout)] != ["cat", "coffee"]:
        sys.exit(f"the read-only query failed with exit code {done.returncode}: {done.stdout!r}")
    print("read-only: the query was answered")


if __name__ == "__main__":
    main()
