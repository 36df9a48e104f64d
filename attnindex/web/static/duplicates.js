// The Duplicates view, #duplicates?match=…: the versions of each photograph side by side, the one to keep first.

import { current } from "./address.js";
import { request } from "./api.js";
import { card } from "./card.js";
import { $, element } from "./dom.js";
import { Listing } from "./listing.js";
import { go } from "./router.js";
import { counted, dimensions, fileSize } from "./text.js";

// Each level of `match` has words for what a group has in common, for its members, and for no groups at all.
const WORDS = {
  copy: { subject: "photo", members: "copies", empty: "No photo has a copy." },
  edit: { subject: "photo", members: "versions", empty: "No photo has a copy or an edit." },
  shot: { subject: "scene", members: "pictures", empty: "No photo has a copy, an edit or another shot." },
};

const listing = new Listing($("#duplicates"));

export function showDuplicates({ match = "copy" }, signal) {
  const { subject, members, empty } = WORDS[match] ?? {}; // The server refuses any other level.
  $("#match").value = match;
  $("#duplicate-count").textContent = $("#promise").textContent = "";
  const source = {
    busy: "Looking for duplicates…",
    whySlow: "A large collection takes a while the first time.",
    empty,
    async load(next, options) {
      const answer = await request("duplicates", { match, ...next }, options);
      if (answer.total) {
        $("#duplicate-count").textContent = `${counted(answer.total, subject)} with several ${members}`;
        $("#promise").textContent = answer.promise;
      }
      return answer;
    },
    render: ([keeper, ...others]) =>
      element(
        "div.group",
        {},
        element("h2", {}, `${others.length + 1} ${members}`),
        element("div.grid", {}, keeperCard(keeper), ...others.map((other) => otherCard(other, keeper))),
      ),
  };
  return listing.show(source, signal);
}

const sizes = ({ size, bytes }) => [dimensions(size), bytes && fileSize(bytes)].filter(Boolean).join(" · ");

const keeperCard = (keeper) => card(keeper, { badge: "Keep", notes: [sizes(keeper)] });

function otherCard(other, keeper) {
  const onclick = () => go({ ...current(), why: other.id, keeper: keeper.id });
  return card(other, { notes: [sizes(other), other.reason], buttons: [element("button", { onclick }, "Compare")] });
}

$("#match").onchange = () => go({ view: "duplicates", match: $("#match").value });
