// The views, chosen by the address's fragment: the collection, the groups, and one group's members.

import { get } from "./api.js";
import { pickStored } from "./search.js";
import { $, Listing, card, counted, element } from "./widgets.js";

const TYPING_PAUSE = 250; // Milliseconds.

const collection = new Listing($("#collection"));
const groups = new Listing($("#groups"));
const members = new Listing($("#members"));
let grouping = null; // The method and number last asked for.

const pickable = (item) => card(item, () => pickStored(item, item.box));

function showCollection() {
  const text = $("#filter").value;
  collection.show({
    busy: "Loading…",
    empty: text ? "No key contains this text." : "This index is empty. Fill it with attnindex add, then reload.",
    load: (offset) => get("images", { offset, text }),
    render: pickable,
  });
}

function chooseGrouping() {
  grouping = { method: $("#method").value, n: $("#count").value };
}

// The server cannot drop a grouping once begun, so only one is asked for at a time.
async function showGroups() {
  chooseGrouping();
  const chosen = grouping;
  $("#grouping button").disabled = true;
  await groups.show({
    busy: "Grouping regions. A large collection takes a while the first time…",
    empty: "There are no regions to group.",
    load: (offset) => get("groups", { ...chosen, offset }),
    render: ({ number, count, head }) =>
      element(
        "div",
        { className: "group" },
        element("h2", {}, `Group ${number}`, element("a", { href: `#members/${number}` }, counted(count, "region"))),
        element("div", { className: "grid" }, ...head.map(pickable)),
      ),
  });
  $("#grouping button").disabled = false;
}

function showMembers(number) {
  if (!grouping) chooseGrouping();
  $("#members h1").textContent = `Group ${number}`;
  members.say("", "");
  members.show({
    busy: "Loading…",
    empty: "This group is empty.",
    load: (offset) => get(`groups/${number}`, { ...grouping, offset }),
    render: pickable,
  });
}

function route() {
  const [asked, number] = location.hash.slice(1).split("/");
  const sections = [...document.querySelectorAll("main > section")];
  const view = sections.some((section) => section.id === asked) ? asked : "collection";
  for (const section of sections) section.hidden = section.id !== view;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${view === "members" ? "groups" : view}`;
  }
  if (view === "groups" && $("#groups").ariaBusy === null) showGroups();
  if (view === "members") showMembers(Number.parseInt(number) || 1);
}

let typing;
$("#filter").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(showCollection, TYPING_PAUSE);
};
$("#grouping").onsubmit = (event) => {
  event.preventDefault();
  showGroups();
};
window.onhashchange = route;

route();
showCollection();
get("info").then(
  ({ name, count, preset }) => {
    document.title = `${name} – attnindex`;
    $("#summary").textContent = `${name} · ${counted(count, "image")} · preset ${preset}`;
  },
  (error) => ($("#summary").textContent = error.message),
);
