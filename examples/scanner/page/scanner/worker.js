// Runs search.py in Pyodide. It answers each message of scanner.js with `hits`, or an error's `code`.

import { download } from "./download.js";
import createPyodideModule from "./pyodide.asm.js";
import { loadPyodide } from "./pyodide.js";

// Each call uses a picture at no more than this long side. The browser shrinks a picture faster than Python does.
const MAX_SIDES = { track: 640, query: 1280, detect: 1280 };

let search;
let canvas;

async function open() {
  let files;
  try {
    files = await download((progress) => postMessage({ progress }));
  } catch (error) {
    return { code: "download", detail: String(error) };
  }
  // Pyodide would wait for ever on code that the browser refuses.
  if (!WebAssembly.validate(files["pyodide.asm.wasm"])) return { code: "browser" };
  search = await startPython(files);
  return JSON.parse(search.answer(JSON.stringify({ call: "open", options: {} })));
}

async function startPython(files) {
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

/** Return the bitmap's pixels, with a long side of at most `side`. */
function pixelsOf(bitmap, side) {
  const scale = Math.min(side / Math.max(bitmap.width, bitmap.height), 1);
  const [width, height] = [bitmap.width, bitmap.height].map((length) => Math.round(length * scale) || 1);
  if (canvas?.width !== width || canvas.height !== height) canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.globalCompositeOperation = "copy";
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, width, height);
  return context.getImageData(0, 0, width, height);
}

function run({ call, options, bitmap }) {
  if (!bitmap) return JSON.parse(search.answer(JSON.stringify({ call, options })));
  const { data, width, height } = pixelsOf(bitmap, MAX_SIDES[call]);
  const [across, down] = [bitmap.width / width, bitmap.height / height];
  bitmap.close();
  const answer = JSON.parse(search.answer(JSON.stringify({ call, options, size: [width, height] }), data));
  for (const hit of answer.hits ?? []) hit.outline = hit.outline.map(([x, y]) => [x * across, y * down]);
  return answer;
}

onmessage = async ({ data }) => {
  try {
    postMessage(data.call === "open" ? await open() : run(data));
  } catch (error) {
    postMessage({ code: "failed", detail: String(error) });
  }
};
