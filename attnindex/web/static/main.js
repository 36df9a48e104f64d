// Joins the views to the address, and keeps the header.

import { addressOf, current } from "./address.js";
import { request } from "./api.js";
import { showCollection } from "./collection.js";
import { $ } from "./dom.js";
import { showDuplicates } from "./duplicates.js";
import { showGroups, showMembers } from "./groups.js";
import { dismiss } from "./notice.js";
import { showObjects } from "./objects.js";
import { start } from "./router.js";
import { showResults } from "./search.js";
import { counted } from "./text.js";
import "./upload.js";
import { showWhy } from "./why.js";

// Each view has a section with its name as the id, and lies under one tab.
const VIEWS = new Map([
  ["collection", { show: showCollection, tab: "collection" }],
  ["groups", { show: showGroups, tab: "groups" }],
  ["members", { show: showMembers, tab: "groups" }],
  ["duplicates", { show: showDuplicates, tab: "duplicates" }],
  ["objects", { show: showObjects, tab: "results" }],
  ["results", { show: showResults, tab: "results" }],
]);

function showView(state, signal) {
  const name = VIEWS.has(state.view) ? state.view : "collection";
  const { show, tab } = VIEWS.get(name);
  dismiss();
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.tab === tab && "page";
  return show(state, signal);
}

// A tab leads back to its view as that was left.
addEventListener("addresschange", () => {
  const state = current();
  const link = [...document.querySelectorAll("nav a")].find((link) => link.dataset.tab === state.view);
  if (link) link.href = addressOf({ ...state, why: null, pages: null });
});

// The second click of a double click must not land on whatever the first one put under the pointer.
let firstClicked;
addEventListener(
  "click",
  (event) => {
    if (event.detail <= 1) firstClicked = event.target;
    else if (event.target !== firstClicked || event.target.closest("a")) {
      event.preventDefault();
      event.stopImmediatePropagation();
    }
  },
  { capture: true },
);

start({ view: showView, dialog: showWhy });

// If this fails, so does the view, which says why.
request("info").then(
  ({ name, count, preset }) => {
    document.title = `${name} – attnindex`;
    $("#summary").textContent = `${name} · ${counted(count, "image")} · preset ${preset}`;
  },
  () => {},
);
