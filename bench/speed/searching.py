"""The cost and the recall of a search, once the query is described."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import apsw
import faiss
import numpy as np
import sqlite_vec

from attnindex import Hit, Index
from attnindex.description import ATTENDED
from attnindex.images import read
from attnindex.query import Options, Query
from attnindex.registry import load_preset
from attnindex.retrieval import find, load_matcher
from attnindex.search.batch import Batch
from bench.speed.timing import race, report, seconds
from bench.speed.variations import variation

Asked = tuple[Query, Options]

WIDTH = 384  # Of a DINOv2-S vector.
K = 10
UNSEEN = 10**7  # Seeds from here on make variations that are in no collection.


def queries(photos: Sequence[np.ndarray], count: int) -> dict[str, list[Asked]]:
    """Describe `count` queries of each kind."""
    preset = load_preset("default")
    picked = [photos[i] for i in np.random.default_rng(0).integers(len(photos), size=count)]

    def described(pixels: np.ndarray, focus: str = "object", *, boxed: bool = False) -> Asked:
        box = np.tile(pixels.shape[1::-1], 2) * [0.25, 0.25, 0.7, 0.75] if boxed else None
        return preset.query(read(pixels), box), Options(focus)

    return {
        "source photo": [described(photo) for photo in picked],
        "new variation": [described(variation(photos, UNSEEN + number)) for number in range(count)],
        "box": [described(photo, boxed=True) for photo in picked],
        "scene": [described(photo, "scene") for photo in picked],
    }


def search(index: Index, asked: Asked, where: Any = None, *, exact: bool = False) -> list[Hit]:
    with index._reading() as (snapshot, preset):
        query, options = asked
        return find(snapshot, load_matcher(preset.name, options), query, K, where=where, exact=exact)


def against_flat(path: Path, asked: Sequence[Asked]) -> None:
    with Index.open(path, readonly=True) as index:
        size, flat = len(index), faiss.IndexFlatIP(WIDTH)
        vectors = np.random.default_rng(0).random((size, WIDTH), np.float32)
        flat.add(vectors)
        for query in asked:  # Both are measured with their data in memory.
            search(index, query)
        ours, theirs = race(asked, lambda query: search(index, query), lambda _: flat.search(vectors[:1], K))
        report(f"search of {size:,}", ours, "FAISS IndexFlatIP", theirs)
        filters = {
            "a value that 1% have": {"shelf": 3},
            "a value that half have": {"half": 1},
            "a function that passes 10%": lambda metadata: metadata["shelf"] < 10,
        }
        for name, where in filters.items():
            (taken,) = race(asked[:20], lambda query, where=where: search(index, query, where))
            report(f"  where= {name}", taken, "no filter", ours)


def recall(path: Path, kinds: dict[str, list[Asked]]) -> None:
    with Index.open(path, readonly=True) as index:
        for kind, asked in kinds.items():
            shared = [
                len(set(search(index, query)) & set(search(index, query, exact=True))) for query in asked
            ]
            print(
                f"first {K} of {len(index):,} as with exact=True, {kind}: {np.mean(shared) / K:.1%}",
                flush=True,
            )
        (taken,) = race(asked[:3], lambda query: search(index, query, exact=True))
        print(f"exact=True: {taken:,.0f} ms", flush=True)


def other_peers(path: Path, scratch: Path, asked: Sequence[Asked]) -> None:
    """Search one vector an image: its attended region's, padded to the width of the flat index."""

    with Index.open(path, readonly=True) as index, index._reading() as (snapshot, preset):
        space, ids = load_matcher(preset.name, Options()).space(snapshot), snapshot.ids()
        batches = [Batch.load(snapshot, part) for part in np.array_split(ids, len(ids) // 1000 + 1)]
        batches += [Batch.of(query.description) for query, _ in asked]
        vectors = np.concatenate([space.vectors(batch)[batch.offsets[:-1] + ATTENDED] for batch in batches])
    stored, probes = np.split(np.pad(vectors, [(0, 0), (0, WIDTH - vectors.shape[1])]), [len(ids)])

    database = apsw.Connection(str(scratch / "vectors.sqlite"))  # Many builds of sqlite3 load no extension.
    database.enable_load_extension(True)
    database.load_extension(sqlite_vec.loadable_path())
    database.execute(f"create virtual table vectors using vec0(vector float[{WIDTH}])")
    with database:
        database.executemany("insert into vectors(vector) values (?)", ([row.tobytes()] for row in stored))
    statement = f"select rowid from vectors where vector match ? and k = {K}"
    (taken,) = race(probes, lambda probe: database.execute(statement, [probe.tobytes()]).fetchall())
    database.close()
    print(f"sqlite-vec, {len(stored):,}: {taken:.1f} ms", flush=True)

    graph = faiss.IndexHNSWFlat(WIDTH, 32, faiss.METRIC_INNER_PRODUCT)
    graph.hnsw.efSearch = 64
    build = seconds(graph.add, stored)
    (taken,) = race(probes, lambda probe: graph.search(probe[None], K))
    truth = np.argsort(-probes @ stored.T, axis=1)[:, :K]
    kept = np.mean(
        [np.isin(found, best).mean() for found, best in zip(graph.search(probes, K)[1], truth, strict=True)]
    )
    print(
        f"FAISS HNSW, {len(stored):,}: {taken:.2f} ms, recall {kept:.1%}, built in {build:.0f} s", flush=True
    )
