"""From an index to its groups of copies.

Each image votes in the inverted file for its few likely copies, so the work grows about as the images do.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import combinations

import numpy as np

from attnindex.jobs.duplicates.copies import CONTAINED, Link, Side, is_copy, link
from attnindex.jobs.ingest.pipeline import count_workers
from attnindex.jobs.ingest.report import Counter, Progress
from attnindex.search.filters import Filter, Where
from attnindex.search.scoring import FEATURELESS, structure
from attnindex.search.votes import InvertedFile
from attnindex.store import Entry, Snapshot
from attnindex.vision.keypoints.signatures import MIRRORED_BITS
from attnindex.vision.keypoints.values import Keypoints

CHUNK, TASK = 256, 16  # Images that are read at a time, and that a worker takes at a time.
VOTERS = 120  # An image's strongest keypoints. The others add time, and find no more copies.
LEAST_VOTES = 0.03  # Of an image's votes for itself. The hardest copies, crops and screenshots, get 0.05.
MOST_PARTNERS = 24  # Of each image, either way round. A larger group is joined through its members.
APART = 0.25  # Two parts of a picture that share less than this of the smaller are different things.


def find_duplicates(
    snapshot: Snapshot, where: Where | None, *, workers: int | None, progress: Progress | None
) -> list[list[str]]:
    """Return the groups by their first keys. An entry that is one object of a photo is in none."""
    workers, same_bytes = count_workers(workers), defaultdict(list)
    for image_id in Filter(snapshot, where).ids().tolist():
        if (entry := snapshot.entry(image_id)).box is None:
            same_bytes[entry.digest].append((image_id, entry))
    # One image stands for all with the same bytes. Sorting by digest makes the order of adds irrelevant.
    contents = [same_bytes[digest] for digest in sorted(same_bytes)]
    leaders = dict(
        max(same, key=partial(_detail_kept, snapshot)) if same[1:] else same[0] for same in contents
    )

    with ThreadPoolExecutor(workers, thread_name_prefix="attnindex") as executor:
        links = list(_links(snapshot, leaders, executor, Counter(progress, len(leaders))))
    groups = []
    for ids in _connected(leaders, _without_collages(links)):
        entries = [entry for image_id in ids for _, entry in same_bytes[leaders[image_id].digest]]
        # Blank pages may be equal to the byte, and still be different pages.
        if len(entries) > 1 and structure(snapshot.maps(ids[0])) > FEATURELESS[0]:
            entries.sort(key=lambda entry: (-entry.size[0] * entry.size[1], -entry.nbytes, entry.key))
            groups.append([entry.key for entry in entries])
    return sorted(groups)


def _detail_kept(snapshot: Snapshot, image: tuple[int, Entry]) -> tuple[bool, bool, bool]:
    image_id, entry = image
    return snapshot.keypoints(image_id) is not None, entry.has_preview, not entry.from_preview


def _links(
    snapshot: Snapshot, entries: Mapping[int, Entry], executor: Executor, counter: Counter
) -> Iterator[Link]:
    """Yield the pairs that are copies. Only this thread reads records; the workers compute."""
    ids, tried = list(entries), set[tuple[int, int, bool]]()
    inverted_file = InvertedFile(snapshot, np.sort(np.array(ids, np.int64)))

    def side(image_id: int) -> Side:
        return Side(image_id, entries[image_id].size, snapshot.packed_keypoints([image_id])[0])

    for start in range(0, len(ids), CHUNK):
        sides = [side(image_id) for image_id in ids[start : start + CHUNK]]
        tasks = (sides[at : at + TASK] for at in range(0, len(sides), TASK))
        pairs = {
            (a, b, mirror) if entries[a].digest < entries[b].digest else (b, a, mirror)
            for found in executor.map(partial(_partners, inverted_file), tasks)
            for a, b, mirror in found
        } - tried
        tried |= pairs
        linked = [executor.submit(link, side(a), side(b), mirror) for a, b, mirror in pairs]
        judged = [
            (found, executor.submit(is_copy, found, *(snapshot.preview(s.image_id) for s in found[:2])))
            for future in linked
            if (found := future.result())
        ]
        for found, verdict in judged:
            if verdict.result():  # The keypoints are done with, and would fill the memory.
                yield found._replace(
                    first=found.first._replace(payload=b""), second=found.second._replace(payload=b"")
                )
        for _ in sides:
            counter.step()


def _partners(inverted_file: InvertedFile, sides: Sequence[Side]) -> list[tuple[int, int, bool]]:
    """Return (image, likely copy, whether that is mirrored) for these images."""
    found = []
    for image_id, _, payload in sides:
        if not payload:
            continue
        signatures = Keypoints.decode(payload).signatures[:VOTERS]
        plain = inverted_file.count(signatures)
        least, plain[image_id] = LEAST_VOTES * plain[image_id], 0
        for mirror, votes in (False, plain), (True, inverted_file.count(signatures ^ MIRRORED_BITS)):
            voted = np.flatnonzero(votes > least)
            if len(voted) > MOST_PARTNERS:
                voted = voted[votes[voted] >= np.sort(votes[voted])[-MOST_PARTNERS]]
            found += [(image_id, other, mirror) for other in voted.tolist() if other != image_id]
    return found


def _without_collages(links: Sequence[Link]) -> list[tuple[int, int]]:
    """Drop the links from a picture to two others that lie apart in it: those are no copies of each other."""
    parts = defaultdict(list)
    for number, found in enumerate(links):
        for side, part in zip((found.first, found.second), found.parts, strict=True):
            if part.mean() < CONTAINED:
                parts[side.image_id].append((number, part))
    dropped = set()
    for held in parts.values():
        for (first, a), (second, b) in combinations(held, 2):
            if (a & b).sum() < APART * min(a.sum(), b.sum()):
                dropped |= {first, second}
    return [
        (found.first.image_id, found.second.image_id) for n, found in enumerate(links) if n not in dropped
    ]


def _connected(ids: Iterable[int], pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    groups = {image_id: [image_id] for image_id in ids}
    for a, b in pairs:
        small, large = sorted((groups[a], groups[b]), key=len)
        if small is not large:
            large += small
            groups.update(dict.fromkeys(small, large))
    return [group for image_id, group in groups.items() if group[0] == image_id]
