// A message that floats over the view, so that it is seen wherever the page is scrolled to.

import { $ } from "./dom.js";

// `kind` is "busy", "error" or "note".
export function notify(kind, text) {
  Object.assign($("#notice"), { hidden: false, className: kind });
  Object.assign($("#notice p"), { role: kind === "error" ? "alert" : "status", textContent: text });
}

export function dismiss() {
  $("#notice").hidden = true;
}

$("#notice button").onclick = dismiss;
