// The entry point, which connects the views to the router.

import { showCollection } from "./collection.js";
import "./double-click.js";
import { showDuplicates } from "./duplicates.js";
import { showGroups, showMembers } from "./groups.js";
import { loadInfo } from "./info.js";
import { dismiss } from "./notice.js";
import { showObjects } from "./objects.js";
import { start } from "./router.js";
import { showResults } from "./search.js";
import { selectTab } from "./tabs.js";
import "./upload.js";
import { showWhy } from "./why.js";

// Each view has a section with its name as the id, and belongs to one tab.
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
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== name;
  selectTab(tab);
  return show(state, signal);
}

function showDialog(state) {
  dismiss(); // A message concerns the previous navigation, and this runs at every new one.
  showWhy(state);
}

loadInfo().then(() => start({ view: showView, dialog: showDialog }));
