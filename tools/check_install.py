"""Install attnindex in a new environment outside the checkout, and run the demo there.

python tools/check_install.py wheel    # the wheel built from the working tree
python tools/check_install.py git      # pip install git+file://..., so the last commit
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*command: str | Path, folder: Path) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(command, cwd=folder, env=environment, check=True)


def requirement(source: str, folder: Path) -> str:
    if source == "git":
        return f"git+{CHECKOUT.as_uri()}"
    run(sys.executable, "-m", "build", "--quiet", "--outdir", folder / "dist", CHECKOUT, folder=folder)
    return str(next((folder / "dist").glob("*.whl")))


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["wheel", "git"])
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        venv.create(folder / "env", with_pip=True)
        scripts = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
        packages = next((folder / "env").rglob("site-packages"))
        empty = megabytes(packages)
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        run(scripts / "python", *install, requirement(source, folder), folder=folder)
        own, total = megabytes(packages / "attnindex"), megabytes(packages) - empty

        data = [CHECKOUT / "attnindex/py.typed", *(CHECKOUT / "attnindex/web/static").iterdir()]
        if missing := [str(path) for path in data if not (packages / path.relative_to(CHECKOUT)).is_file()]:
            sys.exit(f"not in the package: {', '.join(missing)}")
        run(scripts / "attnindex", "demo", folder=folder)
        run(scripts / "attnindex", "check", "attnindex-demo/demo.attn", folder=folder)
        if not (folder / "attnindex-demo/hits.png").is_file():
            sys.exit("the demo saved no picture")
    print(f"{source}: the demo ran; attnindex takes {own:.1f} MB, and {total:.0f} MB with its dependencies")


if __name__ == "__main__":
    main()
