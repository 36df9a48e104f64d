"""Adding in bulk: on threads, on a process pool and on a Dask cluster."""

import io
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from attnindex import Index
from tests.support.toy import content, fill, picture, save


@pytest.mark.parametrize("workers", [1, 3])
def test_failures_are_named_and_shift_nothing(toy_index, tmp_path, workers):
    good, cut, missing = (
        save(tmp_path / "good.png", 0),
        save(tmp_path / "cut.png", 1),
        str(tmp_path / "no.png"),
    )
    Path(cut).write_bytes(Path(cut).read_bytes()[:200])
    items = [cut, good, missing, ("junk", b"junk"), 7, ("set", picture(1), {"a": {1}})]
    items += [(f"k{width}", picture(0)[:, :width], {"width": width}) for width in range(1, 12)]
    calls = []
    report = toy_index.add_many(items, workers=workers, progress=lambda *call: calls.append(call))
    assert report.added == [good, *(f"k{width}" for width in range(1, 12))]
    assert {source for source, _ in report.failed} == {cut, missing, "junk", "<item 4>", "set"}
    assert all(failure.reason for failure in report.failed)
    assert all(entry.size[0] == entry.metadata["width"] for entry in map(toy_index.get, report.added[1:]))
    assert calls == [(done + 1, len(items)) for done in range(len(items))]


def test_arguments_are_checked(toy_index):
    for one in ("photo.jpg", Path("photos"), b"bytes", picture(0), io.BytesIO(b"a\nb")):
        with pytest.raises(TypeError, match="collection"):
            toy_index.add_many(one)
    with pytest.raises(ValueError, match="workers"):
        toy_index.add_many([], workers=0)


def test_of_two_images_under_one_key_the_first_is_stored_and_the_second_reported(toy_index):
    items = [("k", picture(0)), ("k", picture(1)), ("k", picture(0), {"n": 1}), ("k", picture(0))]
    for added in ["k"], []:
        report = toy_index.add_many(items, workers=2)
        assert report.added == added and [source for source, _ in report.failed] == ["k", "k"]
        assert toy_index.add_many({"k": picture(0)}).unchanged == ["k"]


def test_a_reused_buffer_is_read_in_time(toy_index):
    def frames(buffer):
        for seed in range(30):
            buffer[:] = picture(seed)
            yield buffer

    assert len(set(toy_index.add_many(frames(picture(0)), workers=2).added)) == 30


def test_images_are_streamed(toy_index):
    done, ahead = [0], []

    def images():
        for seed in range(600):
            ahead.append((seed - done[-1], seed - len(toy_index)))
            yield picture(seed)

    toy_index.add_many(images(), workers=2, progress=lambda count, _: done.append(count))
    assert max(undescribed for undescribed, _ in ahead) < 60
    assert max(uncommitted for _, uncommitted in ahead) < 320


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_keeps_finished_work_and_a_second_run_resumes(toy_index, workers):
    def interrupt(done, _):
        if done == 25:
            raise KeyboardInterrupt

    images = [picture(seed) for seed in range(60)]
    with pytest.raises(KeyboardInterrupt):
        toy_index.add_many(images, workers=workers, progress=interrupt)
    report = toy_index.add_many(images, workers=workers)
    assert (len(report.unchanged), len(report.added), len(toy_index)) == (25, 35, 60)


def test_an_error_in_the_callers_iterator_keeps_what_came_before(toy_index):
    def images():
        yield from map(picture, range(10))
        raise ConnectionError

    with pytest.raises(ConnectionError):
        toy_index.add_many(images(), workers=2)
    assert len(toy_index) == 10


def test_new_metadata_is_not_taken_for_unchanged(toy_index):
    fill(toy_index, [1])
    assert toy_index.add_many([("k1", picture(1), {"n": 2})]).added == ["k1"]
    assert toy_index.get("k1").metadata == {"n": 2}


def assert_equals_local(index, executor, folder):
    items = [save(folder / f"{seed}.png", seed) for seed in range(20)] + [
        ("a", picture(1), {"n": 1}),
        b"junk",
    ]
    report = index.add_many(items, executor=executor)
    with Index.open(folder / "local.attn") as local:
        assert local.add_many(items, workers=1) == report and len(report.added) == 21
        assert content(local) == content(index)


def test_a_process_pool_builds_the_same_index(toy_index, tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_equals_local(toy_index, pool, tmp_path)


@pytest.mark.slow
def test_a_dask_cluster_builds_the_same_index(toy_index, tmp_path):
    from dask.distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        assert_equals_local(toy_index, client.get_executor(), tmp_path)
