// The Collection view: #collection?text=…

import { request } from "./api.js";
import { card } from "./card.js";
import { $ } from "./dom.js";
import { Listing } from "./listing.js";
import { go } from "./router.js";
import { counted } from "./text.js";

const DEBOUNCE_MS = 250; // The filter is applied once typing has paused for this long.

const listing = new Listing($("#collection"));
let typing;

export function showCollection({ text = "" }, signal) {
  const words = text.trim();
  signal.addEventListener("abort", () => clearTimeout(typing));
  if ($("#filter").value !== text) $("#filter").value = text;
  const source = {
    busy: "Loading…",
    empty: words ? `No name contains “${words}”.` : "This index is empty. Fill it with attnindex add, then reload.",
    async load(next, options) {
      const answer = await request("images", { text, ...next }, options);
      $("#image-count").textContent = `${counted(answer.total, "image")}${words && " found"}`;
      return answer;
    },
    render: card,
  };
  return listing.show(source, signal);
}

$("#filter").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => go({ view: "collection", text: $("#filter").value }, { replace: true }), DEBOUNCE_MS);
};
