"""Replace the Python source in a folder with bytecode, which starts faster. It runs in Pyodide."""

import py_compile
import sys
from pathlib import Path

folder = Path(sys.argv[1])
for source in sorted(folder.rglob("*.py")):
    py_compile.compile(
        str(source),
        str(source.with_suffix(".pyc")),
        dfile=source.relative_to(folder).as_posix(),
        doraise=True,
        invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,  # It then holds no date.
    )
    source.unlink()
