// The line that says that something is busy, empty or has failed.

import { element } from "./dom.js";

const SLOW_WAIT_MS = 1500; // A wait that lasts longer than this is explained.

export class Status {
  node = element("div.status", { role: "status" });
  #timer;

  say(text = "", kind = "") {
    clearTimeout(this.#timer);
    Object.assign(this.node, { className: `status ${kind}`, role: kind === "error" ? "alert" : "status" });
    this.node.replaceChildren(text);
  }

  busy(text, whySlow) {
    this.say(text, "busy");
    if (whySlow) this.#timer = setTimeout(() => this.say(`${text} ${whySlow}`, "busy"), SLOW_WAIT_MS);
  }

  fail(error, retry) {
    this.say(error.message, "error");
    if (!error.refused) this.node.append(element("button", { onclick: retry }, "Try again"));
  }
}
