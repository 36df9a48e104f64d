// The sticky tabs, and the button beside them that scrolls back to the top.

import { current, firstPageOf } from "./address.js";
import { $ } from "./dom.js";

const tabs = [...document.querySelectorAll("[data-tab]")];

export function selectTab(name) {
  for (const tab of tabs) tab.ariaCurrent = tab.dataset.tab === name && "page";
}

// A tab links to its view in the state in which the user left it.
addEventListener("addresschange", () => {
  const state = current();
  tabs.find((tab) => tab.dataset.tab === state.view)?.setAttribute("href", firstPageOf(state));
});

addEventListener("scroll", () => $("#to-top").classList.toggle("needed", scrollY > 0));

$("#to-top").onclick = () => {
  $("main > section:not([hidden]) h1").focus({ preventScroll: true });
  scrollTo(0, 0);
};
