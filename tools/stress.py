"""Stress an index with kills, power cuts, damage and crowds. Exits with an error if anything goes wrong.

    python tools/stress.py kills --rounds 1000
    python tools/stress.py power --commits 100
    python tools/stress.py damage --files 2000
    python tools/stress.py crowd --writers 2 --readers 4 --images 1500

The seed fixes the images, the operations, the damage and the delays. The operating system decides the rest.
The writer is that of the installed attnindex, so run it in an edge wheel's environment too.
All but the crowds use the tests' toy preset, whose records are like real ones and cost nothing to make.
"""

import sys
from pathlib import Path

import click

# The checkout itself stays off the path, so that the installed attnindex is the one that is tested.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).resolve().parent))
from stressing import crowd, damage, kills, power

COMMANDS = [kills.kills, power.power, power.recorded_writer, damage.damage, crowd.crowd]

if __name__ == "__main__":
    click.Group(commands=COMMANDS, help=__doc__)()
