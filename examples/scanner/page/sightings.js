// What the page says of the scanner's hits. A sighting is a hit with its `thing`, its `name` and a `certainty`.

import { plainText } from "./fields.js";
import { GROUP_BY } from "./settings.js";

// A sighting of a lower rank never displaces one of a higher.
export const SURE = { rank: 2, words: "This is", style: "sure" };
export const LIKELY = { rank: 1, words: "Probably", style: "unsure" };
export const POSSIBLE = { rank: 0, words: "Possibly", style: "unsure" };

const PICTURE_SUFFIX = /\.(jpe?g|png|webp|avif|heic|gif|tiff?|bmp)$/i;

function sighting(hit, certainty) {
  const isGrouped = GROUP_BY !== null && Object.hasOwn(hit.metadata, GROUP_BY);
  const thing = JSON.stringify(isGrouped ? [hit.metadata[GROUP_BY]] : hit.key);
  const name = plainText(hit.metadata.name) || hit.key.replace(PICTURE_SUFFIX, "") || hit.key;
  return { ...hit, thing, name, certainty };
}

/** Return the sightings in a camera's next frame. */
export async function searchFrame(scanner, frame) {
  const hits = await scanner.track(frame, { group_by: GROUP_BY, verified: false });
  return hits.map((hit) => sighting(hit, hit.verified ? SURE : LIKELY));
}

/** Return the sightings in a photo: the answer of `identify`, and any other objects that are surely there. */
export async function searchPhoto(scanner, photo) {
  const { status, hit, candidates } = await scanner.identify(photo, { group_by: GROUP_BY });
  const certainty = { sure: SURE, likely: LIKELY, ambiguous: POSSIBLE }[status];
  const answer = status === "unknown" ? [] : (hit ? [hit] : candidates).map((each) => sighting(each, certainty));
  const aligned = answer.filter((each) => each.verified);
  const others = (await scanner.detect(photo, { group_by: GROUP_BY, verified: true }))
    .filter((other) => !aligned.some((each) => holdsCentre(each, other) && holdsCentre(other, each)))
    .map((other) => sighting(other, SURE));
  // `detect` looks more closely, so what it verifies overrules an answer that rests on looks alone.
  return others.length && !aligned.length ? others : [...answer, ...others];
}

export function centreOf({ outline }) {
  return [0, 1].map((axis) => outline.reduce((sum, corner) => sum + corner[axis], 0) / outline.length);
}

/** Return whether the box around one hit's outline holds the centre of another. */
function holdsCentre({ outline }, other) {
  return centreOf(other).every(
    (centre, axis) => outline.some((corner) => corner[axis] < centre) && outline.some((corner) => corner[axis] > centre),
  );
}
