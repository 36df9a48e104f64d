// The Duplicates view, #duplicates: the copies of each photograph side by side, the largest first.

import { request } from "./api.js";
import { card } from "./card.js";
import { $, element } from "./dom.js";
import { Listing } from "./listing.js";
import { counted, dimensions, fileSize } from "./text.js";

const listing = new Listing($("#duplicates"));

export function showDuplicates(_, signal) {
  const source = {
    busy: "Looking for copies…",
    whySlow: "A large collection takes a while the first time.",
    empty: "No photo is in the index twice.",
    async load(page, options) {
      const answer = await request("duplicates", { page }, options);
      $("#duplicate-count").textContent = `${counted(answer.total, "photo")} with copies`;
      return answer;
    },
    render: (copies) =>
      element(
        "div.group",
        {},
        element("h2", {}, `${copies.length} copies`),
        element("div.grid", {}, ...copies.map(copyCard)),
      ),
  };
  return listing.show(source, signal);
}

// Copies often share a file name, so each shows its whole key.
function copyCard(copy, position, copies) {
  const pixels = ({ size: [width, height] }) => width * height;
  const largest = position === 0 && pixels(copy) > pixels(copies[1]);
  const sizes = [dimensions(copy.size), copy.bytes && fileSize(copy.bytes)].filter(Boolean).join(" · ");
  const node = card(copy, largest && element("span.badge", {}, "Largest"));
  node.querySelector(".caption").replaceChildren(element("b", {}, sizes), element("p", {}, copy.key));
  return node;
}
