// A picture at its own aspect ratio, and its overlays. Coordinates are fractions of the picture.

import { element, svgElement } from "./dom.js";

const WHOLE = [0, 0, 1, 1];
const FIRST_RETRY_MS = 500; // A picture that failed is requested again after this, with exponential back-off.
const MAX_RETRY_MS = 30_000; // The back-off stops growing here.

// Returns an <img> that retries until it loads. The server has a placeholder for an image without a preview.
export function thumbnail(src) {
  const image = element("img", { alt: "", loading: "lazy", draggable: false, src });
  let pause = FIRST_RETRY_MS;
  image.onload = () => image.classList.remove("failed");
  image.onerror = () => {
    image.classList.add("failed");
    setTimeout(() => image.isConnected && image.setAttribute("src", src), pause);
    pause = Math.min(2 * pause, MAX_RETRY_MS);
  };
  return image;
}

export function frame({ picture, size: [width, height] }, ...overlays) {
  const node = element("span.frame", {}, thumbnail(picture), ...overlays);
  node.style.setProperty("--ratio", width / height);
  return node;
}

export function place(node, [x0, y0, x1, y1]) {
  const [left, top, width, height] = [x0, y0, x1 - x0, y1 - y0].map((fraction) => `${100 * fraction}%`);
  Object.assign(node.style, { left, top, width, height });
  return node;
}

export const boxOverlay = (box) => box && place(element("span.box"), box);

// Returns an SVG layer that is stretched over the picture, so that its coordinates run from 0 to 1.
const layer = (...shapes) => svgElement("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, ...shapes);

const stretched = (href, [x0, y0, x1, y1]) =>
  svgElement("image", { href, x: x0, y: y0, width: x1 - x0, height: y1 - y0, preserveAspectRatio: "none" });

// Returns the overlay that marks a match: its outline if it is verified, or else its box.
export function matchOverlay({ box, outline }) {
  if (!outline) return boxOverlay(box);
  const points = outline.join(" ");
  const node = layer(svgElement("polygon", { points, class: "rim" }), svgElement("polygon", { points }));
  node.classList.add("outline");
  return node;
}

let maskCount = 0;

// Greys the image out, except where the picture `mask`, laid over `box`, is bright.
// Grey, unlike black or white, sets off dark and light objects alike.
export function spotlight(image, mask, box = WHOLE) {
  const id = `mask-${maskCount++}`;
  const sheet = (name) => svgElement("rect", { class: name, width: 1, height: 1 });
  return layer(
    svgElement("mask", { id }, stretched(mask, box)),
    sheet("veil"),
    svgElement("g", { mask: `url(#${id})` }, image.hasPicture ? stretched(image.picture, WHOLE) : sheet("lit")),
  );
}

// Tints the image red where the picture `mask` is bright.
export function redTint(mask) {
  const id = `mask-${maskCount++}`;
  const sheet = svgElement("rect", { class: "stain", width: 1, height: 1, mask: `url(#${id})` });
  return layer(svgElement("mask", { id }, stretched(mask, WHOLE)), sheet);
}
