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
  $("#group-count").textContent = "";
  const source = {
    ...WAITING,
    empty: "There are no regions to group.",
    async load(next, options) {
      const answer = await request("groups", { method, n, ...next }, options);
      $("#group-count").textContent = `${counted(answer.total, "group")} of similar regions`;
      return answer;
    },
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
  $("#all-groups").href = $("[data-tab=groups]").href = addressOf({ view: "groups", method, n });
  const load = (next, options) => request("members", { method, n, group, ...next }, options);
  return members.show({ ...WAITING, load, render: card }, signal);
}

$("#grouping").onsubmit = (event) => {
  event.preventDefault();
  go({ view: "groups", method: $("#method").value, n: $("#count").valueAsNumber });
};
