// A stored image in a grid. Its picture is a link that searches with it.

import { addressOf, boxText } from "./address.js";
import { element } from "./dom.js";
import { frame, matchOverlay } from "./picture.js";
import { percent, shortName } from "./text.js";

// A name that is too long loses its start: the end tells one photo from the next.
export const nameLine = (key) => element("div.name", { title: key }, element("bdi", {}, shortName(key)));

export function fieldList(fields = []) {
  const row = ([name, value]) =>
    element("div", { title: `${name}: ${value}` }, element("dt", {}, name), " ", element("dd", {}, value));
  return fields.length > 0 && element("dl.fields", {}, ...fields.map(row));
}

export function card(item, ...extras) {
  const href = addressOf({ view: "results", id: item.id, box: boxText(item.searchBox) });
  const ariaLabel = `Search with ${shortName(item.key)}`;
  const score = "score" in item && element("b.score", { title: "Score, from 0 to 1" }, item.score.toFixed(2));
  const sure = item.verified && element("span.muted", {}, `${percent(item.confidence)} sure`);
  return element(
    item.verified ? "article.card.verified" : "article.card",
    {},
    element("a.pick", { href, ariaLabel, draggable: false }, frame(item, matchOverlay(item))),
    element("div.caption", {}, score, nameLine(item.key), sure, fieldList(item.fields)),
    ...extras,
  );
}
