// Facts about the index, fetched anew with each view's content, and the header's summary of them.

import { request } from "./api.js";
import { $ } from "./dom.js";
import { counted } from "./text.js";

// `root` is the common folder of all the files, which is left out when their names are shown.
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
