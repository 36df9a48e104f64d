// The Results view: #results?id=… for a stored image or ?upload=… for the user's own, with `box` or `scene`.

import { current, queryOf } from "./address.js";
import { request } from "./api.js";
import { $ } from "./dom.js";
import { hitShelves } from "./hits.js";
import { Listing } from "./listing.js";
import { dropMarks, showMarks } from "./marks.js";
import { outlineOnQuery, showQuery } from "./query-panel.js";
import { counted } from "./text.js";

const FIRST_SEARCH =
  "The first search loads the search code, and on a new machine compiles it. That can take a minute, once.";

const listing = new Listing($("#hits"));
let searched = false;

export async function showResults(state, signal) {
  const query = queryOf(state);
  showMarks();
  if (!(query.id || query.upload)) {
    $("#query").hidden = true;
    return listing.say("Nothing has been searched yet. Choose, drop or paste an image, or pick one in Collection.");
  }
  const shown = new Set();
  const shelves = hitShelves();
  const source = {
    busy: "Searching…",
    whySlow: !searched && FIRST_SEARCH,
    empty: "There are no other images in the index.",
    placedAbove: (count) => `The sure matches at the top have gained ${counted(count, "hit")}.`,
    layout: shelves.layout,
    async load(next, options) {
      if (!next) await loadQuery(query, options);
      const { relevant, irrelevant } = current();
      const answer = await request("query", { ...query, relevant, irrelevant, ...next }, options);
      searched = true;
      dropMarks(answer.gone);
      if (answer.unverifiable) shelves.explainUnsure(answer.unverifiable);
      outlineOnQuery(answer.items.find((hit) => hit.verified));
      // A longer search may order its first hits differently, so a further page is the hits not yet shown.
      const items = answer.items.filter((hit) => !shown.has(hit.id)).map((hit) => ({ ...hit, page: next?.page }));
      return { ...answer, items };
    },
    render(hit) {
      shown.add(hit.id);
      return shelves.render(hit);
    },
  };
  return listing.show(source, signal);
}

async function loadQuery(query, options) {
  try {
    showQuery(await request("image", query, options), query);
  } catch (error) {
    if (!options.signal.aborted) $("#query").hidden = true;
    throw error;
  }
}
