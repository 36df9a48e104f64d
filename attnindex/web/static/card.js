// A stored image in a grid. Its picture is a link that searches with it.

import { addressOf, boxText, current } from "./address.js";
import { element } from "./dom.js";
import { folderLine, nameLine, shortName } from "./names.js";
import { frame, matchOverlay } from "./picture.js";
import { go } from "./router.js";
import { chance } from "./text.js";

const MIN_SHOWN_CONFIDENCE = 0.01; // Most look-alikes have less, and showing it on each would be noise.

export function fieldList(fields = []) {
  const row = ([name, value]) =>
    element("div", { title: `${name}: ${value}` }, element("dt", {}, name), " ", element("dd", {}, value));
  return fields.length > 0 && element("dl.fields", {}, ...fields.map(row));
}

// `origin` tells this card from any other that the same image could have in the view: see `cardOf`.
export const whyButton = ({ id }, origin) =>
  element("button", { onclick: () => go({ ...current(), why: id, ...origin }) }, "Why?");

// `badge` is text on the picture, `notes` are more lines of the caption, and `buttons` go below it.
export function card(item, { badge, notes = [], buttons = [] } = {}) {
  const href = addressOf({ view: "results", id: item.id, box: boxText(item.searchBox) });
  const ariaLabel = `Search with ${shortName(item.key)}`;
  const score = "score" in item && element("b.score", { title: "Score, from 0 to 1" }, item.score.toFixed(2));
  const confidence = item.confidence >= MIN_SHOWN_CONFIDENCE && `Confidence ${chance(item.confidence)}`;
  const lines = [confidence, ...notes].map((text) => text && element("p", {}, text));
  return element(
    item.verified ? "article.card.verified" : "article.card",
    {},
    element("a.pick", { href, ariaLabel, draggable: false }, frame(item, matchOverlay(item))),
    element("div.caption", {}, score, nameLine(item.key), folderLine(item.key), ...lines, fieldList(item.fields)),
    badge && element("span.badge", {}, badge),
    buttons.length > 0 && element("div.actions", {}, ...buttons),
  );
}
