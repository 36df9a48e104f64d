// The tabs, which stay in sight, and beside them the way back to the top.

import { current, firstPageOf } from "./address.js";
import { $ } from "./dom.js";

const tabs = [...document.querySelectorAll("[data-tab]")];

export function selectTab(name) {
  for (const tab of tabs) tab.ariaCurrent = tab.dataset.tab === name && "page";
}

// A tab leads back to its view as that was left.
addEventListener("addresschange", () => {
  const state = current();
  tabs.find((tab) => tab.dataset.tab === state.view)?.setAttribute("href", firstPageOf(state));
});

addEventListener("scroll", () => $("#to-top").classList.toggle("needed", scrollY > 0));

$("#to-top").onclick = () => {
  $("main > section:not([hidden]) h1").focus({ preventScroll: true });
  scrollTo(0, 0);
};
