"""The stored versions of one picture that is not added."""

from dataclasses import replace

import numpy as np

from attnindex.duplicates.copies import Level, relate
from attnindex.duplicates.versions import File, State, Version
from attnindex.geometry.homography import corners_of
from attnindex.images import Source, decode, encode_preview
from attnindex.matching.verdict import Verdict
from attnindex.presets.table import load_matcher
from attnindex.results import Hit
from attnindex.search.filters import Filter
from attnindex.search.hits import aligned_hit
from attnindex.search.options import Options
from attnindex.search.scoring import FEATURELESS, Scorer, structure
from attnindex.search.verification import Verifier
from attnindex.store import Entry, Snapshot
from attnindex.vision.describer import Describer
from attnindex.vision.keypoints.edits import mirrored
from attnindex.vision.query import Query

CHECKED = 8  # The images with the most votes that are judged. Twice as many follow while more are found.


def find_copies(allowed: Filter, describer: Describer, source: Source, level: Level) -> list[Hit]:
    """Return a hit for each allowed image that is a version of `source`, the best first."""
    snapshot, picture = allowed.snapshot, decode(source, describer.side)
    (description,) = describer.describe([picture])
    if not allowed.most or structure(description.maps) <= FEATURELESS[0]:
        return []
    entry = Entry("", {}, picture.size, source.path, source.nbytes, source.mtime_ns, source.digest, True)
    upload = Version(entry, description.keypoints, description.detail, encode_preview(picture), source)
    itself = File.of(entry).identity if source.path else None

    def counts(stored: Entry) -> bool:
        file = File.of(stored)
        return stored.box is None and file.state != State.CHANGED and file.identity != itself

    keypoints = description.keypoints
    verifiers = [Verifier(allowed, each) for each in (keypoints, keypoints and mirrored(keypoints))]
    same_bytes = allowed.keep(snapshot.with_digest(source.digest)).tolist()
    related = _related(snapshot, upload, verifiers if keypoints else [], same_bytes, level)
    found = {image_id: related[image_id] for image_id in sorted(related) if counts(snapshot.entry(image_id))}
    query = Query(description, picture.size, (0, 0, *picture.size))
    scorer = Scorer(snapshot, load_matcher(describer.name, Options()), query)
    aligned = {image_id: verdict for image_id, verdict in found.items() if verdict}
    scores = scorer.lift(scorer.score(np.array(list(found), np.int64)), aligned, verifiers[0])
    hits = []
    for (image_id, verdict), score, regions in zip(
        found.items(), scores.values.tolist(), scores.boxes, strict=True
    ):
        stored = snapshot.entry(image_id)
        if verdict:
            hits.append(aligned_hit(stored, regions, verdict, score, picture.size, query_boxed=False))
        else:  # The same bytes.
            corners = corners_of(query.frame)
            hit = Hit(stored.key, 1.0, query.frame, stored.metadata, stored.size, query.frame, confidence=1.0)
            hits.append(replace(hit, verified=True, outline=corners, query_outline=corners))
    return sorted(hits, key=lambda hit: (-hit.score, hit.key))


def _related(
    snapshot: Snapshot, upload: Version, verifiers: list[Verifier], same_bytes: list[int], level: Level
) -> dict[int, Verdict | None]:
    """Return the upload's versions by id, each with its verdict; those of the `same_bytes` need none."""
    found, judged = dict[int, Verdict | None].fromkeys(same_bytes), set(same_bytes)
    for verifier in verifiers:
        count, before = CHECKED, -1
        while len(found) > before:
            ids, before = set(verifier.likeliest(count).tolist()) - judged, len(found)
            aligned = [image_id for image_id, _ in verifier.verdicts(np.array(sorted(ids), np.int64))]
            for image_id in dict.fromkeys(aligned):
                if relation := relate(upload, Version.load(snapshot, image_id), level):
                    found[image_id] = relation.verdict
            judged.update(aligned)
            count *= 2
    return found
