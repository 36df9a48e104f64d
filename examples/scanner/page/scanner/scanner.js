// Searches an attnindex index in a worker. This folder is all that a web app needs: see the README.

const MESSAGES = {
  browser: "This browser is too old for the scanner.",
  download: "The scanner could not be downloaded. Check the connection, and try again.",
  index: "The catalogue is damaged, and cannot be searched.",
  picture: "This picture cannot be read.",
  option: "The scanner was given a wrong option.",
  closed: "The scanner has been closed.",
  failed: "The scanner has stopped working.",
};

/** Every call rejects with this error. `message` is for people, `code` for programs, and `cause` for the log. */
export class ScannerError extends Error {
  name = "ScannerError";

  constructor(code, cause) {
    super(MESSAGES[code], { cause });
    this.code = code;
  }
}

/** Load the search and its index. `onProgress` gets the fraction that has been downloaded, from 0 to 1. */
export async function openScanner({ onProgress = () => {} } = {}) {
  if (!globalThis.WebAssembly || !globalThis.OffscreenCanvas) throw new ScannerError("browser");
  const client = new WorkerClient(onProgress);
  try {
    await client.ask("open");
  } catch (error) {
    client.end(error);
    throw error;
  }
  const searchMethod = (call) => async (picture, options) => client.ask(call, options, await bitmapOf(picture));
  return {
    track: searchMethod("track"),
    detect: searchMethod("detect"),
    query: searchMethod("query"),
    reset: async () => void (await client.ask("reset")),
    close: () => client.end(new ScannerError("closed")),
  };
}

async function bitmapOf(picture) {
  try {
    return await createImageBitmap(picture);
  } catch (error) {
    throw new ScannerError("picture", error);
  }
}

/** Holds the worker and the queue of pending calls, which the worker answers in order. */
class WorkerClient {
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  #waiting = [];
  #ended = null;

  constructor(onProgress) {
    this.#worker.onmessage = ({ data }) => {
      if ("progress" in data) onProgress(data.progress);
      else if ("code" in data) this.#waiting.shift()?.reject(new ScannerError(data.code, data.detail));
      else this.#waiting.shift()?.resolve(data.hits);
    };
    // The worker catches its own errors, so this one means that a script failed to load or to parse.
    this.#worker.onerror = ({ message }) => this.end(new ScannerError(message ? "browser" : "download", message));
  }

  ask(call, options = {}, bitmap = null) {
    return new Promise((resolve, reject) => {
      if (this.#ended) throw this.#ended;
      try {
        this.#worker.postMessage({ call, options, bitmap }, bitmap ? [bitmap] : []);
      } catch (error) {
        throw new ScannerError("option", error); // A function, say, cannot be sent to a worker.
      }
      this.#waiting.push({ resolve, reject });
    });
  }

  end(error) {
    this.#ended ??= error;
    this.#worker.terminate();
    for (const { reject } of this.#waiting.splice(0)) reject(error);
  }
}
