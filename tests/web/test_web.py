"""The server of the browser page, through Flask's client: its guards, its messages and what it keeps."""

import io
import mimetypes
import shutil
import threading
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from skimage import data

from attnindex import Index
from attnindex.store import Put, Store
from attnindex.web import collection, create_app, errors, tasks, uploads
from attnindex.web.parameters import id_of
from tests.support.paths import DATA

CAT = id_of("cat")


def jpeg(pixels):
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG")
    return content.getvalue()


@pytest.fixture
def index(tmp_path):
    with Index.open(tmp_path / "i.attn") as index:
        index.add_many({"cat": data.chelsea(), "Cafe\u0301 au lait": data.coffee()}, workers=1)
        yield index


@pytest.fixture
def client(index):
    return create_app(index, "i.attn", "t").test_client()


def finished(client, path):
    while (response := client.get(path)).status_code == 202:
        pass
    return response


def test_every_address_needs_the_token_and_a_local_host(client):
    for path in "", "api/info", "static/main.js":
        with client.get(f"/t/{path}") as response:
            assert response.status_code == 200
            assert "default-src 'self'" in response.headers["Content-Security-Policy"]
        for prefix in "/", "/wrong/", "/té/":
            assert client.get(prefix + path).status_code == 403
        assert client.get(f"/t/{path}", headers={"Host": "elsewhere.test"}).status_code == 400
    assert client.get("/").text.startswith("Open the full address")


def test_scripts_and_styles_have_their_types_whatever_the_system_says(client, monkeypatch):
    monkeypatch.setattr(mimetypes, "guess_type", lambda *_: ("text/plain", None))
    for name, expected in ("main.js", "text/javascript"), ("base.css", "text/css"):
        with client.get(f"/t/static/{name}") as response:
            assert response.mimetype == expected


@pytest.mark.slow
def test_an_upload_never_reaches_the_disk(spawn):
    server = spawn("""
        import tempfile
        from attnindex.web import Browser
        tempfile.TemporaryFile = None
        browser = Browser(Index.open(path), "i.attn")
        print(browser.url)
        browser.run()
    """)
    url, content = urlsplit(server.line()), jpeg(data.chelsea()) + np.random.default_rng(0).bytes(2**21)
    with closing(HTTPConnection(url.netloc)) as connection:
        connection.request("POST", f"{url.path}api/uploads", content)
        assert connection.getresponse().status == 200


def test_no_file_is_served_by_path(client, tmp_path):
    (tmp_path / "outside.jpg").write_bytes(jpeg(data.chelsea()))
    for route in "preview", "image", "query":
        response = client.get(f"/t/api/{route}?id={id_of(str(tmp_path / 'outside.jpg'))}")
        assert (response.status_code, response.json["error"]) == (404, errors.GONE)
    assert client.get("/t/static/../app.py").status_code == 404


@pytest.mark.parametrize(
    "path",
    [
        "nowhere",
        "query",
        "query?id=a",
        "query?id=é",
        f"query?id={CAT}&box=1,1,0,0",
        f"query?id={CAT}&box=0,0,nan,1",
        f"query?id={CAT}&box=0,0,1",
        f"query?id={CAT}&relevant={CAT}&irrelevant={CAT}",
        f"explain?id={CAT}",
        f"explain?id={CAT}&why={CAT}&detected=1,2,3",
        f"explain?id={CAT}&why={CAT}&detected=0,0,9,x",
        "groups?page=-1",
        "images?after=a",
        "duplicates?match=twin",
        "groups?n=five",
        "groups?method=magic",
    ],
)
@pytest.mark.slow
def test_a_mistyped_address_is_told_so(client, path):
    response = client.get(f"/t/api/{path}")
    assert response.status_code in (400, 404) and response.json == {"error": errors.BAD_ADDRESS}


def test_limits_and_failures_are_told_in_plain_words(client, index, monkeypatch, caplog):
    assert client.get("/t/api/groups?n=5000").json["error"] == "At most 2,000 groups can be made."
    assert "too small" in client.get(f"/t/api/query?id={CAT}&box=0,0,0.001,0.001").json["error"]
    assert "no group 9" in finished(client, "/t/api/members?n=1&group=9").json["error"]
    cut = client.post("/t/api/uploads?name=cut.jpg", data=jpeg(data.chelsea())[:30])
    assert cut.json["error"] == "cut.jpg cannot be read as an image. It may be damaged or cut short."
    monkeypatch.setattr(index, "info", lambda: 1 / 0)
    assert client.get("/t/api/info").json["error"] == errors.UNEXPECTED
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.slow
def test_too_many_regions_for_hierarchical_grouping_are_told_in_plain_words(tmp_path):
    with Index.open(tmp_path / "large.attn", preset="roi", previews=False) as index:
        index.add(data.coffee()[::8, ::8], key="0")
        with closing(Store(tmp_path / "large.attn", readonly=False)) as store:
            with store.reading() as snapshot:
                recipe, record = snapshot.header.recipe, snapshot.record(snapshot.id_of("0"))
            store.write(Put(recipe, [replace(record, key=str(n)) for n in range(1, 10_001)]))
        response = finished(create_app(index, "i", "t").test_client(), "/t/api/groups?method=hierarchical")
    assert response.json["error"].endswith("Choose k-means.")


@pytest.mark.parametrize("text", ["café", "cafe", " LAIT ", "lait caf"])
def test_the_filter_takes_words_however_they_are_typed(client, text):
    found = client.get("/t/api/images", query_string={"text": text}).json
    assert found["total"] == 1 and found["items"][0]["key"].endswith("au lait")


@pytest.mark.parametrize(
    ("keys", "root"),
    [
        (["/home/ann/2023/0007.jpg", "/home/ann/2024/0007.jpg"], "/home/ann/"),
        ([r"C:\home\ann\2023\0007.jpg", r"C:\home\ann\2024\0007.jpg"], "C:\\home\\ann\\"),
    ],
)
def test_the_filter_passes_over_the_folder_that_all_files_share(client, index, keys, root):
    index.add_many(dict.fromkeys(keys, data.chelsea()), workers=1)
    assert client.get("/t/api/info").json["root"] == root
    for text, expected in ("ann", []), ("0007", keys), ("2024 0007", keys[1:]), (keys[0], keys[:1]):
        found = client.get("/t/api/images", query_string={"text": text}).json["items"]
        assert [image["key"] for image in found] == expected


@pytest.mark.parametrize("text", ["", "ca"])
def test_pages_skip_no_image_when_the_index_changes(client, index, text):
    index.add_many({f"car {n}": data.coffee()[:32, :32] for n in range(collection.IMAGES_PER_PAGE - 1)})
    first = client.get("/t/api/images", query_string={"text": text}).json
    index.remove(first["items"][0]["key"])
    second = client.get("/t/api/images", query_string={"text": text, **first["next"]}).json
    assert [image["key"] for image in second["items"]] == ["cat"] and second["next"] is None


def test_metadata_reads_as_words(client, index):
    metadata = {"tags": ["a", "b"], "sold": False, "note": None, "at": {"row": 2}, "raw": b"xy"}
    index.add(data.chelsea(), key="cat", metadata=metadata)
    fields = dict(client.get(f"/t/api/image?id={CAT}").json["fields"])
    assert fields == {"tags": "a, b", "sold": "no", "note": "none", "at": "(row: 2)", "raw": "2 bytes"}


def test_the_regions_of_a_box_query_come_with_the_crop_that_they_lie_in(client):
    upload = client.post("/t/api/uploads", data=jpeg(data.astronaut())).json["upload"]
    whole, boxed = (
        client.get(f"/t/api/explain?upload={upload}&why={CAT}&box={box}").json["seen"]
        for box in ("", "0.4,0.4,0.5,0.6")
    )
    assert whole["size"] == [512, 512] and boxed["size"][0] < boxed["size"][1] < 512


def test_a_box_on_a_stored_image_is_described_from_its_original(client, index, tmp_path):
    (photo := tmp_path / "photo.jpg").write_bytes(jpeg(data.astronaut()))
    key = index.add(photo)
    hits = client.get(f"/t/api/query?id={id_of(key)}&box=0.25,0,0.5,0.5").json["items"]
    expected = [hit for hit in index.query(photo, box=(128, 0, 256, 256)) if hit.key != key]
    assert [(hit["key"], hit["score"]) for hit in hits] == [(hit.key, hit.score) for hit in expected]


@pytest.mark.parametrize(
    ("preset", "reason"), [("default", "attnindex rebuild"), ("roi", "look-alikes only")]
)
def test_images_that_cannot_be_sure_matches_are_owned_up_to(preset, reason, tmp_path):
    path = shutil.copy(DATA / f"format-1-{preset}.attn", tmp_path)
    with Index.open(path, readonly=True) as index:
        answer = create_app(index, "i", "t").test_client().get(f"/t/api/query?id={id_of(index.keys()[0])}")
    assert reason in answer.json["unverifiable"]


def test_a_stored_photo_does_not_hide_the_objects_in_it(client, index, tmp_path):
    table = Image.new("RGB", (900, 600), "grey")
    table.paste(Image.fromarray(data.coffee()), (150, 100))
    table.save(tmp_path / "table.jpg")
    hits = client.get(f"/t/api/objects?id={id_of(index.add(tmp_path / 'table.jpg'))}").json["items"]
    assert [hit["key"] for hit in hits] == ["Cafe\u0301 au lait"]


def test_only_the_latest_uploads_are_kept(client):
    oversized = jpeg(data.coffee()) + bytes(uploads.MAX_KEPT_BYTES)
    old, new = (client.post("/t/api/uploads", data=each).json for each in (jpeg(data.chelsea()), oversized))
    assert client.get("/t/api/query", query_string=new).json["items"][0]["key"].endswith("au lait")
    assert client.get("/t/api/query", query_string=old).json["error"].endswith("Choose it again.")


def test_further_pages_and_members_come_from_the_groups_that_were_shown(client, index):
    n = collection.GROUPS_PER_PAGE + 1
    index.add_many(
        data.astronaut()[y : y + 128, x : x + 128] for y in (0, 128, 256, 384) for x in (0, 150, 300)
    )
    paths = [f"/t/api/groups?n={n}&page=1", *(f"/t/api/members?n={n}&group={g}" for g in range(1, n + 1))]
    assert finished(client, f"/t/api/groups?n={n}").json["next"] == {"page": 1}
    before = [finished(client, path).json for path in paths]
    index.remove("cat")
    assert [finished(client, path).json for path in paths] == before


def test_groups_are_kept_until_the_index_changes(tmp_path):
    calls = []

    class CountingIndex(Index):
        def cluster(self, n, **options):
            calls.append(n)
            return super().cluster(n, **options)

    with CountingIndex.open(tmp_path / "i.attn") as index:
        client = create_app(index, "i", "t").test_client()
        for image in data.rocket(), data.astronaut():
            index.add(image)
            for _ in range(2):
                assert finished(client, "/t/api/groups?n=1").json["total"] == 1
                assert finished(client, "/t/api/members?n=1&group=1").json["items"]
    assert calls == [1, 1]


def test_slow_work_reports_progress_runs_alone_and_outlasts_a_change(index, monkeypatch):
    runner, begun, release = tasks.BackgroundTasks(index), threading.Event(), threading.Event()

    def slow(progress):
        progress(1, 4)
        begun.set()
        release.wait()
        return "slow"

    def fraction_done(name, work):
        with pytest.raises(tasks.TaskUnfinished) as unfinished:
            runner.result(name, work)
        return unfinished.value.fraction

    monkeypatch.setattr(tasks, "MAX_WAIT_SECONDS", 0.1)
    fraction_done("slow", slow)
    assert begun.wait(60)
    assert fraction_done("slow", slow) == 0.25 and fraction_done("quick", lambda _: "quick") is None
    index.remove("cat")
    release.set()
    monkeypatch.setattr(tasks, "MAX_WAIT_SECONDS", 60)  # On a busy machine, even quick work takes a while.
    assert runner.result("quick", lambda _: "quick") == "quick"
    assert runner.result("slow", lambda _: "again") == "slow"
    assert runner.result("slow", lambda _: "again") == "again"


def test_without_a_preview_a_key_searches_and_only_an_unchanged_original_gives_pixels(tmp_path):
    photo = tmp_path / "photo.jpg"
    photo.write_bytes(jpeg(data.chelsea()))
    with Index.open(tmp_path / "bare.attn", previews=False) as index:
        client, id = create_app(index, "i", "t").test_client(), id_of(index.add(photo))
        with client.get(f"/t/api/preview?id={id}") as placeholder:
            assert placeholder.mimetype == "image/svg+xml" and "No preview" in placeholder.text
        assert client.get(f"/t/api/explain?id={id}&why={id}").json["score"] > 0.9
        photo.write_bytes(jpeg(data.coffee()))
        index.add(data.chelsea(), key="cat")
        assert [hit["key"] for hit in client.get(f"/t/api/query?id={id}&box=0.2,0,0.8,1").json["items"]] == [
            "cat"
        ]
        assert client.get(f"/t/api/explain?id={id}&why={id}").json["score"] > 0.9
        assert "has changed" in client.get(f"/t/api/objects?id={id}").json["error"]


def test_a_deleted_file_is_no_longer_the_one_to_keep(index, client, tmp_path):
    for step in 1, 2, 3:
        Image.fromarray(data.astronaut()).reduce(step).save(tmp_path / f"{step}.jpg")
        index.add(tmp_path / f"{step}.jpg", str(step))

    def listed():
        return [
            [card["key"] for card in group] for group in finished(client, "/t/api/duplicates").json["items"]
        ]

    assert listed() == [["1", "2", "3"]]
    (tmp_path / "1.jpg").unlink()
    assert listed() == [["2", "3"]]
    (tmp_path / "2.jpg").write_bytes(jpeg(data.rocket()))
    assert listed() == []
