// Requests to the server. Addresses are relative, so each carries the token in the page's own path.
// Every failure is thrown as an Error whose message can be shown as it is. Its `refused` is true if the
// request itself is at fault, so that trying again cannot help.

import { queryString } from "./address.js";

const UNFINISHED = 202;
const SERVER_ERROR = 500;

async function send(path, parameters, init) {
  try {
    const response = await fetch(`api/${path}?${queryString(parameters)}`, init);
    return { status: response.status, body: await response.json() };
  } catch {
    throw new Error("The server does not answer. Is attnindex browse still running?");
  }
}

// Slow work is polled until it is done, and `onProgress` is called with the finished fraction.
export async function request(path, parameters = {}, { onProgress, ...init } = {}) {
  for (;;) {
    const { status, body } = await send(path, parameters, init);
    if (body.error) throw Object.assign(new Error(body.error), { refused: status < SERVER_ERROR });
    if (status !== UNFINISHED) return body;
    if (body.fraction !== null) onProgress?.(body.fraction);
  }
}
