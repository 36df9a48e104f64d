// Runs a Python script in Pyodide under Node, as `python` would.
//
// node python.mjs PYODIDE PACKAGES SCRIPT [ARGUMENT...]
//
// PYODIDE is the folder of npm's package. Paths must be absolute: Python sees them under /host.

import path from "node:path";
import { pathToFileURL } from "node:url";

const RUN = `
import runpy, sys
sys.path.insert(0, packages)
sys.argv = command
runpy.run_path(command[0], run_name="__main__")
`;

const [home, packages, ...command] = process.argv.slice(2);
const inside = (argument) => (path.isAbsolute(argument) ? `/host${argument}` : argument);

const { loadPyodide } = await import(pathToFileURL(path.join(home, "pyodide.mjs")));
const pyodide = await loadPyodide();
pyodide.mountNodeFS("/host", "/");
try {
  const globals = pyodide.toPy({ packages: inside(packages), command: command.map(inside) });
  pyodide.runPython(RUN, { globals });
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
