// Marking hits right or wrong. The address lists the marks as `right` and `wrong`, and those that the
// hits on screen were searched with as `relevant` and `irrelevant`.

import { current, listOf, queryOf, queryString } from "./address.js";
import { $, element } from "./dom.js";
import { notify } from "./notice.js";
import { thumbnail } from "./picture.js";
import { amend, go } from "./router.js";
import { counted } from "./text.js";

const SIGNS = { right: "✓", wrong: "✗" };

const marked = (kind) => listOf(current()[kind]);
const without = (kind, ids) => marked(kind).filter((id) => !ids.includes(id));

export function markButtons(id) {
  return Object.entries(SIGNS).map(([kind, sign]) => {
    const label = `Mark ${kind}`;
    const properties = { title: label, ariaLabel: label, ariaPressed: marked(kind).includes(id) };
    const button = element("button.mark", { ...properties, onclick: () => toggle(id, kind) }, sign);
    Object.assign(button.dataset, { id, kind });
    return button;
  });
}

// The bar's button comes after all the hits, so the card that has the keyboard's focus shows one of its own.
export const againButton = () => element("button.primary.again", { onclick: searchAgain }, "Search again");

export function showMarks() {
  const [right, wrong] = [marked("right"), marked("wrong")];
  const any = right.length + wrong.length > 0;
  const { relevant, irrelevant } = current();
  $("#feedback").hidden = !(any || relevant || irrelevant);
  $("#marks").textContent = `${right.length} marked right, ${wrong.length} marked wrong.`;
  $("#marked").replaceChildren(...Object.keys(SIGNS).flatMap((kind) => marked(kind).map(undoButton(kind))));
  for (const button of document.querySelectorAll("button.mark")) {
    button.ariaPressed = marked(button.dataset.kind).includes(button.dataset.id);
  }
}

// Drops the marks of images that have left the index.
export function dropMarks(ids) {
  if (!ids.length) return;
  const kinds = ["right", "wrong", "relevant", "irrelevant"];
  amend(Object.fromEntries(kinds.map((kind) => [kind, without(kind, ids)])));
  showMarks();
  notify("note", `Searched without ${counted(ids.length, "marked image")} that the index no longer holds.`);
}

function toggle(id, kind) {
  const marks = { right: without("right", [id]), wrong: without("wrong", [id]) };
  if (!marked(kind).includes(id)) marks[kind].push(id);
  amend(marks);
  showMarks();
}

// An image that is marked wrong leaves the hits, so every mark can also be undone from a list of its own.
const undoButton = (kind) => (id, position) => {
  const label = `Undo ${kind} mark ${position + 1}`;
  const onclick = () => {
    toggle(id, kind);
    ($("#marked button") ?? $($("#feedback").hidden ? "#results h1" : "#again")).focus({ preventScroll: true });
  };
  const picture = thumbnail(`api/preview?${queryString({ id })}`);
  return element(`button.${kind}`, { title: label, ariaLabel: label, onclick }, picture, element("b", {}, SIGNS[kind]));
};

function searchAgain() {
  const { right, wrong } = current();
  go({ view: "results", ...queryOf(current()), right, wrong, relevant: right, irrelevant: wrong });
}

// CSS's :focus-visible would not do: it is off while the focus moves, and would hide the button from Tab.
$("#hits").addEventListener("focusin", ({ target }) => {
  if (target.matches(".again")) return;
  $(".by-keyboard")?.classList.remove("by-keyboard");
  if (target.matches(":focus-visible")) target.closest(".card")?.classList.add("by-keyboard");
});

// The bar grows with the marks, and focused controls are scrolled clear of it.
new ResizeObserver(() => {
  document.documentElement.style.setProperty("--marks-height", `${$("#feedback").offsetHeight}px`);
}).observe($("#feedback"));

$("#again").onclick = searchAgain;
$("#clear-marks").onclick = () => go({ view: "results", ...queryOf(current()) });
