// Fetches the files that sizes.json lists. Content-Length cannot measure progress if the host compresses them.

/** Return each file's bytes by its name. `onProgress` gets the fraction that has arrived. */
export async function download(onProgress) {
  const sizes = await (await get("sizes.json")).json();
  const total = Object.values(sizes).reduce((sum, size) => sum + size);
  let arrived = 0;

  async function read(name) {
    const counter = new TransformStream({
      transform(chunk, output) {
        arrived += chunk.length;
        onProgress(Math.min(arrived / total, 1));
        output.enqueue(chunk);
      },
    });
    const bytes = new Uint8Array(await new Response((await get(name)).body.pipeThrough(counter)).arrayBuffer());
    // The index is exempt, because opening it gives a better message.
    if (name !== "index.attn" && bytes.length !== sizes[name]) throw new Error(`${name} has the wrong size`);
    return [name, bytes];
  }

  return Object.fromEntries(await Promise.all(Object.keys(sizes).map(read)));
}

async function get(name) {
  // A copy in the browser's cache is used only once the host has said that it is current.
  const response = await fetch(new URL(name, import.meta.url), { cache: "no-cache" });
  if (!response.ok) throw new Error(`${name}: ${response.status} ${response.statusText}`);
  return response;
}
