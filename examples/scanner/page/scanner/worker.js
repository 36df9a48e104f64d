// Runs search.py in Pyodide. It answers each message of scanner.js with a `result`, or an error's `code`.

import { download } from "./download.js";
import { fitted } from "./pictures.js";

let search;
let canvas;

async function open() {
  let files, pyodideCode;
  try {
    [files, pyodideCode] = await download((progress) => postMessage({ progress }));
  } catch (error) {
    return { code: error instanceof SyntaxError ? "browser" : "download", detail: String(error) };
  }
  // Pyodide would wait for ever on code that the browser refuses.
  if (!WebAssembly.validate(files["pyodide.asm.wasm"])) return { code: "browser" };
  search = await startPython(files, pyodideCode);
  return JSON.parse(search.answer(JSON.stringify({ call: "open", options: {} })));
}

async function startPython(files, { loadPyodide, createPyodideModule }) {
  // From here on the worker has no network. Pyodide fetches its own files, and is served the downloaded ones.
  self.fetch = async (url) => {
    const name = String(url).split("/").pop();
    const type = name.endsWith(".wasm") ? "application/wasm" : "application/octet-stream";
    return new Response(files[name], { status: name in files ? 200 : 404, headers: { "Content-Type": type } });
  };
  const pyodide = await loadPyodide({ indexURL: new URL("./", location).href, createPyodideModule });
  pyodide.unpackArchive(files["packages.zip"], "zip", { extractDir: pyodide.sitePackages });
  pyodide.FS.writeFile("/index.attn", files["index.attn"], { canOwn: true });
  pyodide.runPython(new TextDecoder().decode(files["search.py"]));
  for (const name of Object.keys(files)) delete files[name]; // Otherwise `fetch` would keep them in memory.
  return pyodide.runPython("ScannerBackend('/index.attn')");
}

/** Return the bitmap's pixels, with a long side of at most `maxSide`. The browser shrinks faster than Python. */
function pixelsOf(bitmap, maxSide) {
  const [width, height] = fitted([bitmap.width, bitmap.height], maxSide);
  if (canvas?.width !== width || canvas.height !== height) canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.globalCompositeOperation = "copy";
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, width, height);
  return context.getImageData(0, 0, width, height);
}

function run({ call, options, picture }) {
  if (!picture) return JSON.parse(search.answer(JSON.stringify({ call, options })));
  const { bitmap, size, maxSide } = picture;
  const { data, width, height } = pixelsOf(bitmap, maxSide);
  bitmap.close();
  return JSON.parse(search.answer(JSON.stringify({ call, options, size: [width, height], fullSize: size }), data));
}

onmessage = async ({ data }) => {
  try {
    postMessage(data.call === "open" ? await open() : run(data));
  } catch (error) {
    postMessage({ code: "failed", detail: String(error) });
  }
};
