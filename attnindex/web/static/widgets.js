// The parts that every view is made of. Text only ever enters the page as text nodes.

import { previewUrl } from "./api.js";

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// A path is shown by its last part, and in full on hover.
export const shortName = (key) => (/^(\/|[a-z]:\\)/i.test(key) && key.split(/[\\/]/).pop()) || key;

export function frame(url, [width, height], box) {
  const image = element("img", { alt: "", loading: "lazy", draggable: false, src: url });
  const node = element("span", { className: "frame" }, image);
  image.onerror = () => {
    image.remove();
    node.classList.add("blank");
  };
  node.style.setProperty("--ratio", width / height);
  drawBox(node, box);
  return node;
}

export function drawBox(node, box) {
  node.querySelector(".box")?.remove();
  if (!box) return;
  const [x0, y0, x1, y1] = box.map((fraction) => 100 * fraction);
  const outline = node.appendChild(element("span", { className: "box" }));
  Object.assign(outline.style, { left: `${x0}%`, top: `${y0}%`, width: `${x1 - x0}%`, height: `${y1 - y0}%` });
}

export function card(item, onPick, actions) {
  const picture = frame(previewUrl(item.id), item.size, item.box);
  return element(
    "article",
    { className: "card" },
    element("button", { className: "pick", ariaLabel: `Search with ${item.key}`, onclick: onPick }, picture),
    element(
      "div",
      { className: "caption" },
      element("div", { className: "name", title: item.key }, shortName(item.key)),
      item.metadata && element("div", { className: "name muted", title: item.metadata }, item.metadata),
      actions,
    ),
  );
}

export function status(kind, text, retry) {
  const button = retry && element("button", { onclick: retry }, "Try again");
  return element("div", { className: `status ${kind}`, role: kind === "error" ? "alert" : "status" }, text, button);
}

// A grid that is filled a page at a time, and is always visibly busy, empty, failed or done.
export class Listing {
  #turn = 0;

  constructor(section) {
    this.section = section;
    this.grid = element("div", { className: "grid" });
    this.status = status("", "");
    this.more = element("button", { className: "more", hidden: true }, "Show more");
    section.append(this.grid, this.status, this.more);
  }

  // Replace the content with a message. An answer that is still on its way is dropped.
  say(kind, text, retry) {
    this.#turn++;
    this.grid.replaceChildren();
    this.#tell(kind, text, retry);
  }

  // `source.load(offset)` gives {items, more}, and `source.render(item)` makes a node.
  async show(source, offset = 0) {
    const turn = ++this.#turn;
    this.grid.classList.toggle("stale", !offset && this.grid.hasChildNodes());
    this.#tell("busy", source.busy);
    try {
      const { items, more } = await source.load(offset);
      if (turn !== this.#turn) return;
      if (!offset) this.grid.replaceChildren();
      this.grid.append(...items.map(source.render));
      this.#tell("", this.grid.hasChildNodes() ? "" : source.empty);
      this.more.hidden = !more;
      this.more.onclick = () => this.show(source, offset + items.length);
    } catch (error) {
      if (turn !== this.#turn) return;
      if (!offset) this.grid.replaceChildren();
      this.#tell("error", error.message, () => this.show(source, offset));
    }
  }

  #tell(kind, text, retry) {
    const next = status(kind, text, retry);
    this.status.replaceWith(next);
    this.status = next;
    this.section.ariaBusy = kind === "busy";
    this.more.hidden = true;
  }
}
