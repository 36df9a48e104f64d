"""What the page makes of the scanner's answers. A stand-in worker gives them, so no wheel is needed."""

import shutil
import time

import build
import pytest
import runtime
from PIL import Image
from playwright.sync_api import expect

# It answers each call with what the test last sent for it.
WORKER = """
const results = { track: [], detect: [] };
const channel = new BroadcastChannel("test");
channel.onmessage = ({ data }) => channel.postMessage(Boolean(Object.assign(results, data)));
onmessage = ({ data }) => postMessage({ result: results[data.call] });
"""
STORY = "A paragraph that is long enough to wrap on a phone.\n\n" * 30


@pytest.fixture(scope="module")
def camera_options():
    return ["--use-fake-device-for-media-stream=device-count=2"]


@pytest.fixture(scope="module")
def new_context(playwright, launch_options):
    return playwright.chromium.launch(**launch_options).new_context


@pytest.fixture
def site(tmp_path):
    site = shutil.copytree(runtime.HERE / "page", tmp_path / "shop")
    (site / "scanner/worker.js").write_text(WORKER)
    build.write_service_worker(site)
    return site


def hit(name, *, verified=True, left=10, **fields):
    outline = [[left, 10], [left + 90, 10], [left + 90, 100], [left, 100]]
    return {
        "key": "a.jpg" if name == "" else name,
        "metadata": {"name": name, **fields},
        "verified": verified,
        "outline": outline,
    }


def answer(page, **results):
    expect(page.get_by_role("progressbar")).to_be_hidden()
    page.evaluate(
        """(results) => new Promise((onmessage) => {
            window.channel = Object.assign(window.channel ?? new BroadcastChannel("test"), { onmessage });
            channel.postMessage(results);
        }).then(Boolean)""",
        results,
    )


def film(page, *hits):
    """Show the camera these things, and wait until the page has drawn them."""
    answer(page, track=list(hits))
    names = [f"{'' if each['verified'] else 'Probably '}{each['metadata']['name'] or 'a'}" for each in hits]
    expect(page.locator("#labels span")).to_have_text(names)


def expect_cards(page, *titles):
    expect(page.locator("#found summary")).to_have_text(list(titles))


def test_details_stay_until_they_are_dismissed_or_replaced(host, visit):
    with visit(host, fake_clock=True) as page:
        film(page, vase := hit("Vase", story=STORY))
        page.locator("#found").evaluate("(list) => (list.scrollTop = 300)")
        for in_view in [], [vase], [vase | {"verified": False}], []:
            film(page, *in_view)
            expect_cards(page, "This is Vase")
            assert page.locator("#found").evaluate("(list) => list.scrollTop") == 300

        film(page, hit("Bear", verified=False))
        expect_cards(page, "Probably Bear", "This is Vase")
        film(page, hit("Bear", story=STORY))
        expect_cards(page, "This is Bear")
        assert page.locator("#found").evaluate("(list) => list.scrollTop") == 0

        page.get_by_role("button", name="Enlarge").tap()
        assert page.locator("#found").bounding_box()["height"] > 0.8 * page.viewport_size["height"]
        film(page)
        answer(page, track=[vase])
        page.evaluate("new Promise((resolve) => camera.requestVideoFrameCallback(() => resolve()))")
        expect_cards(page, "This is Bear")
        page.get_by_role("button", name="Back to the picture").tap()
        expect_cards(page, "This is Vase")

        page.get_by_role("button", name="Dismiss Vase").tap()
        film(page, vase, hit("Cup", left=200))
        expect_cards(page, "This is Cup")
        film(page)
        page.clock.fast_forward(3000)
        film(page, hit("Cup"))
        film(page, vase)
        expect_cards(page, "This is Vase")


def test_fields_are_rows_with_paragraphs_and_links(host, visit):
    links = ["https://example.org/a_(b)", "http://example.org/?q=1&r=é"]
    fields = {
        "about": f"One\nline.\r\n\r\nSee {links[0]}, or ({links[1]}). javascript:alert(1) <b>text</b>",
        "year": 0,
        "on show": False,
        "tags": ["oil", None, "canvas"],
        "size": {"width": 30, "depth": None},
        "word": "long" * 99,
    }
    with visit(host) as page:
        film(page, hit("", **fields, nothing=None, blank=" ", empty=[]))
        expect_cards(page, "This is a")
        expect(page.locator("dt")).to_have_text(["about", "year", "on show", "tags", "size", "width", "word"])
        paragraphs = page.locator("dd p").all_inner_texts()
        assert paragraphs == [
            *fields["about"].split("\r\n\r\n"),
            "0",
            "no",
            "oil, canvas",
            "30",
            fields["word"],
        ]
        assert [each.get_attribute("href") for each in page.get_by_role("link").all()] == links
        assert page.locator("#found").evaluate("(list) => list.scrollWidth === list.clientWidth")


def test_a_photo_is_answered_in_words(host, visit, tmp_path):
    Image.new("RGB", (3000, 2000)).save(photo := tmp_path / "photo.jpg")
    bear, cub = hit("Bear", verified=False), hit("Cub", verified=False)
    vase, twin, cup = hit("Vase"), hit("Twin"), hit("Cup", left=200)
    with visit(host, camera=False) as page:
        for status, candidates, detected, cards, labels, words in [
            ("sure", [vase, bear], [twin, cup], ["This is Vase", "This is Cup"], ["Vase", "Cup"], ""),
            ("likely", [bear, cub], [], ["Probably Bear"], ["Probably Bear"], ""),
            ("ambiguous", [bear, cub], [], ["Possibly Bear", "Possibly Cub"], [], "one of these"),
            ("unknown", [bear], [], [], [], "Nothing from the catalogue"),
            ("ambiguous", [vase, twin], [vase], ["Possibly Vase", "Possibly Twin"], [], "one of these"),
            ("likely", [bear], [cup], ["This is Cup"], ["Cup"], ""),
        ]:
            first = candidates[0] if status in ("sure", "likely") else None
            answer(page, identify={"status": status, "hit": first, "candidates": candidates}, detect=detected)
            page.set_input_files("#file", photo)
            expect_cards(page, *cards)
            expect(page.locator("#status")).to_contain_text(words)
            expect(page.locator("#labels span")).to_have_text(labels)
        assert page.evaluate("[photo.width, photo.height]") == [1280, 853]


def test_the_camera_switches_rests_while_hidden_and_runs_again(host, visit):
    def running_camera():
        page.wait_for_function("() => camera.srcObject?.active && !camera.paused")
        expect(page.get_by_role("button", name="Switch camera")).to_be_visible()
        return page.evaluate("(window.track = camera.srcObject.getVideoTracks()[0]).label")

    def set_hidden(hidden):
        page.evaluate(
            """(value) => {
                Object.defineProperty(document, "hidden", { value, configurable: true });
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    with visit(host) as page:
        film(page, hit("Vase"))
        first = running_camera()
        page.get_by_role("button", name="Switch camera").tap()
        assert page.evaluate("track.readyState") == "ended"
        second = running_camera()
        assert second != first

        page.evaluate("camera.pause()")
        assert running_camera() == second
        set_hidden(True)
        assert page.evaluate("[track.readyState, camera.srcObject]") == ["ended", None]
        expect_cards(page, "This is Vase")
        set_hidden(False)
        assert running_camera() == second
        film(page, hit("Cup"))


def test_a_stalled_download_is_begun_again_and_then_offered_to_the_visitor(site, host, visit):
    (site / "scanner/worker.js").write_text("onmessage = () => postMessage({ progress: 0.75 });")
    with visit(host, fake_clock=True) as page:
        expect(page.get_by_role("status")).to_contain_text("75%")
        with page.expect_worker():
            page.clock.fast_forward(16_000)
        page.clock.fast_forward(16_000)
        expect(page.get_by_role("alert")).to_contain_text("could not be downloaded")
        (site / "scanner/worker.js").write_text(WORKER)
        page.context.new_cdp_session(page).send("Network.clearBrowserCache")  # The date may be the same.
        page.get_by_role("button", name="Try again").tap()
        expect(page.get_by_role("status")).to_have_text("Point the camera at an object.")


@pytest.mark.parametrize("successor", ["another site", "a page for every address"])
def test_the_service_worker_retires_once_its_site_is_gone(site, host, visit, successor):
    with visit(host) as page:
        expect(page.get_by_text("Works offline.")).to_be_visible()
        page.wait_for_function("() => navigator.serviceWorker.controller")
        shutil.rmtree(site)
        site.mkdir()
        (site / "index.html").write_text("<title>Next</title>")
        if successor == "a page for every address":
            host.fallback = "/shop/index.html"
        page.context.new_cdp_session(page).send("Network.clearBrowserCache")
        # On a slow machine, the first visit is answered before the host is.
        page.reload()
        kept = """async () =>
            (await caches.keys()).length || Boolean(await navigator.serviceWorker.getRegistration())"""
        deadline = time.monotonic() + 60
        while page.evaluate(kept):
            assert time.monotonic() < deadline
            page.wait_for_timeout(50)
        page.reload()
        assert page.title() == "Next"
