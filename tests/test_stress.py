"""Short runs of tools/stress.py."""

import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[1] / "tools" / "stress.py"


@pytest.mark.parametrize(
    "arguments", [["kills", "--rounds", "12"], ["crowd", "--images", "90"]], ids=lambda a: a[0]
)
def test_stress(arguments):
    run = subprocess.run([sys.executable, TOOL, *arguments], capture_output=True, text=True, timeout=600)
    assert run.returncode == 0 and "check clean" in run.stdout, run.stderr
