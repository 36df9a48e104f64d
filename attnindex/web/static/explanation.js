// The content of "Why?": each picture comes with the words that say how to read it.

import { listOf } from "./address.js";
import { fieldList } from "./card.js";
import { element } from "./dom.js";
import { nameLine } from "./names.js";
import { boxOverlay, frame, matchOverlay, spotlight, redTint } from "./picture.js";
import { joinPoints } from "./point-lines.js";
import { chance, counted, percent } from "./text.js";

const RED_LEGEND = "Red marks where the two differ, when one is laid over the other.";

const figure = (caption, image, ...overlays) =>
  element("figure", {}, element("div.well", {}, frame(image, ...overlays)), element("figcaption", {}, caption));

const part = (heading, legend, ...content) =>
  element("section", {}, element("h2", {}, heading), element("p.muted", {}, legend), ...content);

// `query` and `stored` are the two images, as the server describes them, and `state` is the address.
export function explanationParts(explanation, query, stored, { relevant, irrelevant, detected }) {
  // A detected look-alike has no outline to say where in the photo it lies.
  const box = detected ? !explanation.verified && explanation.queryBox : query.box;
  return [
    match(explanation, { ...query, box }, stored),
    (relevant || irrelevant) && marks(explanation, stored, { relevant, irrelevant }),
    explanation.rival && rivalry(explanation, stored),
    regionPairs(explanation, explanation.seen, stored),
    attention(explanation, explanation.seen, stored),
    part("This hit", stored.key, fieldList(stored.fields)),
  ].filter(Boolean);
}

// Returns the parts that compare a duplicate with the version to keep.
export function comparisonParts({ map, any }, keeper, other) {
  const same = "Apart from size and compression, this one shows nothing that the one to keep does not.";
  const legend = any ? RED_LEGEND : map ? same : "They do not line up closely enough to show where they differ.";
  const figures = [figure("The one to keep", keeper), figure("This one", other), differenceFigure(other, map)];
  return [
    part("Side by side", legend, element("div.figures.large", {}, ...figures)),
    part("The one to keep", keeper.key, fieldList(keeper.fields)),
    part("This one", other.key, fieldList(other.fields)),
  ];
}

// The picture is shown in grey, since red marks could otherwise not be told from red objects.
function differenceFigure(image, differences, caption = "Where they differ") {
  if (!differences) return null;
  const node = figure(caption, image, redTint(differences));
  node.classList.add("grey");
  return node;
}

function match(explanation, query, stored) {
  const { verified, score, confidence, points } = explanation;
  const figures = element(
    "div.figures.large",
    {},
    figure("The query", query, boxOverlay(query.box), matchOverlay(explanation.query)),
    figure("This hit", stored, matchOverlay(explanation.stored)),
    differenceFigure(stored, explanation.stored.differences),
  );
  if (verified) joinPoints(figures, points);
  const legend = verified
    ? `The two share ${counted(points.length, "detail")} (yellow dots) in the same arrangement. ` +
      "Lines join some of them, and green outlines the object."
    : "It could not be confirmed as the very object. Its white box is the part that is most like the query.";
  const verdict = verified ? "A sure match" : "A look-alike";
  return part(
    `${verdict}. Score ${score.toFixed(2)} of 1`,
    explanation.stored.differences ? `${legend} ${RED_LEGEND}` : legend,
    element("p", {}, `Confidence that it is the very object: ${chance(confidence)}.`),
    figures,
  );
}

function marks({ unmarkedScore }, { id }, { relevant, irrelevant }) {
  const effect = listOf(relevant).includes(id)
    ? "You marked it right, so it scores 1."
    : listOf(irrelevant).includes(id)
      ? "You marked it wrong, so it scores 0."
      : "Its score and box also follow how much it is like the hits that you marked right, and unlike the wrong ones.";
  return part("Your marks", `${effect} Without marks it scores ${unmarkedScore.toFixed(2)}, for the reasons below.`);
}

function rivalry({ rival, contested }, stored) {
  const legend =
    "Another stored image fits the same place of the query, but its print differs, so only one can be right. " +
    "The two share their confidence.";
  const figures = [
    figure("This hit", stored),
    figure(element("div", {}, "Its rival", nameLine(rival.key)), rival),
    differenceFigure(stored, contested, "Where the two rivals differ"),
  ];
  return part(
    "Its closest rival",
    contested ? `${legend} Red marks where they differ, which is where the query was looked at most closely.` : legend,
    element("div.figures.large", {}, ...figures),
    fieldList(rival.fields),
  );
}

function regionPairs({ pairs, pairCount }, query, stored) {
  const row = (pair) =>
    element(
      "div.pair",
      {},
      figure("Query", query, spotlight(query, pair.query.mask, pair.query.box)),
      figure("Hit", stored, spotlight(stored, pair.stored.mask, pair.stored.box)),
      element(
        "div",
        {},
        element("b", {}, `${percent(pair.similarity)} alike`),
        element("meter", { value: pair.weight, ariaHidden: true }),
        `Counts for ${percent(pair.weight)}`,
      ),
    );
  const selection = pairs.length < pairCount ? ` Of ${pairCount} pairs, these count most.` : "";
  const legend = `Each pair shows a part of the query, and the part of the hit that it was matched with.${selection}`;
  return part(
    "Parts that look alike",
    pairs.length ? legend : "No parts were matched.",
    element("div.pairs", {}, ...pairs.map(row)),
  );
}

function attention(explanation, query, stored) {
  return part(
    "Where attention went",
    "What is clear counts in the score. What is greyed out hardly does.",
    element(
      "div.figures",
      {},
      figure("The query", query, spotlight(query, explanation.query.attention)),
      figure("This hit, seen alone", stored, spotlight(stored, explanation.stored.attention)),
      figure("This hit, with the query in mind", stored, spotlight(stored, explanation.stored.topDownAttention)),
    ),
  );
}
