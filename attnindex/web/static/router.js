// Navigation between addresses. Each entry of the history also keeps its scroll position and its focused link.
// A link with the class "resume", such as a tab, restores the scroll position at which its view was left.
// The window gets an "addresschange" event whenever the address has changed.

import { addressOf, current, firstPageOf, stateOf, withoutDialog } from "./address.js";
import { $ } from "./dom.js";

const SCROLL_DEBOUNCE_MS = 150; // Scrolling is debounced, because browsers limit the rate of history writes.

const places = new Map(); // This maps the address of a view's first page to its {pages, scroll, focus}.
let showView, showDialog;
let drawn = null; // This is the state that is on screen.
let drawing = new AbortController();
let settled = false; // Until a view is fully drawn, its scroll position is not worth saving.
let leavingDialog = false;
let scrolling;

// `view(state, signal)` draws a state, and resolves when it is done. `dialog(state)` opens or closes the dialog.
export function start({ view, dialog }) {
  [showView, showDialog] = [view, dialog];
  history.scrollRestoration = "manual";
  addEventListener("popstate", draw);
  addEventListener("click", followLink);
  addEventListener("scroll", () => {
    clearTimeout(scrolling);
    scrolling = setTimeout(rememberPlace, SCROLL_DEBOUNCE_MS);
  });
  draw();
}

// Shows another state. Back returns to this one, unless it is replaced.
export function go(state, { replace = false } = {}) {
  visit(addressOf(state), { replace });
}

// Records in the address a change that is already on screen, such as a mark.
export function amend(changes) {
  drawn = { ...current(), ...changes };
  history.replaceState(history.state, "", addressOf(drawn));
  dispatchEvent(new Event("addresschange"));
}

// Closing the dialog undoes the step that opened it, so that Back does not open it again.
export function leaveDialog() {
  if (leavingDialog) return;
  leavingDialog = true;
  const behind = withoutDialog(current());
  if (history.state?.from === behind) history.back();
  else visit(behind, { replace: true });
}

function visit(address, { replace = false, place = {} }) {
  const from = addressOf(current());
  rememberPlace();
  if (replace || address === from) history.replaceState(place, "", address);
  else history.pushState({ ...place, from }, "", address);
  draw();
}

function followLink(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const address = link.getAttribute("href");
  // A click on the current view's own tab resets that view.
  const resumes = link.matches(".resume") && address !== firstPageOf(current());
  const { pages, ...place } = (resumes && places.get(address)) || {};
  visit(addressOf({ ...stateOf(address), pages }), { place });
}

function rememberPlace() {
  if (!settled) return;
  const place = { scroll: scrollY, focus: document.activeElement.getAttribute("href") };
  history.replaceState({ ...history.state, ...place }, "");
  places.set(firstPageOf(drawn), { ...place, pages: drawn.pages });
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

// The control that was used may be gone or hidden. The focus then moves to the view's heading.
function restoreFocus(href) {
  const view = $("main > section:not([hidden])");
  const link = [...view.querySelectorAll("a")].find((link) => href && link.getAttribute("href") === href);
  const active = document.activeElement;
  const lost = active === document.body || active.disabled || !active.getClientRects().length;
  if (link || lost) (link ?? view.querySelector("h1")).focus({ preventScroll: true });
}
