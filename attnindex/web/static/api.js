// Requests to the server. Addresses are relative, so each carries the token in the page's own path.

async function send(path, init) {
  let response;
  try {
    response = await fetch(`api/${path}`, init);
  } catch {
    throw new Error("The server does not answer. Is attnindex browse still running?");
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? `The server answered ${response.status} ${response.statusText}.`);
}

export async function get(path, parameters = {}) {
  return (await send(`${path}?${new URLSearchParams(parameters)}`)).json();
}

export function post(path, options, file) {
  const body = new FormData();
  body.set("options", JSON.stringify(options));
  if (file) body.set("file", file);
  return send(path, { method: "POST", body });
}

export function previewUrl(id) {
  return `api/preview?${new URLSearchParams({ id })}`;
}
