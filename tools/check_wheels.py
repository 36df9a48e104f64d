"""Test the wheels of `make wheels` in new environments, against this Python's attnindex, which uses numba.

python -m tools.check_wheels [--wheels dist] [--only PART...]

It needs an x86-64 Debian with qemu-user-static and wine64, Node with npm, and micromamba. The parts are:
  commands     the command line, with nothing installed but the wheel's dependencies
  answers      JIT and prebuilt give the same hits, in 512 MB and on old processors; both write one file
  arm          the same under qemu for aarch64, with indexes exchanged both ways, and for Android's wheel
  browser      Pyodide under Node gives the JIT's hits and tracks, for the default and mobile presets
  tests        the tests marked `prebuilt`, with no numba, through the wheel's own LMDB
  arm-tests    the tests marked `arm`, with kills and several processes, under qemu for aarch64
  windows      under Wine, the Windows wheel gives the same hits, and passes the tests that touch files
  windows-jit  the same for what pip builds on Windows, with numba and lmdb, but without the slow tests
"""

import argparse
import json
import shlex
import shutil
import sys
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from attnindex import Index
from tools.wheels.environments import (
    JIT,
    Environment,
    android,
    emulated,
    find_wheel,
    install_emulated,
    native,
    pyodide,
)
from tools.wheels.project import CHECKOUT, build_requirements, extra
from tools.wheels.wine import windows, with_wheel

SCENARIO = CHECKOUT / "tools/wheels/scenario.py"
PARTS = ("commands", "answers", "arm", "browser", "tests", "arm-tests", "windows", "windows-jit")
TOLERANCE = 0.001  # Two builds' scores may differ by this much.
# These join the photos. The default preset gets more than its shortlist, so that the browser scans codes too.
SPARE_IMAGES = {"default": 270, "mobile": 20}
HEAVY = ("numba", "llvmlite", "cv2", "scipy", "skimage", "sklearn", "lmdb")
# Processors that qemu imitates, and the level of the library that each must be given.
OLD_PROCESSORS = {"Nehalem": 0, "Haswell": 1}

ARM_STRESS = ["kills --rounds 8", "crowd --images 6 --readers 1"]
TEST_REQUIREMENTS = ["hypothesis", "pytest", *extra("full"), *extra("video"), *extra("web")]
TEST_REQUIREMENTS += ["lmdb"]  # To look into files.
LINUX_TEST_REQUIREMENTS = [*TEST_REQUIREMENTS, *extra("heic"), *extra("mobile"), "scikit-learn"]
LINUX_TEST_REQUIREMENTS += [f"ziglang=={version('ziglang')}"]  # To record writes.
WINDOWS_TESTS = [f"tests/{name}" for name in ("cli", "ingest", "maintenance", "shipping", "store", "sync")]
WINDOWS_TESTS += ["tests/test_released.py", "tests/test_windows.py"]
# Dask is not installed there, and the library that reads the mobile network's file does not load in Wine 8.
WINDOWS_KEYWORDS = "not dask and not mobile"
BUILD_WHEEL = "import sys; from tools.wheels import backend; print(backend.build_wheel(sys.argv[1]))"


def make_pictures(folder: Path) -> None:
    """Write photos to store, one of them twice; changed views of some; and a scene that holds two."""
    names = ["astronaut", "brick", "camera", "chelsea", "coffee", "coins", "page", "rocket"]
    photos = {name: Image.fromarray(getattr(data, name)()).convert("RGB") for name in names}
    for part in ("stored", "queries"):
        (folder / part).mkdir()
    for number, (name, photo) in enumerate(photos.items()):
        photo.save(folder / "stored" / f"{name}.{'png' if number % 2 else 'jpg'}")
    photos["rocket"].reduce(2).save(folder / "stored/rocket-small.jpg")
    for name in ("astronaut", "chelsea", "coffee"):
        view = photos[name].rotate(20, Image.Resampling.BICUBIC).crop((30, 20, 420, 290))
        view.save(folder / "queries" / f"{name}.jpg")
    Image.fromarray(data.colorwheel()).save(folder / "queries/stranger.png")
    scene = Image.fromarray(data.grass()).convert("RGB").resize((720, 480))
    scene.paste(photos["astronaut"].resize((280, 280)), (10, 10))
    scene.paste(photos["coffee"].resize((360, 240)), (340, 220))
    scene.save(folder / "scene.png")


def differences(expected: dict[str, list], given: dict[str, list]) -> tuple[list[str], float]:
    """Return the questions that were answered otherwise, and the largest difference of scores in the rest."""
    wrong, largest = [], 0.0
    for question, hits in expected.items():
        others = given[question]
        gap = max((abs(a - b) for (_, a), (_, b) in zip(hits, others, strict=False)), default=0)
        if [hit for hit, _ in hits] == [hit for hit, _ in others] and gap <= TOLERANCE:
            largest = max(largest, gap)
        else:
            wrong.append(f"{question}: {others}, not {hits}")
    return wrong, largest


def require_same(label: str, index: Path, expected: dict[str, list], given: dict[str, list]) -> None:
    wrong, largest = differences(expected, given)
    if wrong:
        sys.exit("\n".join([f"{label} answers otherwise from {index.name}:", *wrong]))
    print(f"{label}, from {index.name}: the same hits, with scores within {largest:.6f}", flush=True)


class Comparison:
    """Holds the JIT's index and answers, which every other build must repeat."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.index = self.add(JIT, "jit")
        (self.expected,) = json.loads(JIT.run(SCENARIO, "ask", folder, self.index).stdout)
        found = {question: [hit for hit, _ in hits] for question, hits in self.expected.items()}
        sensible = found["astronaut.jpg"][0] == ["astronaut.jpg", True] and len(found["detect"]) == 2
        if not sensible or found["duplicates"] != [["rocket.png", "rocket-small.jpg"]]:
            sys.exit(f"the JIT's own answers are wrong: {found}")

    def add(self, environment: Environment, name: str) -> Path:
        environment.run(SCENARIO, "add", self.folder, self.folder / f"{name}.attn")
        return self.folder / f"{name}.attn"

    def ask(self, label: str, environment: Environment, *indexes: Path, has_files: bool = True) -> None:
        """Compare answers. Where the indexes' paths lead to no files, nothing is a copy."""
        expected = self.expected if has_files else self.expected | {"duplicates": []}
        output = environment.run(SCENARIO, "ask", self.folder, *indexes).stdout
        for index, given in zip(indexes, json.loads(output), strict=True):
            require_same(label, index, expected, given)


def check_turns(builds: dict[str, Environment], path: Path) -> None:
    """Have the builds write one file in turn, each removing an image of the one before."""
    turns = [(f"{name} {lap}", build) for lap in "ab" for name, build in builds.items()]
    for name, build in turns:
        keys = json.loads(build.run(SCENARIO, "turn", name, path).stdout)
    if keys != sorted([*(f"{name} 0" for name, _ in turns), f"{turns[-1][0]} 1"]):
        sys.exit(f"after taking turns, the index holds {keys}")
    print(f"{', '.join(builds)}: wrote one file in turn", flush=True)


def check_commands(prebuilt: Environment, folder: Path) -> None:
    if present := [name for name in HEAVY if (prebuilt.packages / name).exists()]:
        sys.exit(f"the wheel brought in {', '.join(present)}")
    lines = [
        "--version",
        "warmup",
        "sync cli.attn stored",
        "add cli.attn scene.png",
        "query cli.attn queries/coffee.jpg --html hits.html",
        "detect cli.attn scene.png",
        f"similar cli.attn {folder / 'scene.png'}",
        "duplicates cli.attn",
        "export cli.attn shipped.attn",
        f"remove cli.attn {folder / 'scene.png'}",
        "export cli.attn shipped.patch --since shipped.attn",
        "merge shipped.attn shipped.patch",
        "rebuild cli.attn",
        "compact cli.attn",
        "backup cli.attn backup.attn",
        "repair backup.attn repaired.attn",
        "check repaired.attn",
    ]
    for line in lines:
        if "Compiling" in prebuilt.run("-m", "attnindex", *line.split(), folder=folder).stderr:
            sys.exit(f"`attnindex {line}` compiled a kernel")

    def expect_one_line(line: str, message: str) -> None:
        done = prebuilt.run("-m", "attnindex", *line.split(), folder=folder, check=False)
        if not done.returncode or message not in done.stderr or len(done.stderr.splitlines()) != 1:
            sys.exit(f"`attnindex {line}` should say `{message}` in one line, and said:\n{done.stderr}")

    for line in ("add roi.attn scene.png --preset roi", "demo"):
        expect_one_line(line, "pip install 'attnindex[full]'")
    source = prebuilt.packages / "attnindex/errors.py"
    original = source.read_bytes()
    source.write_bytes(original + b"# Changed.\n")
    expect_one_line("query cli.attn scene.png", "is not the file that they were built from")
    source.write_bytes(original)
    print(f"commands: {len(lines)} ran, in {prebuilt.megabytes():.0f} MB of packages", flush=True)


def check_answers(prebuilt: Environment, comparison: Comparison) -> None:
    small = prebuilt.under("prlimit", f"--as={512 << 20}")
    index = comparison.add(small, "x86-64")
    comparison.ask("x86-64 in 512 MB", small, comparison.index, index)
    comparison.ask("the JIT", JIT, index)
    check_turns({"x86-64": prebuilt, "the JIT": JIT}, comparison.folder / "turns.attn")
    level = "from attnindex.jit.kernels import prebuilt_library; print(prebuilt_library().level)"
    for name, expected in OLD_PROCESSORS.items():
        old = prebuilt.under("qemu-x86_64-static", "-cpu", name)
        if (chosen := int(old.run("-c", level).stdout)) != expected:
            sys.exit(f"{name} was given level {chosen}, not {expected}")
        comparison.ask(f"{name} under qemu", old, comparison.add(old, name))


def check_arm(arm: Environment, phone: Environment, prebuilt: Environment, comparison: Comparison) -> None:
    index = comparison.add(arm, "aarch64")
    comparison.ask("aarch64", arm, comparison.index, index)
    comparison.ask("x86-64", prebuilt, index)
    comparison.ask("the JIT", JIT, index)
    comparison.ask("the Android wheel on glibc", phone, comparison.index)
    check_turns({"aarch64": arm, "Android": phone, "the JIT": JIT}, comparison.folder / "arm-turns.attn")


def check_browser(browser: Environment, folder: Path) -> None:
    arrays = {path.stem: np.asarray(Image.open(path)) for path in (folder / "queries").iterdir()}
    arrays["grey"] = arrays["coffee"][..., 1]
    arrays["translucent"] = np.dstack([arrays["astronaut"], arrays["grey"] | 224])
    np.savez(folder / "arrays.npz", scene=Image.open(folder / "scene.png"), **arrays)
    cells = np.random.default_rng(0).integers(0, 256, (max(SPARE_IMAGES.values()), 6, 8, 3), np.uint8)
    spare = [(f"spare {n}", each, {"spare": n > 9, "shelf": n % 7}) for n, each in enumerate(cells)]
    indexes = [folder / f"{preset}.attn" for preset in SPARE_IMAGES]
    for path in indexes:
        with Index.open(path, preset=path.stem) as index:
            index.sync(folder / "stored", workers=1)
            index.add_many(spare[: SPARE_IMAGES[path.stem]], workers=1)
    jit, given = (
        json.loads(each.run(SCENARIO, "arrays", folder, *indexes).stdout) for each in (JIT, browser)
    )
    for path, expected, answers in zip(indexes, jit, given, strict=True):
        if {name for (name, _), _ in expected["frame 9"]} != {"astronaut.jpg", "coffee.jpg"}:
            sys.exit(f"the JIT's own tracks are wrong: {expected['frame 9']}")
        require_same("Pyodide", path, expected, answers)


def copy_tests(folder: Path) -> None:
    """Copy what the tests need, but not the package, so that they import the installed one."""
    for part in ("tests", "bench", "docs", "tools"):
        shutil.copytree(CHECKOUT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(CHECKOUT / "pyproject.toml", folder)


def run_tests(environment: Environment, arguments: list[str], folder: Path) -> None:
    """Run pytest and print its summary. If a test fails, exit with all of the output."""
    output = environment.run("-m", "pytest", "-q", *arguments, folder=folder).stdout
    print(output.splitlines()[-1], flush=True)


def run_marked(environment: Environment, marks: str, folder: Path) -> None:
    """Run the tests with these marks. This Python finds their files, since it can import all the others."""
    listed = JIT.run("-m", "pytest", "--collect-only", "-q", "-m", marks, folder=CHECKOUT).stdout
    files = sorted({line.partition("::")[0] for line in listed.splitlines() if "::" in line})
    run_tests(environment, ["--require-all", "-m", marks, *files], folder)


def check_arm_tests(arm: Environment, folder: Path) -> None:
    install_emulated(arm.packages, "hypothesis", "lmdb", "pytest")
    # The tests start `sys.executable`, which Python takes from the name that it is started under.
    launcher = arm.packages.with_name("python")
    qemu, *rest = arm.python
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join([qemu, "-0", str(launcher), *rest])} "$@"\n')
    launcher.chmod(0o755)
    arm = replace(arm, python=(str(launcher),))
    run_marked(arm, "arm", folder)
    arm = arm.with_variables(PYTHONPATH=f"{arm.packages}:{folder}")  # This adds the copy of tools/.
    for line in ARM_STRESS:
        print(arm.run("-m", "tools.stress", *line.split(), folder=folder).stdout, end="", flush=True)


def check_tests(prebuilt: Environment, folder: Path) -> None:
    prebuilt.install(*LINUX_TEST_REQUIREMENTS)
    if (prebuilt.packages / "numba").exists():
        sys.exit("the tests' requirements brought in numba")
    run_marked(prebuilt, "prebuilt and not jit", folder)


def check_windows(label: str, build: Environment, marks: str, comparison: Comparison) -> None:
    index = comparison.add(build, label)
    comparison.ask(label, build, comparison.index, index)
    comparison.ask("the JIT", JIT, index, has_files=False)
    run_tests(build, ["-m", marks, "-k", WINDOWS_KEYWORDS, *WINDOWS_TESTS], comparison.folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--wheels", type=Path, default=CHECKOUT / "dist")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    parts = set(arguments.only)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        make_pictures(folder)
        if "browser" in parts:
            check_browser(pyodide(find_wheel(arguments.wheels, "pyodide"), folder / "pyodide"), folder)
        if parts & {"commands", "answers", "arm", "tests"}:
            prebuilt = native(find_wheel(arguments.wheels), folder / "x86-64")
        if "commands" in parts:
            check_commands(prebuilt, folder)
        if parts & {"answers", "arm", "windows", "windows-jit"}:
            comparison = Comparison(folder)
        if "answers" in parts:
            check_answers(prebuilt, comparison)
        if parts & {"arm", "arm-tests"}:
            arm = emulated(find_wheel(arguments.wheels, "linux-aarch64"), folder / "aarch64")
        if "arm" in parts:
            phone = android(arm, find_wheel(arguments.wheels, "android-arm64"), folder / "android")
            check_arm(arm, phone, prebuilt, comparison)
        copy_tests(folder)
        if "tests" in parts:
            check_tests(prebuilt, folder)
        if "arm-tests" in parts:
            check_arm_tests(arm, folder)
        if parts & {"windows", "windows-jit"}:
            with windows(folder / "wine", *TEST_REQUIREMENTS, *build_requirements()) as python:
                if "windows" in parts:
                    wheel = find_wheel(arguments.wheels, "windows-x86_64")
                    build = with_wheel(python, wheel, folder / "windows")
                    check_windows("Windows", build, "not jit", comparison)
                if "windows-jit" in parts:
                    built = python.with_variables(PYTHONPATH=CHECKOUT).run("-c", BUILD_WHEEL, folder)
                    build = with_wheel(python, folder / built.stdout.strip(), folder / "windows-jit")
                    check_windows("Windows with numba", build, "not slow", comparison)


if __name__ == "__main__":
    main()
