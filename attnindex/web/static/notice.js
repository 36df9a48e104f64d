// A message in a row of its own below the header, where it is visible at any scroll position and covers no
// control. An open dialog hides the page, and shows the message below its own header.

import { $ } from "./dom.js";

const notice = $("#notice");

// `kind` is "busy", "error" or "note".
export function notify(kind, text) {
  ($("dialog[open] header") ?? $("body > header")).append(notice);
  Object.assign(notice, { hidden: false, className: kind });
  Object.assign($("#notice p"), { role: kind === "error" ? "alert" : "status", textContent: text });
}

export function dismiss() {
  notice.hidden = true;
}

$("#notice button").onclick = dismiss;
