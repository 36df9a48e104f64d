// The hits of a search: the sure matches first, and then, in a section of their own, the look-alikes.

import { card, whyButton } from "./card.js";
import { element } from "./dom.js";
import { againButton, markButtons } from "./marks.js";

const shelf = (id, heading, legend, ...content) =>
  element("div.shelf", { id, hidden: true }, element("h2", {}, heading), element("p.muted", {}, legend), ...content);

// Returns the `layout` and the `render` of a listing's source, and a function that says why no hit is verified.
export function hitShelves() {
  const [sureGrid, alikeGrid] = [element("div.grid"), element("div.grid")];
  const sure = shelf("sure", "Sure matches", "The very object, outlined in green.", sureGrid);
  const unsure = shelf("unsure", "No sure match", "None is surely this object.");
  const alike = shelf("alike", "Look-alikes", "Similar in colour, texture or shape.", alikeGrid);
  return {
    layout: [sure, unsure, alike],
    explainUnsure: (reason) => unsure.querySelector("p").replaceChildren(reason),
    render(hit) {
      const node = (hit.verified ? sureGrid : alikeGrid).appendChild(hitCard(hit));
      sure.hidden = !sureGrid.hasChildNodes();
      unsure.hidden = !sure.hidden;
      alike.hidden = !alikeGrid.hasChildNodes();
      return node;
    },
  };
}

function hitCard(hit) {
  return card(hit, { buttons: [...markButtons(hit.id), whyButton(hit, { page: hit.page }), againButton()] });
}
