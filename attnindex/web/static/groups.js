// The Groups view, #groups?method=…&n=…, and one group's members, #members?method=…&n=…&group=…

import { addressOf } from "./address.js";
import { request } from "./api.js";
import { card } from "./card.js";
import { $, element } from "./dom.js";
import { Listing } from "./listing.js";
import { go } from "./router.js";
import { counted } from "./text.js";

const WAITING = { busy: "Grouping…", whySlow: "A large collection takes a while the first time." };

const groups = new Listing($("#groups"));
const members = new Listing($("#members"));

export function showGroups({ method, n }, signal) {
  $("#method").value = method ?? "kmeans";
  $("#count").value = n ?? "";
  const source = {
    ...WAITING,
    empty: "There are no regions to group.",
    load: (page, options) => request("groups", { method, n, page }, options),
    render({ number, count, head }) {
      const href = addressOf({ view: "members", method, n, group: number });
      return element(
        "div.group",
        {},
        element("h2", {}, `Group ${number}`, element("a", { href }, counted(count, "region"))),
        element("div.grid", {}, ...head.map((member) => card(member))),
      );
    },
  };
  return groups.show(source, signal);
}

export function showMembers({ method, n, group = "1" }, signal) {
  $("#members h1").textContent = `Group ${group}`;
  $("#all-groups").href = addressOf({ view: "groups", method, n });
  const load = (page, options) => request("members", { method, n, group, page }, options);
  const render = (member) => card(member);
  return members.show({ ...WAITING, empty: "This group is empty.", load, render }, signal);
}

$("#grouping").onsubmit = (event) => {
  event.preventDefault();
  go({ view: "groups", method: $("#method").value, n: $("#count").valueAsNumber });
};
