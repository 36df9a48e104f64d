export const byId = (id) => document.getElementById(id);

/** Make an element. Strings in `content` become text nodes, so keys and metadata are never read as HTML. */
export function element(tag, properties, ...content) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...content);
  return made;
}
