// Showing a key. A key that is a path is shown as the file's name, with the folder below it.

import { element } from "./dom.js";
import { info } from "./info.js";

// A key counts as a path if it is absolute, or ends in a file suffix as exported keys do. "AC/DC" stays whole.
const IS_PATH = /^([a-z]:)?[\\/]|\.\w+(#[\d,]+)?$/i;

export const shortName = (key) => (IS_PATH.test(key) && key.split(/[\\/]/).pop()) || key;

// A name that is too long is cut at its start, because the end tells one photo from the next.
export const nameLine = (key) => element("div.name", { title: key }, element("bdi", {}, shortName(key)));

// The folder is never cut, since any part of it may be the one that differs.
export function folderLine(key) {
  const folder = key.slice(key.startsWith(info.root) ? info.root.length : 0, -shortName(key).length);
  return folder && element("p.muted", {}, folder);
}
