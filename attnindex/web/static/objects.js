// The Objects view, #objects?id=… or ?upload=…: every stored object in a photo, labelled on it.

import { addressOf } from "./address.js";
import { request } from "./api.js";
import { card, whyButton } from "./card.js";
import { $, element } from "./dom.js";
import { Listing } from "./listing.js";
import { shortName } from "./names.js";
import { frame, matchOverlay, place } from "./picture.js";
import { counted } from "./text.js";

const listing = new Listing($("#objects"));

export function showObjects({ id, upload }, signal) {
  const [photo, grid] = [element("div", { id: "photo" }), element("div.grid")];
  $("#similar").href = addressOf({ view: "results", id, upload });
  $("#objects h1").textContent = "Objects";
  const source = {
    busy: "Looking for stored objects…",
    whySlow: "The first look loads its code, and on a new machine compiles it.",
    empty: "None of the stored objects was found in this photo.",
    layout: [photo, grid],
    async load(_, options) {
      const image = await request("image", { id, upload }, options);
      const answer = await request("objects", { id, upload }, options);
      const items = answer.items.map((hit, position) => ({ ...hit, number: position + 1 }));
      $("#objects h1").textContent = `${counted(items.length, "object")} in ${shortName(image.key)}`;
      photo.append(frame(image, ...items.map((hit) => matchOverlay(hit.inQuery)), ...items.map(label)));
      return { items };
    },
    render(hit) {
      const badge = `${hit.number} · ${hit.verified ? "Sure match" : "Look-alike"}`;
      return grid.appendChild(card(hit, { badge, buttons: [whyButton(hit, { detected: hit.detected })] }));
    },
  };
  return listing.show(source, signal);
}

function label(hit) {
  const name = element("span.name", {}, element("bdi", {}, shortName(hit.key)));
  const text = element("span.label", {}, element("b", {}, String(hit.number)), name);
  text.classList.toggle("verified", hit.verified);
  return place(element("span", {}, text), hit.inQuery.box);
}
