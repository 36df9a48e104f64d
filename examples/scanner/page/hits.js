// Draws hits over the picture, and lists them. Keys and metadata only ever become text nodes.

const view = document.getElementById("view");
const outlines = document.getElementById("outlines");
const labels = document.getElementById("labels");
const found = document.getElementById("found");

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
  showHits([]);
}

export function showHits(hits) {
  outlines.replaceChildren(...hits.map(outline));
  labels.replaceChildren(...hits.map(label));
  const rows = [...new Set(hits.map((hit) => hit.key))].sort().map((key) => row(hits.filter((hit) => hit.key === key)));
  // Replacing rows with identical ones would lose a selection, and have a screen reader repeat them.
  if (rows.length !== found.children.length || rows.some((each, at) => !each.isEqualNode(found.children[at]))) {
    found.replaceChildren(...rows);
  }
}

/** Return an entry's `name` field, or else its key without a picture's suffix. */
const nameOf = (hit) => text(hit.metadata.name ?? hit.key.replace(/\.(jpe?g|png|webp|avif|heic|gif|tiff?|bmp)$/i, ""));
const kindOf = (hit) => (hit.verified ? "sure" : "alike");
const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function element(tag, className, ...content) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...content);
  return made;
}

function outline(hit) {
  const polygon = document.createElementNS(outlines.namespaceURI, "polygon");
  polygon.setAttribute("points", hit.outline.join(" "));
  polygon.setAttribute("class", kindOf(hit));
  return polygon;
}

function label(hit) {
  const made = element("span", kindOf(hit), nameOf(hit));
  const centre = (axis) => hit.outline.reduce((sum, corner) => sum + corner[axis], 0) / hit.outline.length;
  const [x, y] = size.map((length, axis) => (100 * centre(axis)) / length);
  // The label is centred on the outline, but clamped to stay inside the picture.
  const along = (at, unit) => `clamp(0px, ${at}${unit} - 50%, 100${unit} - 100%)`;
  made.style.translate = `${along(x, "cqw")} ${along(y, "cqh")}`;
  return made;
}

/** Return the list's row for all appearances of one object. */
function row(hits) {
  const hit = hits.find((each) => each.verified) ?? hits[0];
  const title = `${hit.verified ? "" : "Looks like "}${nameOf(hit)}${hits.length > 1 ? ` × ${hits.length}` : ""}`;
  const fields = Object.entries(hit.metadata).filter(([name]) => name !== "name");
  const details = fields.map(([name, value]) => `${name}: ${text(value)}`).join(" · ");
  return element("li", kindOf(hit), element("b", "", title), element("small", "", details));
}
