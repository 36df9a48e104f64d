// Requests to the server. Addresses are relative, so each carries the token in the page's own path.
// Whatever goes wrong is thrown as an Error whose message can be shown as it is.

import { queryString } from "./address.js";

const UNFINISHED = 202;

async function send(path, parameters, init) {
  try {
    const response = await fetch(`api/${path}?${queryString(parameters)}`, init);
    return { status: response.status, body: await response.json() };
  } catch {
    throw new Error("The server does not answer. Is attnindex browse still running?");
  }
}

// Slow work is asked for again and again, and `onProgress` hears what fraction of it is done.
export async function request(path, parameters = {}, { onProgress, ...init } = {}) {
  for (;;) {
    const { status, body } = await send(path, parameters, init);
    if (body.error) throw new Error(body.error);
    if (status !== UNFINISHED) return body;
    if (body.fraction !== null) onProgress?.(body.fraction);
  }
}
