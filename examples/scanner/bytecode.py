"""Replace the Python source in some folders with bytecode. It runs in Pyodide, while the site is built.

A browser caches no bytecode, and would otherwise spend most of each start on compiling.
"""

import py_compile
import sys
from pathlib import Path

UNDATED = py_compile.PycInvalidationMode.UNCHECKED_HASH  # This makes builds reproducible.

for folder in map(Path, sys.argv[1:]):
    for source in sorted(folder.rglob("*.py")):
        name = source.relative_to(folder).as_posix()
        py_compile.compile(str(source), f"{source}c", name, doraise=True, invalidation_mode=UNDATED)
        source.unlink()
