// The cards that describe what was found. A card stays until it is dismissed, or another takes its place.

import { byId, element } from "./dom.js";
import { fieldList } from "./fields.js";
import { POSSIBLE } from "./sightings.js";

const DISMISSAL_MS = 2000; // A dismissed thing gets a card again once it has been out of view for this long.

const [list, enlarge] = ["found", "enlarge"].map(byId);
const cards = new Map(); // Each thing's `certainty` and list `item`.
const dismissed = new Map(); // When each dismissed thing was last seen.

export const hasCards = () => cards.size > 0;
export const isEnlarged = () => document.body.classList.contains("enlarged");

/** Show cards for these sightings alone. */
export function replaceCards(sightings) {
  [...cards.keys()].forEach(remove);
  dismissed.clear();
  updateCards(sightings);
  list.scrollTop = 0;
}

/** Take in a frame's sightings. A new thing replaces those that are out of view, unless they were surer. */
export function updateCards(sightings) {
  const inView = new Set(sightings.map(({ thing }) => thing));
  for (const [thing, seen] of dismissed) {
    if (inView.has(thing)) dismissed.set(thing, performance.now());
    else if (performance.now() - seen > DISMISSAL_MS) dismissed.delete(thing);
  }
  // Each new card goes on top, so the first sighting is taken last.
  for (const sighting of [...sightings].reverse()) {
    const { thing, certainty } = sighting;
    if (dismissed.has(thing) || cards.get(thing)?.certainty.rank >= certainty.rank) continue;
    const replaced = [...cards].filter(([other, card]) => !inView.has(other) && card.certainty.rank <= certainty.rank);
    for (const [other] of replaced) remove(other);
    show(sighting);
    if (replaced.length) list.scrollTop = 0;
  }
}

function show(sighting) {
  const [item, earlier] = [listItem(sighting), cards.get(sighting.thing)];
  if (earlier) earlier.item.replaceWith(item);
  else list.prepend(item);
  cards.set(sighting.thing, { certainty: sighting.certainty, item });
  enlarge.hidden = false;
}

function remove(thing) {
  cards.get(thing).item.remove();
  cards.delete(thing);
  if (hasCards()) return;
  enlarge.hidden = true;
  setEnlarged(false);
}

function listItem({ thing, name, certainty, metadata }) {
  const { name: _, ...fields } = metadata;
  const title = element("summary", {}, element("small", {}, certainty.words), " ", element("b", { dir: "auto" }, name));
  // Candidates start folded, so that all their names are in sight.
  const details = element("details", { open: certainty !== POSSIBLE }, title, fieldList(fields));
  const dismiss = element("button", { className: "dismiss" }, "×");
  dismiss.setAttribute("aria-label", `Dismiss ${name}`);
  dismiss.onclick = () => {
    dismissed.set(thing, performance.now());
    remove(thing);
    list.focus();
  };
  return element("li", { className: certainty.style }, dismiss, details);
}

function setEnlarged(enlarged) {
  document.body.classList.toggle("enlarged", enlarged);
  enlarge.textContent = enlarged ? "Back to the picture" : "Enlarge";
}

enlarge.onclick = () => setEnlarged(!isEnlarged());
