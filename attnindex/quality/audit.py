"""`Index.audit`: searching with a simulated photo of each stored picture, to find those that will fail."""

from collections.abc import Hashable
from typing import Literal, NamedTuple, cast

import numpy as np

from attnindex.images import read
from attnindex.ingest.report import Progress, ProgressCounter
from attnindex.matching.verdict import Judge
from attnindex.presets.table import load_matcher, require_keypoints
from attnindex.quality.simulation import simulated_photo
from attnindex.search.filters import Filter
from attnindex.search.identification import NUM_RANKED
from attnindex.search.options import check_field_name, thing_of
from attnindex.search.retrieval import Search
from attnindex.search.scoring import Scorer
from attnindex.search.stored_query import stored_query
from attnindex.store import Snapshot
from attnindex.vision.describer import Describer
from attnindex.vision.keypoints.detail import decode_detail
from attnindex.vision.query import Query

MIN_CONFUSED_CONFIDENCE = 0.1  # If a picture loses its verdict to rivals, those with this much are named.


class Finding(NamedTuple):
    """A stored picture that is too "plain" to be verified, or is "confusable" with the keys in `others`."""

    key: str
    kind: Literal["plain", "confusable"]
    others: list[str]


def audit(
    allowed: Filter, describer: Describer, group_by: Hashable | None, progress: Progress | None
) -> list[Finding]:
    check_field_name(group_by)
    require_keypoints(allowed.snapshot, "audit")
    ids, findings = allowed.ids().tolist(), []
    counter = ProgressCounter(progress, len(ids))
    for image_id in ids:
        if finding := _examine(allowed, describer, image_id, group_by):
            findings.append(finding)
        counter.step()
    return sorted(findings)


def _examine(
    allowed: Filter, describer: Describer, image_id: int, group_by: Hashable | None
) -> Finding | None:
    snapshot, matcher = allowed.snapshot, load_matcher(describer.name)
    entry, description = snapshot.entry(image_id), snapshot.description(image_id)
    if not (description.keypoints and len(description.keypoints.signatures)):
        return Finding(entry.key, "plain", [])
    if description.detail:
        query = describer.query(read(simulated_photo(entry, description.keypoints, description.detail)))
    else:  # An image of format 2 with no preview has no picture, so its own keypoints stand in for a photo.
        query = stored_query(snapshot, matcher, image_id, None, None)
    search = Search(Scorer(snapshot, matcher, query), allowed, group_by=group_by)
    verdicts = search.examine(NUM_RANKED)[1] | search.verifier.best(np.array([image_id]))

    def other_things(ids: set[int]) -> list[str]:
        thing, entries = thing_of(entry.key, entry.metadata, group_by), map(snapshot.entry, ids)
        return sorted(each.key for each in entries if thing_of(each.key, each.metadata, group_by) != thing)

    own, verified = verdicts.get(image_id), {at for at, verdict in verdicts.items() if verdict.verified}
    if not (own and (own.verified or _is_verified_alone(snapshot, query, image_id))):
        return Finding(entry.key, "plain", other_things(verified))
    if not own.verified:
        verified |= {at for at, verdict in verdicts.items() if verdict.confidence >= MIN_CONFUSED_CONFIDENCE}
        verified |= {cast(int, own.rival.name)} if own.rival else set()
    others = other_things(verified)
    return Finding(entry.key, "confusable", others) if others else None


def _is_verified_alone(snapshot: Snapshot, query: Query, image_id: int) -> bool:
    """Tell whether a picture would be verified if it had no rivals."""
    keypoints, detail = query.description.keypoints, snapshot.detail_or_preview(image_id)
    if not (keypoints and detail):
        return False
    best = Judge(keypoints).best(snapshot.packed_keypoints([image_id])[0], decode_detail(detail))
    return bool(best and best.verified)
