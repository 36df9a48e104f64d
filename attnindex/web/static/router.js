// Moving between addresses. Each entry of the history also keeps its scroll position and its focused link.
// The window gets an "addresschange" event whenever the address has changed.

import { addressOf, current } from "./address.js";
import { $ } from "./dom.js";

const SCROLL_PAUSE = 150; // Milliseconds. Browsers limit how often the history may be written.

let showView, showDialog;
let drawn = null; // The state that is on screen.
let drawing = new AbortController();
let settled = false; // Until a view is whole, its scroll position says nothing.
let leavingDialog = false;
let scrolling;

// `view(state, signal)` draws a state, and resolves when it is whole. `dialog(state)` opens or closes "Why?".
export function start({ view, dialog }) {
  [showView, showDialog] = [view, dialog];
  history.scrollRestoration = "manual";
  addEventListener("popstate", draw);
  addEventListener("click", followLink);
  addEventListener("scroll", () => {
    clearTimeout(scrolling);
    scrolling = setTimeout(rememberPlace, SCROLL_PAUSE);
  });
  draw();
}

// Show another state. Back returns to this one, unless it is replaced.
export function go(state, { replace = false } = {}) {
  visit(addressOf(state), replace);
}

// Note a change that is on screen already, such as a mark.
export function amend(changes) {
  drawn = { ...current(), ...changes };
  history.replaceState(history.state, "", addressOf(drawn));
  dispatchEvent(new Event("addresschange"));
}

// Closing the dialog undoes the step that opened it, so that Back does not open it again.
export function leaveDialog() {
  if (leavingDialog) return;
  leavingDialog = true;
  if (history.state?.from === withoutDialog(current())) history.back();
  else go({ ...current(), why: null }, { replace: true });
}

const withoutDialog = (state) => addressOf({ ...state, why: null });

function visit(address, replace) {
  rememberPlace();
  if (replace || address === location.hash) history.replaceState(null, "", address);
  else history.pushState({ from: location.hash }, "", address);
  draw();
}

function followLink(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  visit(link.getAttribute("href"), false);
}

function rememberPlace() {
  if (!settled) return;
  const focus = document.activeElement.getAttribute("href");
  history.replaceState({ ...history.state, scroll: scrollY, focus }, "");
}

async function draw() {
  const [before, state] = [drawn, current()];
  drawn = state;
  leavingDialog = false;
  dispatchEvent(new Event("addresschange"));
  showDialog(state);
  if (before && before.why !== state.why && withoutDialog(before) === withoutDialog(state)) return;

  drawing.abort();
  const { signal } = (drawing = new AbortController());
  const { scroll, focus } = history.state ?? {};
  settled = false;
  if (!scroll) scrollTo(0, 0);
  await showView(state, signal);
  if (signal.aborted) return;
  if (scroll) scrollTo(0, scroll);
  if (before) restoreFocus(focus);
  settled = true;
}

// The control that was used may be gone or hidden. A keyboard then goes on from the view's heading.
function restoreFocus(href) {
  const view = $("main > section:not([hidden])");
  const link = [...view.querySelectorAll("a")].find((link) => href && link.getAttribute("href") === href);
  const active = document.activeElement;
  const lost = active === document.body || active.disabled || !active.getClientRects().length;
  if (link || lost) (link ?? view.querySelector("h1")).focus({ preventScroll: true });
}
