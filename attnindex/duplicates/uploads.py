"""`Index.copies_of`: finding the stored versions of an *upload*, a picture that is not added."""

import numpy as np

from attnindex.duplicates.copies import MatchLevel, relate
from attnindex.duplicates.files import FileState, FileStatus
from attnindex.duplicates.versions import Version
from attnindex.geometry.homography import corners_of
from attnindex.images import Source, decode, encode_preview
from attnindex.matching.refinement import refined
from attnindex.matching.verdict import Verdict
from attnindex.presets.table import load_matcher
from attnindex.results import Hit
from attnindex.search.filters import Filter
from attnindex.search.hits import aligned_hit
from attnindex.search.scoring import FEATURELESS_RAMP, Scorer, strongest_edge
from attnindex.search.verification import Verifier
from attnindex.store import Entry, Snapshot
from attnindex.vision.describer import Describer
from attnindex.vision.keypoints.transforms import mirrored
from attnindex.vision.query import Query

INITIAL_CANDIDATES = 8  # This many top-voted images are judged. The number doubles while copies turn up.


def find_copies(allowed: Filter, describer: Describer, source: Source, level: MatchLevel) -> list[Hit]:
    """Return a hit for each allowed image that is a version of `source`, the best first."""
    snapshot, picture = allowed.snapshot, decode(source, describer.side)
    (description,) = describer.describe([picture])
    if not allowed.max_count or strongest_edge(description.maps) <= FEATURELESS_RAMP[0]:
        return []
    entry = Entry(
        key="",
        metadata={},
        size=picture.size,
        path=source.path,
        nbytes=source.nbytes,
        mtime_ns=source.mtime_ns,
        digest=source.digest,
        has_preview=True,
    )
    upload = Version(entry, description.keypoints, description.detail, encode_preview(picture), source)
    own_file = FileStatus.of(entry).identity if source.path else None

    def is_listed(stored: Entry) -> bool:
        """Entries with a box, changed files and the upload's own file are left out."""
        file = FileStatus.of(stored)
        return stored.box is None and file.state != FileState.CHANGED and file.identity != own_file

    keypoints = description.keypoints
    verifiers = [Verifier(allowed, each) for each in (keypoints, keypoints and mirrored(keypoints))]
    same_bytes = allowed.keep(snapshot.with_digest(source.digest)).tolist()
    related = _related_images(snapshot, upload, verifiers if keypoints else [], same_bytes, level)
    found = {id: related[id] for id in sorted(related) if is_listed(snapshot.entry(id))}
    query = Query(description, picture.size, (0, 0, *picture.size))
    scorer = Scorer(snapshot, load_matcher(describer.name), query)
    aligned = {image_id: verdict for image_id, verdict in found.items() if verdict}
    scores = scorer.lift(scorer.score(np.array(list(found), np.int64)), aligned, verifiers[0])
    hits = []
    for (image_id, verdict), score, regions in zip(
        found.items(), scores.values.tolist(), scores.boxes, strict=True
    ):
        stored = snapshot.entry(image_id)
        if verdict:
            hits.append(
                aligned_hit(stored, regions, refined(verdict), score, picture.size, query_boxed=False)
            )
        else:  # The image has the same bytes, so it matches as a whole.
            corners = corners_of(query.frame)
            hits.append(
                Hit(
                    key=stored.key,
                    score=1.0,
                    box=query.frame,
                    metadata=stored.metadata,
                    size=stored.size,
                    query_box=query.frame,
                    verified=True,
                    outline=corners,
                    query_outline=corners,
                    confidence=1.0,
                )
            )
    return sorted(hits, key=lambda hit: (-hit.score, hit.key))


def _related_images(
    snapshot: Snapshot, upload: Version, verifiers: list[Verifier], same_bytes: list[int], level: MatchLevel
) -> dict[int, Verdict | None]:
    """Map the ids of the upload's versions to their verdicts. The ids in `same_bytes` map to None."""
    found, judged = dict[int, Verdict | None].fromkeys(same_bytes), set(same_bytes)
    for verifier in verifiers:
        count, found_before = INITIAL_CANDIDATES, -1
        while len(found) > found_before:
            ids, found_before = set(verifier.candidates(count).tolist()) - judged, len(found)
            aligned = [image_id for image_id, _ in verifier.verdicts(np.array(sorted(ids), np.int64))]
            for image_id in dict.fromkeys(aligned):
                if relation := relate(upload, Version.load(snapshot, image_id), level):
                    found[image_id] = relation.verdict
            judged.update(aligned)
            count *= 2
    return found
