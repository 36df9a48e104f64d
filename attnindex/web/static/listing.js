// A view's content, filled a page at a time. It is always visibly busy, empty, failed or done.
//
// A source has:
//   load(next, options)     gives {items, next}. `next` has the parameters that ask for a further page, and is null
//                           before the first and after the last. `options` are those of a request.
//   render(item)            makes an item's node
//   layout                  nodes to show in place of the one grid; `render` then puts each item where it belongs
//   busy, whySlow, empty    what to say while loading, when that takes long, and when there is nothing
//   placedAbove(count)      what to say when a further page has put items before those that were there

import { current } from "./address.js";
import { element } from "./dom.js";
import { loadInfo } from "./info.js";
import { notify } from "./notice.js";
import { amend, go } from "./router.js";
import { Status } from "./status.js";
import { percent } from "./text.js";

const isAfter = (node, other) => other.compareDocumentPosition(node) === Node.DOCUMENT_POSITION_FOLLOWING;

export class Listing {
  #content = element("div.content");
  #status = new Status();
  #more = element("button.more", { hidden: true }, "Show more");
  #section;
  #pages; // This counts the pages that are shown.
  #next; // These parameters request the next page.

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

  // Shows as many pages as the address says. The old content stays, dimmed, until the first arrives.
  async show(source, signal) {
    const wanted = Number(current().pages) || 1;
    [this.#pages, this.#next] = [0, null];
    this.#content.inert = this.#more.hidden = true;
    do {
      const items = await this.#load(source, signal);
      if (!items) return;
      this.#add(source, items);
    } while (this.#next && this.#pages < wanted);
  }

  // Returns the items of one more page, or nothing if it failed or is no longer wanted.
  async #load(source, signal) {
    const onProgress = (fraction) => signal.aborted || this.#status.busy(`${source.busy} ${percent(fraction)}`);
    this.#section.ariaBusy = true;
    this.#status.busy(source.busy, source.whySlow);
    this.#more.onclick = null;
    const answer = await source.load(this.#next, { signal, onProgress }).catch((error) => ({ error }));
    if (signal.aborted) return;
    loadInfo(); // The index may have changed, and the header must agree with what is shown.

    const showMore = () => this.#showMore(source, signal);
    this.#section.ariaBusy = this.#content.inert = false;
    this.#more.hidden = !answer.next;
    this.#more.onclick = showMore;
    if (answer.error) {
      if (!this.#pages) this.#content.replaceChildren();
      this.#status.fail(answer.error, this.#pages ? showMore : () => go(current(), { replace: true }));
      return;
    }
    this.#next = answer.next;
    return answer.items;
  }

  // Shows a page's items, and returns their nodes.
  #add(source, items) {
    if (!this.#pages) this.#content.replaceChildren(...(source.layout ?? [element("div.grid")]));
    const nodes = items.map((item) => source.render(item));
    if (!source.layout) this.#content.firstChild.append(...nodes);
    this.#status.say(this.#pages || nodes.length ? "" : source.empty);
    this.#pages++;
    return nodes;
  }

  // The last card stays where it is on the screen, and the focus moves to the first link after it.
  async #showMore(source, signal) {
    const items = await this.#load(source, signal);
    if (signal.aborted) return;
    if (!items) return this.#status.node.querySelector("button")?.focus();
    const last = [...this.#content.querySelectorAll(".card")].at(-1) ?? this.#content;
    const { top } = last.getBoundingClientRect();
    const above = this.#add(source, items).filter((node) => isAfter(last, node));
    if (above.length) notify("note", source.placedAbove(above.length));
    scrollBy(0, last.getBoundingClientRect().top - top);
    const following = [...this.#content.querySelectorAll("a")].find((link) => isAfter(link, last));
    (following ?? last.querySelector("a"))?.focus({ preventScroll: true });
    amend({ pages: this.#pages });
  }
}
