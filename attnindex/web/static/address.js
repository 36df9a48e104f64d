// The address holds the state, as in #results?id=…&box=…, and every view is drawn from it alone.
// So reload, Back, Forward and a new tab need no code of their own.

// Returns {view, ...parameters}, all as text.
export function stateOf(address) {
  const [view, parameters] = address.slice(1).split("?");
  return { ...Object.fromEntries(new URLSearchParams(parameters)), view: view || "collection" };
}

export const current = () => stateOf(location.hash);

// Lists are joined by commas, and what is empty or false is left out.
export function queryString(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value && String(value));
  return String(new URLSearchParams(given)).replaceAll("%2C", ",");
}

export function addressOf({ view, ...parameters }) {
  const query = queryString(parameters);
  return `#${view}${query && "?"}${query}`;
}

// The address of what lies behind the dialog, and of that before "Show more".
export const withoutDialog = (state) => addressOf({ ...state, why: null, keeper: null });

export const firstPageOf = (state) => withoutDialog({ ...state, pages: null });

export const listOf = (text) => (text ? text.split(",") : []);

// A box is [x0, y0, x1, y1] in fractions of its image.
export const boxOf = (text) => (text ? listOf(text).map(Number) : null);

export const boxText = (box) => box?.map((fraction) => Number(fraction.toFixed(5))).join();

// The parameters that say what is searched for.
export const queryOf = ({ id, upload, box, scene }) => ({ id, upload, box, scene });
