"""Short runs of tools/stress."""

import os
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.prebuilt


@pytest.mark.parametrize(
    "arguments",
    [
        "kills --rounds 16",
        "power --commits 10 --subsets 1",
        "damage --files 20",
        "damage --files 8 --page-size 16384",
        "crowd --images 60",
    ],
)
@pytest.mark.slow
def test_stress(arguments):
    if arguments.startswith("power"):
        pytest.importorskip("ziglang", reason="needs the wheels extra")
    run = subprocess.run(
        [sys.executable, "-m", "tools.stress", *arguments.split()],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0 and "check clean" in run.stdout, run.stderr
