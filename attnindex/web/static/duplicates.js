// The Duplicates view, #duplicates?match=…: the versions of each photograph side by side, the one to keep first.

import { request } from "./api.js";
import { card } from "./card.js";
import { $, element } from "./dom.js";
import { Listing } from "./listing.js";
import { go } from "./router.js";
import { counted, dimensions, fileSize } from "./text.js";

const listing = new Listing($("#duplicates"));

export function showDuplicates({ match }, signal) {
  $("#match").value = match ?? "copy";
  $("#duplicate-count").textContent = $("#promise").textContent = "";
  const source = {
    busy: "Looking for copies…",
    whySlow: "A large collection takes a while the first time.",
    empty: "No photo is in the index twice.",
    async load(page, options) {
      const answer = await request("duplicates", { match, page }, options);
      $("#duplicate-count").textContent = `${counted(answer.total, "photo")} with copies`;
      $("#promise").textContent = answer.promise;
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
function copyCard(copy) {
  const sizes = [dimensions(copy.size), copy.bytes && fileSize(copy.bytes)].filter(Boolean).join(" · ");
  const node = card(copy, !copy.reason && element("span.badge", {}, "Keep"));
  const reason = element("p.muted", {}, copy.reason ?? "the best version");
  node.querySelector(".caption").replaceChildren(element("b", {}, sizes), element("p", {}, copy.key), reason);
  return node;
}

$("#match").onchange = () => go({ view: "duplicates", match: $("#match").value });
