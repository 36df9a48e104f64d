// The "Why?" dialog, which is open while the address has why=<the hit's id>.

import { boxOf, queryOf } from "./address.js";
import { request } from "./api.js";
import { $ } from "./dom.js";
import { explanationParts } from "./explanation.js";
import { leaveDialog } from "./router.js";
import { Status } from "./status.js";

const dialog = $("#why");
const status = new Status();
let loading = new AbortController();

export async function showWhy(state) {
  loading.abort();
  if (!state.why) return dialog.close();
  const { signal } = (loading = new AbortController());
  status.busy("Explaining…");
  $("#why-content").replaceChildren(status.node);
  if (!dialog.open) dialog.showModal();
  try {
    const [query, stored, explanation] = await Promise.all([
      request("image", queryOf(state), { signal }),
      request("image", { id: state.why }, { signal }),
      request("explain", { ...queryOf(state), why: state.why }, { signal }),
    ]);
    const boxed = { ...query, box: boxOf(state.box) ?? query.box };
    const withMarks = Boolean(state.relevant || state.irrelevant);
    $("#why-content").replaceChildren(...explanationParts(explanation, boxed, stored, withMarks));
  } catch (error) {
    if (!signal.aborted) status.fail(error, () => showWhy(state));
  }
}

$("#close-why").onclick = leaveDialog;
dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  leaveDialog();
});
// The dialog's content fills it, so a click on the dialog itself is one on the backdrop.
dialog.addEventListener("click", ({ target }) => target === dialog && leaveDialog());
