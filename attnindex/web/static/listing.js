// A view's content, filled a page at a time. It is always visibly busy, empty, failed or done.
//
// A source has:
//   load(page, options)     gives {items, more}; pages count from 0, and `options` are those of a request
//   render(item, position)  makes an item's node
//   layout                  nodes to show in place of the one grid; `render` then puts each item where it belongs
//   busy, whySlow, empty    what to say while loading, when that takes long, and when there is nothing

import { current } from "./address.js";
import { element } from "./dom.js";
import { amend, go } from "./router.js";
import { Status } from "./status.js";
import { percent } from "./text.js";

export class Listing {
  #content = element("div.content");
  #status = new Status();
  #more = element("button.more", { hidden: true }, "Show more");
  #section;

  constructor(section) {
    this.#section = section;
    section.append(this.#content, this.#status.node, this.#more);
  }

  say(text) {
    this.#content.replaceChildren();
    this.#status.say(text);
    this.#more.hidden = true;
    this.#section.ariaBusy = false;
  }

  // Shows as many pages as the address says. What was there stays, dimmed, until the first arrives.
  async show(source, signal) {
    const pages = Number(current().pages) || 1;
    this.#content.inert = this.#more.hidden = true;
    for (let page = 0; page < pages; page++) {
      if (!(await this.#load(source, page, signal)) || this.#more.hidden) break;
    }
  }

  // Returns the new nodes, or nothing if the page failed or is no longer wanted.
  async #load(source, page, signal) {
    const onProgress = (fraction) => signal.aborted || this.#status.busy(`${source.busy} ${percent(fraction)}`);
    this.#section.ariaBusy = true;
    this.#status.busy(source.busy, source.whySlow);
    this.#more.onclick = null;
    const answer = await source.load(page, { signal, onProgress }).catch((error) => ({ error }));
    if (signal.aborted) return;

    const showMore = (next) => () => this.#showMore(source, next, signal);
    this.#section.ariaBusy = this.#content.inert = false;
    this.#more.hidden = !answer.more;
    this.#more.onclick = showMore(page + 1);
    if (page === 0) this.#content.replaceChildren();
    if (answer.error) {
      this.#status.fail(answer.error, page ? showMore(page) : () => go(current(), { replace: true }));
      return;
    }
    if (page === 0) this.#content.append(...(source.layout ?? [element("div.grid")]));
    const nodes = answer.items.map((item, position) => source.render(item, position));
    if (!source.layout) this.#content.firstChild.append(...nodes);
    this.#status.say(page || nodes.length ? "" : source.empty);
    return nodes;
  }

  async #showMore(source, page, signal) {
    const nodes = await this.#load(source, page, signal);
    if (signal.aborted) return;
    if (nodes) amend({ pages: page + 1 });
    (nodes?.[0] ?? this.#status.node).querySelector("a, button")?.focus();
  }
}
