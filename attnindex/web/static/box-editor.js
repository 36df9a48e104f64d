// Drawing a box on the query. A mouse can drag at any time. Touch and the arrow keys scroll the page
// instead, until "Draw a box" has been pressed.

import { $ } from "./dom.js";
import { boxOverlay } from "./picture.js";

const MIN_DRAG_PIXELS = 8; // A drag of fewer pixels a side is a click or a slip.
const KEY_STEP = 0.025; // An arrow key moves the box by this fraction of the picture.
const FIRST_BOX = [0.25, 0.25, 0.75, 0.75];
const ARROWS = {
  ArrowLeft: [-KEY_STEP, 0],
  ArrowRight: [KEY_STEP, 0],
  ArrowUp: [0, -KEY_STEP],
  ArrowDown: [0, KEY_STEP],
};

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Shows `box` on the frame `picture`, and calls `onBox` with each new box that the user confirms.
export function editBox(picture, box, onBox) {
  let draft = null; // This is the box on screen while "Draw a box" is on.

  function draw(shown) {
    picture.querySelector(".box")?.remove();
    if (shown) picture.append(boxOverlay(shown));
  }

  function setDraft(next) {
    draft = next;
    draw(draft ?? box);
    $("#query").classList.toggle("drawing", Boolean(draft));
  }

  function finish(chosen) {
    if (draft) {
      setDraft(null);
      $("#draw-box").focus({ preventScroll: true });
    }
    if (chosen) onBox(chosen);
  }

  picture.onpointerdown = (down) => {
    if (down.button !== 0 || !down.isPrimary || !(draft || down.pointerType === "mouse")) return;
    drag(picture, down, draw, (dragged) => (dragged ? finish(dragged) : draw(draft ?? box)));
  };
  $("#query").onkeydown = (event) => {
    if (!draft || event.altKey || event.metaKey) return;
    if (event.key in ARROWS) setDraft((event.shiftKey ? resized : moved)(draft, ARROWS[event.key]));
    else if (event.key === "Enter" && event.target === picture) finish(draft);
    else if (event.key === "Escape") finish(null);
    else return;
    event.preventDefault();
  };
  $("#draw-box").onclick = () => {
    setDraft(box ?? FIRST_BOX);
    picture.focus();
  };
  $("#use-box").onclick = () => finish(draft);
  $("#cancel-box").onclick = () => finish(null);
  Object.assign(picture, { tabIndex: -1, role: "application", ariaLabel: "The query and its box" });
  picture.setAttribute("aria-describedby", "box-keys");
  setDraft(null);
}

// Calls `onMove` with the box so far, and `onEnd` with the last one, or with null if it is tiny or cancelled.
function drag(picture, down, onMove, onEnd) {
  const { left, top, width, height } = picture.getBoundingClientRect();
  const boxTo = (event) => {
    const xs = [down, event].map((at) => clamp((at.clientX - left) / width, 0, 1));
    const ys = [down, event].map((at) => clamp((at.clientY - top) / height, 0, 1));
    return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
  };
  picture.setPointerCapture(down.pointerId);
  picture.onpointermove = (event) => event.isPrimary && onMove(boxTo(event));
  picture.onpointerup = picture.onpointercancel = (event) => {
    if (!event.isPrimary) return;
    picture.onpointermove = picture.onpointerup = picture.onpointercancel = null;
    const box = boxTo(event);
    const side = Math.min((box[2] - box[0]) * width, (box[3] - box[1]) * height);
    onEnd(event.type === "pointerup" && side >= MIN_DRAG_PIXELS ? box : null);
  };
}

function moved([x0, y0, x1, y1], [right, down]) {
  const [dx, dy] = [clamp(right, -x0, 1 - x1), clamp(down, -y0, 1 - y1)];
  return [x0 + dx, y0 + dy, x1 + dx, y1 + dy];
}

function resized([x0, y0, x1, y1], [right, down]) {
  return [x0, y0, clamp(x1 + right, x0 + KEY_STEP, 1), clamp(y1 + down, y0 + KEY_STEP, 1)];
}
