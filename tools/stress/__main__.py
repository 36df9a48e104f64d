"""Stress an index with kills, power cuts, damage and concurrent use. Any fault gives an exit code of 1.

    python -m tools.stress kills --rounds 1000
    python -m tools.stress power --commits 100
    python -m tools.stress damage --files 2000
    python -m tools.stress crowd --writers 2 --readers 4 --images 1500

The seed fixes the images, the operations, the damage and the delays. The operating system decides the rest.
The writer is that of the installed attnindex, so run it in an environment with a prebuilt wheel too.
All commands except `crowd` use the tests' toy preset, whose records are realistic and cost nothing to make.
"""

import click

from tools.stress import crowd, damage, kills, power

COMMANDS = [kills.kills, power.power, power.recorded_writer, damage.damage, crowd.crowd]

if __name__ == "__main__":
    click.Group(commands=COMMANDS, help=__doc__)()
