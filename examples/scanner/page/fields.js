// Lays out metadata for reading: a field a row, with paragraphs and links. Empty values are left out.

import { element } from "./dom.js";

// An address may hold a pair of brackets, and does not end in its sentence's punctuation.
const ADDRESS = /(https?:\/\/(?:[^\s<>"()]|\([^\s<>"()]*\))*(?:[\p{L}\p{N}/=_#-]|\([^\s<>"()]*\)))/iu;

const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** Return a value as text, which is empty if the value holds nothing. */
export function plainText(value) {
  if (value === null || value === undefined) return "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "object") return Object.values(value).map(plainText).filter(Boolean).join(", ");
  return String(value).trim();
}

export function fieldList(fields) {
  const row = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, ...blocks(value)));
  return element("dl", {}, ...Object.entries(fields).filter(([, value]) => plainText(value)).map(row));
}

function blocks(value) {
  if (isRecord(value)) return [fieldList(value)];
  if (Array.isArray(value) && value.some(isRecord)) return value.filter(plainText).flatMap(blocks);
  return plainText(value).split(/\n\s*\n/).map((text) => element("p", { dir: "auto" }, ...withLinks(text)));
}

function withLinks(text) {
  const link = (href) => element("a", { href, target: "_blank", rel: "noreferrer" }, href);
  return text.split(ADDRESS).map((part, at) => (at % 2 ? link(part) : part));
}
