"""Install attnindex as a newcomer does, in a new environment on Linux, and use it there.

python -m tools.check_install checkout  # pip install of this folder
python -m tools.check_install sdist     # of an sdist that is built from it
python -m tools.check_install git       # of git+file://..., so the last commit
"""

import argparse
import shlex
import sys
import tempfile
import time
from pathlib import Path

from tools.wheels import backend, project
from tools.wheels.environments import Environment, native
from tools.wheels.project import CHECKOUT

MAX_MEGABYTES = 120
FIRST_USE = """
import sys, attnindex
index = attnindex.Index.open(sys.argv[1])
index.add(sys.argv[2])
assert index.query(sys.argv[2], verified=True) and "numba" not in sys.modules
print(attnindex.__file__)
"""


def requirement(source: str, folder: Path) -> Path | str:
    if source == "sdist":
        return folder / backend.build_sdist(str(folder))
    return f"git+{CHECKOUT.as_uri()}" if source == "git" else CHECKOUT


def check_first_use(installed: Environment, folder: Path, *, in_checkout: bool) -> None:
    """Python imports the checkout's source if it starts there, and must then find the installed library."""
    code = "import os, sys; sys.path.insert(0, os.getcwd())" + FIRST_USE
    index, start = folder / f"{in_checkout}.attn", CHECKOUT if in_checkout else folder
    imported = installed.run("-c", code, index, CHECKOUT / "docs/hits.jpg", folder=start).stdout
    if not Path(imported.strip()).is_relative_to(CHECKOUT if in_checkout else installed.packages):
        sys.exit(f"another copy was imported: {imported}")


def check_demo(installed: Environment, folder: Path) -> None:
    """The demo names the command that installs its extra, and runs after that command."""
    refusal = installed.run("-m", "attnindex", "demo", folder=folder, check=False).stderr
    installed.install(*shlex.split(refusal.partition("pip install")[2]))
    script = Path(installed.python[-1]).with_name("attnindex")
    installed.run(script, "demo", folder=folder)
    installed.run(script, "check", "attnindex-demo/demo.attn", folder=folder)
    if not (folder / "attnindex-demo/hits.png").is_file():
        sys.exit("the demo saved no picture")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", choices=["checkout", "sdist", "git"])
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory() as name:
        folder, start = Path(name), time.monotonic()
        installed = native(requirement(source, folder), folder / "environment")
        seconds, megabytes = time.monotonic() - start, installed.megabytes()
        if megabytes > MAX_MEGABYTES:
            sys.exit(f"the install takes {megabytes:.0f} MB, and may take {MAX_MEGABYTES}")
        missing = [name for name in project.files("attnindex") if not (installed.packages / name).is_file()]
        if missing:
            sys.exit(f"not in the package: {', '.join(missing)}")
        check_first_use(installed, folder, in_checkout=False)
        check_first_use(installed, folder, in_checkout=True)
        check_demo(installed, folder)
    print(f"{source}: installed in {seconds:.0f} s, and takes {megabytes:.0f} MB with its dependencies")


if __name__ == "__main__":
    main()
