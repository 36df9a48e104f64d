// The dialog, which is open while the address has why=<an image's id>. It says why that image is a hit, or with
// keeper=<id> compares a duplicate with the version to keep.

import { boxOf, cardOf } from "./address.js";
import { request } from "./api.js";
import { $ } from "./dom.js";
import { comparisonParts, explanationParts } from "./explanation.js";
import { leaveDialog } from "./router.js";
import { Status } from "./status.js";

const dialog = $("#why");
const status = new Status();
let loading = new AbortController();

export async function showWhy(state) {
  loading.abort();
  if (!state.why) return dialog.close();
  const { signal } = (loading = new AbortController());
  $("#why-title").textContent = state.keeper ? "How do they differ?" : "Why this hit?";
  status.busy(state.keeper ? "Comparing…" : "Explaining…");
  $("#why-content").replaceChildren(status.node);
  if (!dialog.open) dialog.showModal();
  $("#why-sheet").focus(); // The keyboard scrolls the element that has the focus.
  try {
    $("#why-content").replaceChildren(...(await loadParts(state, signal)));
  } catch (error) {
    if (!signal.aborted) status.fail(error, () => showWhy(state));
  }
}

async function loadParts(state, signal) {
  const asked = state.keeper ? { id: state.keeper } : cardOf(state);
  const [query, stored, answer] = await Promise.all([
    request("image", asked, { signal }),
    request("image", { id: state.why }, { signal }),
    state.keeper
      ? request("differences", { id: state.why, keeper: state.keeper }, { signal })
      : request("explain", { ...asked, why: state.why }, { signal }),
  ]);
  if (state.keeper) return comparisonParts(answer, query, stored);
  const boxed = { ...query, box: boxOf(state.box) ?? query.box };
  return explanationParts(answer, boxed, stored, state);
}

$("#close-why").onclick = leaveDialog;
dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  leaveDialog();
});
// The sheet fills the dialog, so a click on the dialog itself is a click on the backdrop.
dialog.addEventListener("click", ({ target }) => target === dialog && leaveDialog());
