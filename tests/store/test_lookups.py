"""The kernel that looks up many records at once, against single lookups."""

import numpy as np
import pytest

from attnindex import DamagedIndexError, Index
from attnindex.store.lmdb.lookups import look_up_ids
from attnindex.store.tables import Table, id_key
from tests.support import toy
from tests.support.storage import last_commit, reading

IDS = np.arange(402, dtype=np.int64)


@pytest.fixture
def filled(toy_index):
    toy.fill(toy_index, range(400))
    with toy_index.transaction():
        for seed in range(0, 400, 9):
            toy_index.remove(f"k{seed}")
    return toy_index


@pytest.mark.slow
def test_values_are_those_of_single_lookups_whatever_their_size_or_order(filled):
    ids = np.random.default_rng(0).permutation(IDS)
    with last_commit(filled) as commit:
        for tree in map(commit.tree, (Table.REGIONS, Table.KEYPOINTS, Table.DETAILS, b"absent")):
            assert tree.get_many(ids) == [tree.get(id_key(image_id)) or b"" for image_id in ids.tolist()]
        assert commit.tree(Table.KEYPOINTS).info.depth > 1


@pytest.mark.slow
def test_a_changed_record_among_many_is_damage(filled, toy_path):
    with reading(filled) as snapshot:
        ids = snapshot.ids().copy()
        record = snapshot.regions(ids[50:51])[0].tobytes()
    filled.close()
    toy_path.write_bytes(toy_path.read_bytes().replace(record, record[:-1] + bytes([record[-1] ^ 1])))
    with Index.open(toy_path, readonly=True) as index, reading(index) as snapshot:
        assert len(snapshot.regions(ids[:50])[1]) == 51
        with pytest.raises(DamagedIndexError, match="fails its checksum"):
            snapshot.regions(ids)


@pytest.mark.slow
def test_no_content_of_a_page_leads_the_search_outside_the_file(filled):
    with last_commit(filled) as commit:
        pages, tree = commit.pages, commit.tree(Table.KEYPOINTS).info
        intact = np.frombuffer(bytes(pages.view), np.uint8)
    paths = look_up_ids(intact, pages.size, tree.root, tree.depth, IDS)[1]
    random, lost = np.random.default_rng(0), 0
    for page in random.choice(paths.ravel(), 20).tolist():
        file = intact.copy()
        file[page * pages.size + random.integers(12, pages.size, 400)] = random.integers(0, 256, 400)
        # As plain Python, the kernel raises at any index outside the array.
        spans, _ = look_up_ids.function(file, pages.size, tree.root, tree.depth, IDS[2::45])
        lost += np.count_nonzero(spans[:, 1] == 0)
    assert 0 < lost < 20 * len(spans)
