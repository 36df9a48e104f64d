// The query beside its hits: its picture, its box, and whether the whole scene is matched.

import { boxOf, boxText, current } from "./address.js";
import { editBox } from "./box-editor.js";
import { fieldList, nameLine } from "./card.js";
import { $, element } from "./dom.js";
import { frame } from "./picture.js";
import { go } from "./router.js";
import { dimensions } from "./text.js";

// Marks are about one object, so a search for something else starts without them. Back returns to them.
function searchFor(what) {
  const { id, upload } = current();
  go({ view: "results", id, upload, ...what });
}

export function showQuery(image, { box, scene }) {
  // The picture stays while only the box changes, or it would flicker.
  if ($("#stage img")?.getAttribute("src") !== image.picture) $("#stage").replaceChildren(frame(image));
  editBox($("#stage .frame"), boxOf(box), (chosen) => searchFor({ box: boxText(chosen) }));
  $("#query-name").replaceChildren(nameLine(image.key));
  $("#query-details").replaceChildren(
    element("p", {}, image.key),
    fieldList([["Size", dimensions(image.size)], ...(image.fields ?? [])]),
  );
  $("#clear-box").hidden = !box;
  $("#scene").checked = Boolean(scene) && !box;
  $("#query").hidden = false;
}

$("#clear-box").onclick = () => searchFor({});
$("#scene").onchange = () => searchFor({ scene: $("#scene").checked });
