// The query panel, its results, feedback and explanations.

import { post, previewUrl } from "./api.js";
import { $, Listing, card, drawBox, element, frame, shortName, status } from "./widgets.js";

const PAGE = 30;
const SMALLEST_DRAG = 5; // Pixels. Less is a click.

const results = new Listing($("#results"));
const marks = new Map(); // From an image's id to "right" or "wrong".
let query = null; // {id or file, box}
let latestPick = 0;

results.say("", "Nothing has been searched yet. Pick or drop an image.");

export function pickStored(item, box = null) {
  latestPick++;
  start({ id: item.id, box }, item.key, previewUrl(item.id), item.size);
}

async function pickFile(file) {
  const pick = ++latestPick;
  location.hash = "results";
  $("#timing").textContent = "";
  results.say("busy", `Reading ${file.name}…`);
  try {
    const { url, size } = await (await post("picture", {}, file)).json();
    if (pick === latestPick) start({ file, box: null }, file.name, url, size);
  } catch (error) {
    if (pick === latestPick) results.say("error", error.message);
  }
}

function start(chosen, name, url, size) {
  query = chosen;
  const picture = frame(url, size);
  picture.onpointerdown = (event) => drag(picture, event);
  $("#stage").replaceChildren(picture);
  Object.assign($("#query-name"), { textContent: shortName(name), title: name });
  $("#invitation").hidden = true;
  $("#query").hidden = $("#feedback").hidden = false;
  setBox(query.box);
}

function drag(picture, down) {
  if (down.button !== 0) return;
  const bounds = picture.getBoundingClientRect();
  const clamp = (value) => Math.min(Math.max(value, 0), 1);
  const boxTo = (event) => {
    const xs = [down, event].map((at) => clamp((at.clientX - bounds.left) / bounds.width));
    const ys = [down, event].map((at) => clamp((at.clientY - bounds.top) / bounds.height));
    return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
  };
  picture.setPointerCapture(down.pointerId);
  picture.onpointermove = (event) => drawBox(picture, boxTo(event));
  picture.onpointerup = picture.onpointercancel = (event) => {
    picture.onpointermove = picture.onpointerup = picture.onpointercancel = null;
    const box = boxTo(event);
    const side = Math.min((box[2] - box[0]) * bounds.width, (box[3] - box[1]) * bounds.height);
    if (event.type === "pointerup" && side >= SMALLEST_DRAG) setBox(box);
    else drawBox(picture, query.box);
  };
}

// Marks are about one object, so another box starts without them.
function setBox(box) {
  query.box = box;
  drawBox($("#stage .frame"), box);
  $("#clear-box").disabled = !box;
  $("#scene").disabled = Boolean(box);
  if (box) $("#scene").checked = false;
  marks.clear();
  search();
}

const marked = (kind) => [...marks].filter(([, mark]) => mark === kind).map(([id]) => id);

function showMarks() {
  $("#marks").textContent = marks.size
    ? `${marked("right").length} marked right, ${marked("wrong").length} marked wrong.`
    : "Mark some hits right (✓) or wrong (✗), then search again.";
  $("#again").disabled = $("#clear-marks").disabled = !marks.size;
}

function search() {
  const { id, file, box } = query;
  const options = { id, box, scene: $("#scene").checked };
  const feedback = { relevant: marked("right"), irrelevant: marked("wrong") };
  const shown = new Set();
  showMarks();
  location.hash = "results";
  $("main").scrollTop = 0;
  $("#timing").textContent = "";
  results.show({
    busy: "Searching…",
    empty: "No hits: the index holds no images.",
    // A longer search may order its first hits differently, so a further page is whatever is new in it.
    async load(offset) {
      const begun = performance.now();
      const found = await (await post("query", { ...options, ...feedback, k: offset + PAGE }, file)).json();
      $("#timing").textContent = `${Math.round(performance.now() - begun)} ms`;
      return { ...found, items: found.items.filter((hit) => !shown.has(hit.id)) };
    },
    render(hit) {
      shown.add(hit.id);
      return hitCard(hit, () => explain({ ...options, hit: hit.id }, file));
    },
  });
}

function hitCard(hit, onExplain) {
  const buttons = Object.entries({ right: "✓", wrong: "✗" }).map(([kind, sign]) => {
    const onclick = () => {
      if (marks.get(hit.id) === kind) marks.delete(hit.id);
      else marks.set(hit.id, kind);
      paint();
      showMarks();
    };
    const label = `Mark ${kind}`;
    return element("button", { className: `mark-${kind}`, value: kind, title: label, ariaLabel: label, onclick }, sign);
  });
  const why = element("button", { onclick: onExplain }, "Why?");
  const actions = element("div", { className: "actions" }, element("b", {}, hit.score.toFixed(3)), ...buttons, why);
  const node = card(hit, () => pickStored(hit), actions);
  function paint() {
    for (const button of buttons) {
      button.ariaPressed = node.classList.toggle(button.value, marks.get(hit.id) === button.value);
    }
  }
  paint();
  return node;
}

async function explain(options, file) {
  // A late answer replaces only its own placeholder, which by then has left the page.
  const placeholder = status("busy", "Explaining…");
  $("#why-content").replaceChildren(placeholder);
  $("#why").showModal();
  try {
    const src = URL.createObjectURL(await (await post("explain", options, file)).blob());
    const alt = "The regions and attention of both images, and the matched pairs";
    $("#why").addEventListener("close", () => URL.revokeObjectURL(src), { once: true });
    placeholder.replaceWith(element("img", { src, alt }));
  } catch (error) {
    placeholder.replaceWith(status("error", error.message));
  }
}

$("#choose").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => {
  if (target.files.length) pickFile(target.files[0]);
  target.value = "";
};
$("#clear-box").onclick = () => setBox(null);
$("#scene").onchange = $("#again").onclick = search;
$("#clear-marks").onclick = () => setBox(query.box);
$("#why").onclick = (event) => event.target === $("#why") && $("#why").close();

document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.dataTransfer.types.includes("Files"));
};
document.ondragleave = (event) => event.relatedTarget || document.body.classList.remove("dropping");
document.ondrop = document.onpaste = (event) => {
  document.body.classList.remove("dropping");
  const [file] = (event.dataTransfer ?? event.clipboardData).files;
  if (file || event.type === "drop") event.preventDefault();
  if (file) pickFile(file);
};
