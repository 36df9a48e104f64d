// The address holds the state, as in #results?id=…&box=…, and every view is drawn from it alone.
// Therefore reload, Back, Forward and a new tab need no code of their own.

// Parses an address into {view, ...parameters}. Every value is a string.
export function stateOf(address) {
  const [view, parameters] = address.slice(1).split("?");
  return { ...Object.fromEntries(new URLSearchParams(parameters)), view: view || "collection" };
}

export const current = () => stateOf(location.hash);

// Lists are joined by commas, and parameters that are empty or false are left out.
export function queryString(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value && String(value));
  return String(new URLSearchParams(given)).replaceAll("%2C", ",");
}

export function addressOf({ view, ...parameters }) {
  const query = queryString(parameters);
  return `#${view}${query && "?"}${query}`;
}

// Returns the address of the view behind the dialog.
export const withoutDialog = (state) => addressOf({ ...state, why: null, keeper: null, page: null, detected: null });

// Returns that view's address as it was before any "Show more".
export const firstPageOf = (state) => withoutDialog({ ...state, pages: null });

export const listOf = (text) => (text ? text.split(",") : []);

// A box is [x0, y0, x1, y1] in fractions of its image.
export const boxOf = (text) => (text ? listOf(text).map(Number) : null);

export const boxText = (box) => box?.map((fraction) => Number(fraction.toFixed(5))).join();

// Returns the parameters that define the query.
export const queryOf = ({ id, upload, box, scene }) => ({ id, upload, box, scene });

// Returns those that define one card: the query, its marks, and the card's page of hits or its detected box.
export function cardOf(state) {
  const { relevant, irrelevant, page, detected } = state;
  return { ...queryOf(state), relevant, irrelevant, page, detected };
}
