// The query beside its hits: its picture, its box, and whether the whole scene is matched.

import { addressOf, boxOf, boxText, current } from "./address.js";
import { editBox } from "./box-editor.js";
import { fieldList } from "./card.js";
import { $, element } from "./dom.js";
import { nameLine } from "./names.js";
import { frame, matchOverlay } from "./picture.js";
import { go } from "./router.js";
import { dimensions } from "./text.js";

// Feedback marks concern one object, so a search for something else starts without them. Back restores them.
function searchFor(what) {
  const { id, upload } = current();
  go({ view: "results", id, upload, ...what });
}

export function showQuery(image, { id, upload, box, scene }) {
  // The picture is not replaced if only the box has changed, because it would flicker.
  if ($("#stage img")?.getAttribute("src") !== image.picture) $("#stage").replaceChildren(frame(image));
  editBox($("#stage .frame"), boxOf(box) ?? image.box, (chosen) => searchFor({ box: boxText(chosen) }));
  $("#query-name").replaceChildren(nameLine(image.key));
  $("#query-details").replaceChildren(
    element("p", {}, image.key),
    fieldList([["Size", dimensions(image.size)], ...(image.fields ?? [])]),
  );
  $("#clear-box").hidden = !box;
  $("#scene").checked = Boolean(scene) && !box;
  $("#find-objects").href = addressOf({ view: "objects", id, upload });
  $("#query").hidden = false;
  outlineOnQuery(null);
}

// Shows where in the query a verified hit was found.
export function outlineOnQuery(hit) {
  $("#stage .outline")?.remove();
  if (hit) $("#stage .frame").append(matchOverlay(hit.inQuery));
}

$("#clear-box").onclick = () => searchFor({});
$("#scene").onchange = () => searchFor({ scene: $("#scene").checked });
