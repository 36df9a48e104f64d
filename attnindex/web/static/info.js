// What the server says of the index when the page loads, and the header's line about it.

import { request } from "./api.js";
import { $ } from "./dom.js";
import { counted } from "./text.js";

// `root` is the folder that holds all the files, and so tells none from another.
export const info = { root: "", maxFileBytes: Infinity };

export async function loadInfo() {
  try {
    Object.assign(info, await request("info"));
  } catch {
    return; // The view will fail too, and say why.
  }
  document.title = `${info.name} – attnindex`;
  $("#summary").textContent = `${info.name} · ${counted(info.count, "image")} · preset ${info.preset}`;
}
