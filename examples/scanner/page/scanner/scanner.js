// Searches an attnindex index in a worker. This folder is all that a web app needs: see the README.

import { ScannerError } from "./errors.js";
import { readPicture } from "./pictures.js";

export { ScannerError };

const MAX_FRAME_SIDE = 640; // The tracker uses no more of a frame than this long side.
const MAX_SILENCE_MS = 15_000; // A download that brings nothing for this long has stalled,
const DOWNLOAD_ATTEMPTS = 2; // and is begun again. The browser's cache has the files that were complete.

/** Load the search and its index. `onProgress` gets the fraction that has been downloaded, from 0 to 1. */
export async function openScanner({ onProgress = () => {} } = {}) {
  if (!globalThis.WebAssembly || !globalThis.OffscreenCanvas) throw new ScannerError("browser");
  let furthest = 0;
  const client = await openClient((fraction) => onProgress((furthest = Math.max(furthest, fraction))));
  const search = (call, maxSide) => async (picture, options) =>
    client.ask(call, options, await readPicture(picture, maxSide));
  return {
    track: search("track", MAX_FRAME_SIDE),
    identify: search("identify"),
    detect: search("detect"),
    query: search("query"),
    reset: async () => void (await client.ask("reset")),
    close: () => client.end(new ScannerError("closed")),
  };
}

async function openClient(onProgress) {
  for (let attempt = 1; ; attempt++) {
    const client = new WorkerClient(onProgress);
    try {
      await client.ask("open");
      return client;
    } catch (error) {
      client.end(error);
      if (error.code !== "download" || attempt === DOWNLOAD_ATTEMPTS) throw error;
    }
  }
}

/** Holds the worker and the queue of pending calls, which the worker answers in order. */
class WorkerClient {
  #worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  #waiting = [];
  #ended = null;
  #stallTimer;

  constructor(onProgress) {
    this.#worker.onmessage = ({ data }) => {
      clearTimeout(this.#stallTimer);
      if (data.progress < 1) this.#expectProgress();
      if ("progress" in data) onProgress(data.progress);
      else if ("code" in data) this.#waiting.shift()?.reject(new ScannerError(data.code, data.detail));
      else this.#waiting.shift()?.resolve(data.result);
    };
    // The worker catches its own errors, so this one means that a script failed to load or to parse.
    this.#worker.onerror = ({ message }) => this.end(new ScannerError(message ? "browser" : "download", message));
    this.#expectProgress();
  }

  #expectProgress() {
    this.#stallTimer = setTimeout(() => this.end(new ScannerError("download", "it has stalled")), MAX_SILENCE_MS);
  }

  ask(call, options = {}, picture = null) {
    return new Promise((resolve, reject) => {
      if (this.#ended) throw this.#ended;
      try {
        JSON.stringify(options); // Python gets them as JSON.
        this.#worker.postMessage({ call, options, picture }, picture ? [picture.bitmap] : []);
      } catch (error) {
        throw new ScannerError("option", error); // A function or a BigInt, say, cannot be sent.
      }
      this.#waiting.push({ resolve, reject });
    });
  }

  end(error) {
    this.#ended ??= error;
    clearTimeout(this.#stallTimer);
    this.#worker.terminate();
    for (const { reject } of this.#waiting.splice(0)) reject(error);
  }
}
