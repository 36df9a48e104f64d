// Fetches the runtime and the index. Content-Length cannot measure progress if the host compresses them.

// Each address is spelt out, because that is how a bundler learns which files to copy, and where it put them.
const SIZES = new URL("./sizes.json", import.meta.url);
const FILES = {
  "pyodide.asm.wasm": new URL("./pyodide.asm.wasm", import.meta.url),
  "pyodide-lock.json": new URL("./pyodide-lock.json", import.meta.url),
  "python_stdlib.zip": new URL("./python_stdlib.zip", import.meta.url),
  "packages.zip": new URL("./packages.zip", import.meta.url),
  "search.py": new URL("./search.py", import.meta.url),
  "index.attn": new URL("./index.attn", import.meta.url),
};
const SCRIPTS = [new URL("./pyodide.js", import.meta.url), new URL("./pyodide.asm.js", import.meta.url)];

/** Return each file's bytes by its name, and Pyodide's code. `onProgress` gets 1 only once all has arrived. */
export async function download(onProgress) {
  // Pyodide's code refers to its own variables by name, so a bundler must copy it and not rewrite it.
  const scripts = SCRIPTS.map((address) => import(/* @vite-ignore */ /* webpackIgnore: true */ address.href));
  const [files, { loadPyodide }, emscripten] = await Promise.all([readFiles(onProgress), ...scripts]);
  onProgress(1);
  return [files, { loadPyodide, createPyodideModule: emscripten.default }];
}

async function readFiles(onProgress) {
  const sizes = await (await get(SIZES)).json().catch((error) => Promise.reject(new Error(`sizes.json: ${error}`)));
  const total = Object.keys(FILES).reduce((sum, name) => sum + sizes[name], 0);
  let arrived = 0;

  async function read([name, address]) {
    const counter = new TransformStream({
      transform(chunk, output) {
        arrived += chunk.length;
        onProgress(Math.min(arrived / total, 0.99));
        output.enqueue(chunk);
      },
    });
    const bytes = new Uint8Array(await new Response((await get(address)).body.pipeThrough(counter)).arrayBuffer());
    // The index is exempt, because opening it gives a better message.
    if (name !== "index.attn" && bytes.length !== sizes[name]) throw new Error(`${name} has the wrong size`);
    return [name, bytes];
  }

  return Object.fromEntries(await Promise.all(Object.entries(FILES).map(read)));
}

async function get(address) {
  // A copy in the browser's cache is used only once the host has said that it is current.
  const response = await fetch(address, { cache: "no-cache" });
  if (!response.ok) throw new Error(`${address}: ${response.status} ${response.statusText}`);
  return response;
}
