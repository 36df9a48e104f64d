"""Filters on metadata, dates in it, and `update`."""

import math
import shutil
from datetime import UTC, date, datetime, timedelta, timezone
from fractions import Fraction

import numpy as np
import pytest

from attnindex import Index
from attnindex.search import filters
from attnindex.store import Snapshot
from tests.support.paths import DATA
from tests.support.toy import fill, picture

TOKYO = timezone(timedelta(hours=9))
LONG = "a text of over fifteen bytes"
SCALARS = [
    *(0, -0.0, 1, True, False, 1.5, -2, 2**53, 2**53 + 1, 2.0**53, 2**64 - 1, -(2**63), math.inf, math.nan),
    *("", "a", "a\0", "é", "\udc80", "😀", LONG[:15], LONG[:16], LONG, LONG + "!", "2021-03-04", b"a", None),
    *(date(2021, 3, 4), date(2021, 3, 5), date.min, datetime(1969, 12, 31, 23), datetime(2021, 3, 4)),
    *(datetime(2021, 3, 4, 20), datetime(2021, 3, 4, 20, tzinfo=UTC), datetime(2021, 3, 5, 5, tzinfo=TOKYO)),
]
VALUES = [*SCALARS, [], [1, 1.0, "a"], [2**53 + 1, date(2021, 3, 4), [1]], list(range(100)), {"a": 1}]


def store(index, values):
    index.add_many((str(n), picture(n), {"v": value, "n": n}) for n, value in enumerate(values))


def passing(index, condition):
    return [index.get(key).metadata["v"] for key in index.keys(where={"v": condition})]


@pytest.mark.slow
def test_the_index_answers_as_the_metadata_does(toy_index):
    store(toy_index, VALUES)
    toy_index.add(picture(0), key="no field")
    ordered = [v for v in SCALARS if v is not None and not isinstance(v, bytes)]
    ordered += [
        Fraction(1, 3),
        10**30,
        np.float32(1.5),
        np.datetime64("2021-03-04T20", "ns"),
        "2021-03-04T20:00Z",
    ]
    conditions = [{name: value} for name in ("$gt", "$gte", "$lt", "$lte") for value in ordered]
    conditions += [{name: value} for name in ("$eq", "$ne", "$contains") for value in [*ordered, *VALUES]]
    conditions += [{"$in": VALUES[start::5]} for start in range(5)]
    everything = {key: toy_index.get(key).metadata for key in toy_index}
    for condition in conditions:
        for where in ({"v": condition}, {"v": condition, "n": {"$gte": 3, "$ne": 22}}):
            parsed = list(filters._parse(where))
            expected = [key for key, fields in everything.items() if all(c.holds(fields) for c in parsed)]
            assert toy_index.keys(where=where) == expected, where


@pytest.mark.parametrize("start", range(3))
def test_a_long_list_passes_what_its_values_pass_one_by_one(toy_index, start):
    store(toy_index, VALUES)
    wanted = [*VALUES[start::3], *range(100, 140), *(f"{LONG}{n}" for n in range(3))]
    one_by_one = {key for value in wanted for key in toy_index.keys(where={"v": {"$eq": value}})}
    assert toy_index.keys(where={"v": {"$in": wanted}}) == sorted(one_by_one)


def test_a_long_list_reads_few_entries_even_if_all_values_start_alike(toy_index, monkeypatch):
    store(toy_index, [f"{LONG}{n}" for n in range(300)])
    monkeypatch.delattr(Snapshot, "entry")
    with toy_index._store.reading() as snapshot:
        for where in {"v": {"$in": [f"{LONG}{n}" for n in range(33)]}}, {"n": {"$in": list(range(33))}}:
            assert filters.Filter(snapshot, where).pool.tolist() == list(range(1, 34))


def test_what_the_operators_mean(toy_index):
    store(toy_index, [2019, 2020.5, 2021, "2022", None, [2021, "red"], "red"])
    assert passing(toy_index, {"$gte": 2020.5}) == [2020.5, 2021]
    assert passing(toy_index, {"$gt": 2019, "$lt": 2021}) == [2020.5]
    assert passing(toy_index, {"$lte": "q"}) == ["2022"]
    assert passing(toy_index, {"$in": (2021, None, "red")}) == [2021, None, "red"]
    assert passing(toy_index, {"$in": []}) == []
    assert passing(toy_index, {"$contains": "red"}) == passing(toy_index, [2021, "red"]) == [[2021, "red"]]
    assert toy_index.keys(where={"v": {"$ne": 2019}}, offset=1, limit=2) == ["2", "3"]
    assert toy_index.keys(where={"absent": {"$ne": 1}}) == toy_index.keys(where={}) == toy_index.keys()
    assert toy_index.keys(where=lambda metadata: metadata["n"] > 5) == ["6"]


def test_times_compare_as_precisely_as_both_allow(toy_index):
    times = [date(2021, 3, 4), datetime(2021, 3, 4, 20), datetime(2021, 3, 5, 5, tzinfo=TOKYO)]
    store(toy_index, times)
    day, naive, aware = times
    assert repr(passing(toy_index, {"$gt": date.min})) == repr(times)
    assert passing(toy_index, {"$lte": day}) == passing(toy_index, "2021-03-04") == [day, naive]
    assert passing(toy_index, datetime(2021, 3, 4, 20, tzinfo=UTC)) == times
    assert passing(toy_index, {"$gt": naive}) == passing(toy_index, {"$gte": "2021-03-05T01:00"}) == [aware]
    assert passing(toy_index, {"$gt": 0}) == []


@pytest.mark.parametrize(
    ("where", "error"),
    [
        ({"v": {"$regex": "a"}}, "not an operator"),
        ({"v": {"$gt": 1, "lt": 3}}, "not an operator"),
        ({"$or": [{"v": 1}]}, "top level"),
        ({"v": {"$in": "abc"}}, "takes a list"),
        ({"v": {"$gt": None}}, "takes a number"),
        ("v=1", "takes a dict"),
    ],
)
def test_a_filter_that_means_nothing_is_refused_even_by_an_empty_index(toy_index, where, error):
    with pytest.raises((TypeError, ValueError), match=error):
        toy_index.keys(where=where)


@pytest.mark.slow
def test_a_dict_filter_reads_no_entry(toy_index, monkeypatch):
    toy_index.add_many((str(n), picture(n), {"n": n, "tags": [n % 7], "at": f"{n:03}"}) for n in range(500))
    monkeypatch.delattr(Snapshot, "entry")
    where = {
        "n": {"$gte": 200, "$ne": 210},
        "tags": {"$contains": 0},
        "at": {"$lt": "230", "$in": ["203", "224"]},
    }
    with toy_index._store.reading() as snapshot:
        allowed = filters.Filter(snapshot, where)
        assert allowed.pool.tolist() == [204, 225] and allowed.keep(np.array([225, 3, 204])).tolist() == [
            225,
            204,
        ]


def test_update_changes_some_fields_and_nothing_else(toy_index):
    fill(toy_index, range(5))
    preview = toy_index.preview("k1")
    toy_index.update("k1", {"n": 3, "seen": date(2020, 1, 1)})
    assert toy_index.get("k1").metadata == {"n": 3, "toy": True, "seen": date(2020, 1, 1)}
    assert toy_index.keys(where={"n": 3}) == toy_index.keys(where={"n": {"$gt": 2, "$lt": 4}}) == ["k1", "k3"]
    assert toy_index.keys(where={"n": 1}) == [] and toy_index.preview("k1") == preview
    with pytest.raises(KeyError):
        toy_index.update("missing", {})
    with pytest.raises(TypeError, match="metadata"):
        toy_index.update("k1", None)
    toy_index.update("k2", {"a": "x" * 600_000})
    with pytest.raises(ValueError, match="limited"):
        toy_index.update("k2", {"b": "x" * 600_000})
    assert "b" not in toy_index.get("k2").metadata and toy_index.check() == []


def test_a_format_1_file_answers_before_and_after_its_first_write(tmp_path):
    path = shutil.copy(DATA / "format-1-default.attn", tmp_path)
    for readonly in (True, False):
        with Index.open(path, readonly=readonly) as index:
            if not readonly:
                index.update("rocket", {"seen": date(2020, 1, 1)})
            assert index.keys(where={"number": {"$gte": 1, "$ne": 3}}) == ["chelsea", "coffee"]
            assert index.keys(where={"tags": {"$contains": "coffee"}}) == ["coffee"]
            assert index.keys(where={"seen": {"$lt": date.max}}) == ([] if readonly else ["rocket"])
            assert (index.info()["format"], index.info()["without_keypoints"]) == (1 if readonly else 4, 4)
            assert index.check() == []
