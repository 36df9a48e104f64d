// Searching with an image of the user's own: chosen, dropped or pasted.
// The server keeps a copy, so the file may be moved afterwards. The view changes only once the file has been read.

import { request } from "./api.js";
import { $ } from "./dom.js";
import { info } from "./info.js";
import { notify } from "./notice.js";
import { go } from "./router.js";

let sending = new AbortController();

async function searchWith([file, ...others]) {
  sending.abort();
  const { signal } = (sending = new AbortController());
  notify("busy", `Reading ${file.name}…`);
  try {
    const body = await contentOf(file);
    const { upload } = await request("uploads", { name: file.name }, { method: "POST", body, signal });
    go({ view: "results", upload });
    if (others.length) notify("note", `A search takes one image, so this one is with ${file.name}.`);
  } catch (error) {
    if (!signal.aborted) notify("error", error.message);
  }
}

async function contentOf(file) {
  const { maxFileBytes } = info;
  if (file.size >= maxFileBytes) {
    throw new Error(`${file.name} is too large: an image must be under ${maxFileBytes / 2 ** 20} MiB.`);
  }
  try {
    return new Blob([await file.arrayBuffer()]);
  } catch {
    throw new Error(`${file.name} cannot be read. It may be a folder, or it may have been moved.`);
  }
}

// Text that is dropped or pasted into a field is left to the browser.
function receive(event, { files }, ifNone) {
  if (!files.length && event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  if (files.length) searchWith([...files]);
  else notify("error", ifNone);
}

$("#choose").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => {
  if (target.files.length) searchWith([...target.files]);
  target.value = ""; // This lets the same file be chosen again.
};

addEventListener("paste", (event) => receive(event, event.clipboardData, "There is no image to paste. Copy one first."));
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.dataTransfer.types.includes("Files"));
});
addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  receive(event, event.dataTransfer, "That was text or a link. Save the image, and drop its file.");
});
