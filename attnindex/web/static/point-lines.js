// Drawing matched keypoints: a dot on each of the two pictures, and a line between the dots.

import { svgElement } from "./dom.js";

const MAX_LINES = 16; // More lines would hide the pictures.

// The pictures are the first two frames in `container`. A point is [query x, y, stored x, y], in fractions of each.
// The frames lie side by side or one above the other, so the drawing follows their layout.
export function joinPoints(container, points) {
  const drawing = container.appendChild(svgElement("svg", { class: "points", "aria-hidden": true }));
  const step = Math.ceil(points.length / MAX_LINES);
  new ResizeObserver(() => {
    const origin = container.getBoundingClientRect();
    const [query, stored] = [...container.querySelectorAll(".frame")].map((node) => node.getBoundingClientRect());
    const on = (frame, x, y) => [frame.x - origin.x + x * frame.width, frame.y - origin.y + y * frame.height];
    const ends = points.map(([qx, qy, sx, sy]) => [on(query, qx, qy), on(stored, sx, sy)]);
    const lines = ends.filter((_, position) => position % step === 0);
    drawing.replaceChildren(
      ...lines.map(([[x1, y1], [x2, y2]]) => svgElement("line", { x1, y1, x2, y2 })),
      ...ends.flat().map(([cx, cy]) => svgElement("circle", { cx, cy, r: 2.5 })),
    );
  }).observe(container);
}
