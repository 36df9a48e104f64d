// Draws sightings over the picture.

import { byId, element } from "./dom.js";
import { centreOf, POSSIBLE, SURE } from "./sightings.js";

const [view, outlines, labels] = ["view", "outlines", "labels"].map(byId);

let size = [1, 1];

/** Fit the view to a picture of this size, in whose pixels the outlines are. */
export function showPicture(width, height) {
  size = [width, height];
  view.style.setProperty("--shape", width / height);
  outlines.setAttribute("viewBox", `0 0 ${width} ${height}`);
  view.hidden = false;
}

export function hidePicture() {
  view.hidden = true;
  showOutlines([]);
}

/** Outline and name the sightings, except mere candidates: a name on the picture reads as the answer. */
export function showOutlines(sightings) {
  const named = sightings.filter(({ certainty }) => certainty !== POSSIBLE);
  outlines.replaceChildren(...named.map(outline));
  labels.replaceChildren(...named.map(label));
}

function outline(sighting) {
  const polygon = document.createElementNS(outlines.namespaceURI, "polygon");
  polygon.setAttribute("points", sighting.outline.join(" "));
  polygon.setAttribute("class", sighting.certainty.style);
  return polygon;
}

function label(sighting) {
  const { name, certainty } = sighting;
  const made = element("span", { className: certainty.style }, certainty === SURE ? name : `${certainty.words} ${name}`);
  const [x, y] = centreOf(sighting).map((centre, axis) => (100 * centre) / size[axis]);
  // The label is centred on the outline, but clamped to stay inside the picture.
  const along = (at, unit) => `clamp(0px, ${at}${unit} - 50%, 100${unit} - 100%)`;
  made.style.translate = `${along(x, "cqw")} ${along(y, "cqh")}`;
  return made;
}
