"""Indexes of one vector an image, which give no box, no region matching and no verification."""

from collections.abc import Sequence
from pathlib import Path

import apsw
import faiss
import numpy as np
import sqlite_vec

from attnindex import Index
from attnindex.presets.table import load_matcher
from attnindex.search.batch import Batch
from attnindex.vision.description import ATTENDED
from bench.speed.searching import WIDTH, Asked, K
from bench.speed.timing import race, seconds


def measure(path: Path, scratch: Path, asked: Sequence[Asked]) -> None:
    """Search one vector an image: its attended region's, padded to the width of the flat index."""
    with Index.open(path, readonly=True) as index, index._reading() as (snapshot, preset):
        space, ids = load_matcher(preset.name).space(snapshot), snapshot.ids()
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
