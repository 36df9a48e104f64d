"""The browser page in Chromium, by mouse, touch and keyboard. All tests share one browser and one server."""

import io
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect, sync_playwright
from skimage import data

from attnindex import Index
from attnindex.demo import SIZE, compose_scenes
from attnindex.display.text import MATCHES
from attnindex.web.parameters import id_of
from tests.support import prints

MARKUP = "<img src=x onerror=\"document.title='run'\">\udcff"
LONG_NAME = "a very long name that many of the photos of this holiday begin with, number 0042.jpg"
COINS = (10, 10, 290, 230)
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
LAPTOP = {"viewport": {"width": 1366, "height": 650}}
SIDEWAYS = PHONE | {"viewport": {"width": 844, "height": 390}}
CAPTION = (20, 450, 170, 495)  # This box is on the poster, which has 512 x 512 pixels.
TIMEOUT_MS = 120_000  # The first search may have to compile.

expect.set_options(timeout=30_000)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the index, and two queries that are not in it: `cup-on-grass.jpg` and `table.jpg`."""
    folder = tmp_path_factory.mktemp("web")
    with Index.open(folder / "shop.attn") as index, index.transaction():
        for path, name in compose_scenes(folder):
            if path.name != "cup-on-grass.jpg":
                index.add(path, metadata={"object": name})
        for number in range(24):
            index.add(data.brick()[number * 9 :, :200], key=f"wall {number}")
        index.add(data.rocket(), key=MARKUP, metadata={MARKUP[:-1]: MARKUP})
        index.add(data.camera(), key=LONG_NAME)
        poster = Image.fromarray(data.astronaut())
        poster.save(folder / "poster.jpg")
        index.add(folder / "poster.jpg")
        poster.reduce(2).save(folder / "thumbnail.jpg")
        index.add(folder / "thumbnail.jpg", key="thumbnail")
        ImageDraw.Draw(poster).text(CAPTION[:2], "SAMPLE", "white", font_size=40, stroke_width=2)
        index.add(poster, key="captioned")
        for album, pixels in ("Café", data.horse()), ("Zoo", data.page()):
            (folder / album).mkdir()
            Image.fromarray(pixels).save(folder / album / "0007.jpg")
            index.add(folder / album / "0007.jpg")
        index.add(data.coins(), key="coins", box=COINS, metadata={"bought": date(2024, 5, 17)})
    table = Image.new("RGB", (900, 600), "grey")
    table.paste(Image.fromarray(data.camera()).resize((400, 400)).rotate(90), (40, 100))
    table.paste(Image.fromarray(data.coins()), (490, 150))
    table.save(folder / "table.jpg", quality=95)
    return folder


@pytest.fixture
def index(folder):
    with Index.open(folder / "shop.attn") as index:
        yield index


@contextmanager
def browsing(path):
    command = [sys.executable, "-m", "attnindex", "browse", path, "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def url(folder):
    with browsing(folder / "shop.attn") as url:
        yield url


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@contextmanager
def opened(chromium, url, device):
    """Yield the page at `url`. No script may fail, and nothing may be loaded from another machine."""
    with chromium.new_context(**device, permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page, errors, requested = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url)
        settle(page)
        yield page
    assert not errors
    assert all(address.startswith(("http://127.0.0.1:", "data:")) for address in requested)


@pytest.fixture
def page(chromium, url):
    with opened(chromium, url, DESKTOP) as page:
        yield page


@pytest.fixture
def phone(chromium, url):
    with opened(chromium, url, PHONE) as page:
        yield page


def settle(page):
    page.locator("[aria-busy=false]:visible").wait_for()


def search(page, action):
    """Do what starts a search, and return the names of the hits once they are shown."""
    with page.expect_response("**/api/query?*"):
        action()
    settle(page)
    return names(page)


def choose(page, path):
    return search(page, lambda: page.set_input_files("#file", path))


def cards(page):
    return page.locator(".card:visible")


def names(page):
    return cards(page).locator(".name").all_inner_texts()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def address(page):
    return dict(parse_qsl(page.evaluate("location.hash").partition("?")[2]))


def box_of(page, size=(1, 1)):
    return [float(f) * side for f, side in zip(address(page)["box"].split(","), size * 2, strict=True)]


def scroll_of(page):
    return page.evaluate("scrollY")


def is_uncovered(control):
    """Whether a click on the middle of a control would reach it."""
    return control.evaluate("""(node) => {
        const {x, y, width, height} = node.getBoundingClientRect();
        return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }""")


def on_query(page, x, y):
    frame = page.locator("#stage .frame").bounding_box()
    return frame["x"] + x * frame["width"], frame["y"] + y * frame["height"]


def drag(page, x0, y0, x1, y1):
    page.mouse.move(*on_query(page, x0, y0))
    page.mouse.down()
    page.mouse.move(*on_query(page, x1, y1), steps=3)
    page.mouse.up()


def swipe(page, x0, y0, x1, y1):
    path = [on_query(page, x0 + (x1 - x0) * step / 5, y0 + (y1 - y0) * step / 5) for step in range(6)]
    session = page.context.new_cdp_session(page)
    for kind, (x, y) in zip(["touchStart"] + ["touchMove"] * 5, path, strict=True):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def drop(page, *paths, text=None):
    """Drop files or text as the operating system does."""
    items = [{"mimeType": "text/plain", "data": text}] if text else []
    dragged = {"items": items, "files": [str(path) for path in paths], "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for kind in "dragEnter", "dragOver", "drop":
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 400, "data": dragged})


# The address holds the state


def test_reload_and_back_keep_the_hits_the_box_and_the_marks(page, folder, index):
    whole = choose(page, folder / "cup-on-grass.jpg")
    boxed = search(page, lambda: drag(page, 0.05, 0.35, 0.45, 0.9))
    assert box_of(page) == pytest.approx([0.05, 0.35, 0.45, 0.9], abs=0.01)
    best = index.query(folder / "cup-on-grass.jpg", box=box_of(page, SIZE))[0]
    assert boxed != whole and boxed[0] == Path(best.key).name
    button(cards(page).nth(1), "Mark right").click()

    for away_and_back in [page.reload], [cards(page).nth(2).locator(".pick").click, page.go_back]:
        assert [search(page, step) for step in away_and_back][-1] == boxed
        expect(page.locator("#query-name")).to_have_text("cup-on-grass.jpg")
        expect(page.locator("#stage .box")).to_be_visible()
        expect(button(cards(page).nth(1), "Mark right")).to_have_attribute("aria-pressed", "true")
    assert search(page, page.go_back) == whole


def test_a_group_is_the_same_after_a_reload(page):
    page.get_by_role("link", name="Groups").click()
    page.fill("#count", "5")
    button(page, "Group").click()
    expect(page.locator("#groups[aria-busy=false] .group")).to_have_count(5, timeout=TIMEOUT_MS)
    head = page.locator(".group").nth(1).locator(".name").all_inner_texts()
    page.locator(".group h2 a").nth(1).click()
    settle(page)
    members = names(page)
    page.reload()
    settle(page)
    assert names(page) == members and members[: len(head)] == head
    page.get_by_role("link", name="All groups").click()
    expect(page.locator("#count")).to_have_value("5")


def test_back_returns_to_the_same_place(page):
    button(page, "Show more").click()
    photo = cards(page).nth(62).locator(".pick")
    photo.scroll_into_view_if_needed()
    place = photo.bounding_box()
    search(page, photo.click)
    page.go_back()
    expect(photo).to_be_focused()
    assert photo.bounding_box() == place
    page.reload()
    expect(photo).to_be_in_viewport()


def test_tabs_and_all_groups_return_to_the_same_groups_and_place(page):
    tab = page.get_by_role("link", name="Groups", exact=True)
    tab.click()
    page.fill("#count", "20")
    button(page, "Group").click()
    expect(page.locator("#group-count")).to_have_text("20 groups of similar regions", timeout=TIMEOUT_MS)
    button(page, "Show more").click()
    group = page.locator("#groups .group").nth(15)
    group.scroll_into_view_if_needed()
    shown, place = names(page), group.bounding_box()
    for away, back in [
        (group.locator("h2 a"), page.get_by_role("link", name="All groups")),
        (group.locator("h2 a"), tab),
        (group.locator(".pick").first, tab),
    ]:
        away.click()
        settle(page)
        back.click()
        expect(away).to_be_focused()
        assert (names(page), group.bounding_box()) == (shown, place)
    group.locator("h2 a").click()
    page.reload()
    settle(page)
    tab.click()
    expect(page.locator("#count")).to_have_value("20")


def test_a_tab_keeps_the_place_by_keyboard_too_and_starts_its_own_view_afresh(page):
    photo, tab = cards(page).nth(40), page.get_by_role("link", name="Collection")
    photo.scroll_into_view_if_needed()
    place = photo.bounding_box()
    page.get_by_role("link", name="Results").press("Enter")
    tab.press("Enter")
    expect(photo).to_be_in_viewport()
    assert photo.bounding_box() == place
    tab.press("Enter")
    expect(cards(page).first).to_be_in_viewport()


def test_show_more_skips_no_photo_when_the_index_changes(page, index):
    index.add(data.text(), key="/0 first")
    page.reload()
    settle(page)
    index.remove("/0 first")
    button(page, "Show more").click()
    expect(cards(page)).to_have_count(len(index) + 1)


def test_show_more_keeps_the_place_when_it_brings_a_sure_match(page, folder, index):
    choose(page, folder / "cup-on-grass.jpg")
    last, more = (
        page.locator("#alike .card").nth(page.locator("#alike .card").count() - 1),
        button(page, "Show more"),
    )
    more.scroll_into_view_if_needed()
    place = last.bounding_box()
    index.add(folder / "cup-on-grass.jpg", key="latecomer")
    try:
        search(page, more.click)
    finally:
        index.remove("latecomer")
    expect(page.locator("#sure")).to_contain_text("latecomer")
    expect(page.locator("#notice")).to_contain_text("The sure matches at the top have gained")
    assert last.bounding_box() == pytest.approx(place, abs=1)
    expect(last.locator("+ .card .pick")).to_be_focused()


def test_a_thumbnail_that_failed_is_tried_again(page):
    page.route("**/api/preview?*", lambda route: route.abort())
    page.reload()
    picture = cards(page).first.locator("img")
    expect(picture).to_have_class("failed")
    page.unroute("**/api/preview?*")
    expect(picture).to_be_visible(timeout=TIMEOUT_MS)
    assert picture.evaluate("(image) => image.naturalWidth") > 0


def test_why_says_how_to_read_it_and_closes_in_every_way(page, folder):
    choose(page, folder / "cup-on-grass.jpg")
    dialog, why, results = page.get_by_role("dialog"), button(cards(page).first, "Why?"), page.url
    score = cards(page).first.locator(".score").inner_text()
    backdrop, escape = lambda: page.mouse.click(5, 400), lambda: page.keyboard.press("Escape")
    for close in button(dialog, "Close").click, escape, backdrop, page.go_back:
        why.click()
        expect(dialog).to_contain_text(f"Score {score}")
        expect(dialog).to_contain_text("What is greyed out")
        close()
        expect(dialog).to_be_hidden()
        expect(why).to_be_focused()
        expect(page).to_have_url(results)
    page.go_back()
    expect(page.locator("#collection")).to_be_visible()


# Mouse


@pytest.mark.parametrize("device", [LAPTOP, SIDEWAYS, PHONE], ids=["laptop", "sideways", "phone"])
def test_search_again_is_in_sight_as_soon_as_a_hit_is_marked(chromium, url, device):
    with opened(chromium, f"{url}#results?id={id_of('wall 3')}", device) as page:
        for position in 0, 1, 2, 3, 4, 5, 15:
            button(cards(page).nth(position), "Mark wrong").click()
            expect(button(page, "Search again")).to_be_in_viewport(ratio=1)
            assert is_uncovered(button(page, "Search again"))


@pytest.mark.parametrize("hits_come_between", [False, True])
def test_a_double_click_is_one_search(page, hits_come_between):
    name, photo = names(page)[3], cards(page).nth(3).locator(".pick").bounding_box()
    steps = page.evaluate("history.length")
    page.mouse.move(photo["x"] + 60, photo["y"] + 90)
    for count in 1, 2:
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        if hits_come_between:
            settle(page)
    settle(page)
    expect(page.locator("#query-name")).to_have_text(name)
    assert page.evaluate("history.length") == steps + 1


def test_a_click_on_a_hit_searches_for_its_object(page, folder, index):
    choose(page, folder / "cup-on-grass.jpg")
    hit = index.query(folder / "cup-on-grass.jpg")[0]
    search(page, cards(page).first.locator(".pick").click)
    assert address(page)["id"] == id_of(hit.key)
    assert box_of(page, hit.size) == pytest.approx(hit.box, abs=1)
    search(page, button(page, "Clear box").click)
    expect(page.locator("#stage .box")).to_have_count(0)


def test_a_wrong_mark_can_be_undone_after_its_hit_has_gone(page, folder):
    first = choose(page, folder / "cup-on-grass.jpg")
    button(cards(page).first, "Mark wrong").click()
    assert first[0] not in search(page, button(page, "Search again").click)
    more = search(page, button(page, "Show more").click)
    keys = cards(page).locator(".name").evaluate_all("(lines) => lines.map((line) => line.title)")
    assert len(set(keys)) == len(keys) >= 60 and search(page, page.reload)[:30] == more[:30]
    button(page, "Undo wrong mark 1").click()
    assert search(page, button(page, "Search again").click) == first


def test_a_marked_image_that_was_removed_blocks_nothing(page, folder, index):
    index.add(folder / "cup-on-grass.jpg", key="short-lived")
    assert choose(page, folder / "cup-on-grass.jpg")[0] == "short-lived"
    for position in 0, 1:
        button(cards(page).nth(position), "Mark right").click()
    index.remove("short-lived")
    assert len(search(page, button(page, "Search again").click)) == 30
    expect(page.locator("#notice")).to_contain_text("1 marked image that the index no longer holds")
    expect(page.locator("#marks")).to_have_text("1 marked right, 0 marked wrong.")


# The user's own images


def test_a_chosen_file_may_be_renamed(page, folder, tmp_path):
    photo = Path(shutil.copy(folder / "cup-on-grass.jpg", tmp_path))
    choose(page, photo)
    photo.rename(tmp_path / "renamed.jpg")
    assert len(search(page, lambda: drag(page, 0.1, 0.3, 0.5, 0.9))) == 30


def test_what_is_no_image_gets_a_message_and_the_hits_stay(page, folder, tmp_path):
    hits = choose(page, folder / "cup-on-grass.jpg")
    (tmp_path / "notes.jpg").write_text("text")
    for action, message in [
        (lambda: page.set_input_files("#file", tmp_path / "notes.jpg"), "notes.jpg: not a JPEG"),
        (lambda: drop(page, tmp_path), "It may be a folder"),
        (lambda: drop(page, text="words"), "That was text or a link"),
    ]:
        action()
        expect(page.get_by_role("alert")).to_contain_text(message)
        assert names(page) == hits


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_message_covers_no_control_and_is_seen_in_why(chromium, url, device, tmp_path):
    (tmp_path / "notes.jpg").write_text("text")
    with opened(chromium, f"{url}#results?id={id_of('wall 3')}", device) as page:
        for controls in "body > header :is(a, .primary), aside button", "dialog header button":
            page.set_input_files("#file", tmp_path / "notes.jpg")
            expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
            shown = [page.get_by_role("alert"), *page.locator(controls).filter(visible=True).all()]
            assert len(shown) > 2 and all(map(is_uncovered, shown))
            button(page, "Dismiss").click()
            expect(page.get_by_role("alert")).to_be_hidden()
            page.goto(f"{url}#results?id={id_of('wall 3')}&why={id_of('wall 4')}")
            expect(page.get_by_role("dialog")).to_be_visible()


def test_drop_and_paste_search(page, folder):
    assert search(page, lambda: drop(page, folder / "cat-on-sky.jpg"))[0] == "cat-on-sky.jpg"
    copy_query = """async () => {
        const response = await fetch(document.querySelector("#stage img").src);
        const image = await createImageBitmap(await response.blob());
        const canvas = new OffscreenCanvas(image.width, image.height);
        canvas.getContext("2d").drawImage(image, 0, 0);
        await navigator.clipboard.write([new ClipboardItem({"image/png": canvas.convertToBlob()})]);
    }"""
    page.evaluate(copy_query)
    assert search(page, lambda: page.keyboard.press("ControlOrMeta+v"))[0] == "cat-on-sky.jpg"
    expect(page.locator("#query-name")).to_have_text("image.png")

    page.get_by_role("link", name="Collection").click()
    page.evaluate("navigator.clipboard.writeText('wall 2')")
    page.press("#filter", "ControlOrMeta+v")
    expect(page.locator("#filter")).to_have_value("wall 2")


# Recognition


def test_sure_matches_stand_apart_with_their_outline(page, folder):
    choose(page, folder / "table.jpg")
    sure = page.locator("#sure .card").filter(has_text="0042.jpg")
    expect(sure.locator(".outline")).to_be_visible()
    expect(page.locator("#alike .card").first).to_be_visible()
    expect(page.locator("#alike .outline")).to_have_count(0)
    expect(page.get_by_text("No sure match")).to_be_hidden()

    search(page, lambda: drag(page, 0.03, 0.15, 0.5, 0.85))
    outline = page.locator("#stage .outline polygon").first.get_attribute("points")
    corners = np.array([corner.split(",") for corner in outline.split()], float) * (900, 600)
    assert [*corners.min(axis=0), *corners.max(axis=0)] == pytest.approx([40, 100, 440, 500], abs=25)
    button(sure, "Why?").click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("A sure match.*yellow dots"))
    expect(page.locator("#why .outline")).to_have_count(2)
    expect(page.locator("#why .points line").first).to_be_attached()


def test_why_repeats_the_card_of_a_search_with_a_stored_photo(page, folder, url):
    search(page, lambda: page.goto(f"{url}#results?id={id_of(str(folder / 'poster.jpg'))}"))
    dialog = page.get_by_role("dialog")
    for shelf, verdict in ("#sure", "A sure match"), ("#alike", "A look-alike"):
        card = page.locator(f"{shelf} .card").first
        button(card, "Why?").click()
        expect(dialog).to_contain_text(f"{verdict}. Score {card.locator('.score').inner_text()}")
        stated = re.search(r"Confidence (.*%)", card.inner_text())
        expect(dialog).to_contain_text(f"the very object: {stated[1] if stated else 'under 1%'}")
        assert stated or shelf == "#alike"
        button(dialog, "Close").click()


def explains_card(page, card):
    """Press a card's "Why?", and check that the dialog has its score and its box or outline."""
    dialog, place = page.get_by_role("dialog"), ":is(.box, .outline)"
    shown = card.locator(".score").inner_text(), card.locator(place).evaluate("(node) => node.outerHTML")
    button(card, "Why?").click()
    expect(dialog).to_contain_text(f"Score {shown[0]} of 1", timeout=TIMEOUT_MS)
    figure = dialog.locator("figure").filter(has_text="This hit").first
    assert figure.locator(place).evaluate("(node) => node.outerHTML") == shown[1]
    return dialog


def test_why_repeats_the_card_after_search_again(page, folder, index):
    choose(page, folder / "cup-on-grass.jpg")
    button(cards(page).nth(1), "Mark right").click()
    button(cards(page).nth(2), "Mark wrong").click()
    search(page, button(page, "Search again").click)
    search(page, button(page, "Show more").click)
    keys = cards(page).locator(".name").evaluate_all("(all) => all.map((node) => node.title)")
    later = next(at for at in range(45, len(keys)) if keys[at] in index)  # One key is shown escaped.
    for position, words in (0, "You marked it right"), (later, "also follow"):
        key = keys[position]
        dialog = explains_card(page, cards(page).nth(position))
        unmarked = index.explain(folder / "cup-on-grass.jpg", key).score
        expect(dialog).to_contain_text(re.compile(f"{words}.*Without marks it scores {unmarked:.2f}"))
        button(dialog, "Close").click()


def test_each_appearance_of_an_object_is_explained_with_its_rival(chromium, tmp_path):
    right, sibling, _ = prints.NUMBERS
    places = map(prints.rectangle, [(20, 40, 305, 420), (335, 70, 620, 450)])
    scene = prints.photo(prints.table(0), *((prints.edition(right), place) for place in places))
    with Index.open(tmp_path / "i.attn") as index:
        index.add_many(((number, prints.edition(number)) for number in (right, sibling)), workers=1)
        index.add(scene, "the scene itself")
    with (
        browsing(tmp_path / "i.attn") as url,
        opened(chromium, f"{url}#objects?id={id_of('the scene itself')}", DESKTOP) as page,
    ):
        sure = page.locator(".card.verified")
        expect(sure.locator(".name")).to_have_text([right] * 2)
        outlines = page.locator("#photo .outline").evaluate_all("(all) => all.map((node) => node.outerHTML)")
        for card, outline in zip(sure.all(), outlines, strict=True):
            dialog = explains_card(page, card)
            assert dialog.locator(".outline").first.evaluate("(node) => node.outerHTML") == outline
            rivalry = dialog.locator("section").filter(has_text="Its closest rival")
            expect(rivalry.locator(".name")).to_have_text(sibling)
            expect(rivalry.locator(".stain")).to_be_attached()
            button(dialog, "Close").click()


def test_a_stranger_has_no_sure_match(page, tmp_path):
    Image.fromarray(data.text()).save(tmp_path / "stranger.png")
    assert choose(page, tmp_path / "stranger.png")
    expect(page.get_by_text("No sure match")).to_be_visible()
    expect(page.locator("#sure")).to_be_hidden()


def test_detected_objects_are_labelled_on_the_photo(page, folder):
    choose(page, folder / "table.jpg")
    page.get_by_role("link", name="Find objects").click()
    settle(page)
    page.reload()
    settle(page)
    photo = page.locator("#photo .frame").bounding_box()
    for name, left in ("0042.jpg", 40), ("coins", 500):
        label = page.locator("#photo .label").filter(has_text=name).bounding_box()
        assert (label["x"] - photo["x"]) / photo["width"] * 900 == pytest.approx(left, abs=30)
        expect(cards(page).filter(has_text=name)).to_contain_text("Sure match")


def test_duplicates_stand_side_by_side_with_their_sizes(page):
    page.get_by_role("link", name="Duplicates").click()
    settle(page)
    large, small = page.locator(".group").filter(has_text="poster.jpg").locator(".card").all()
    expect(large).to_contain_text(re.compile(r"poster.jpg512 × 512 · \d+ KBKeep"))
    expect(small).to_have_text(re.compile(r"thumbnail256 × 256 · \d+ KBsmallerCompare"))
    assert large.bounding_box()["y"] == small.bounding_box()["y"]
    button(small, "Compare").click()
    expect(page.locator("#why")).to_contain_text("Apart from size and compression")


def test_wider_levels_of_duplicates_hold_edits_and_show_where_they_differ(page):
    page.get_by_role("link", name="Duplicates").click()
    group = page.locator("#duplicates[aria-busy=false] .group").filter(has_text="poster.jpg")
    for level, heading in ("copy", "2 copies"), ("shot", "3 pictures"), ("edit", "3 versions"):
        page.select_option("#match", level)
        expect(group.locator("h2")).to_have_text(heading, timeout=TIMEOUT_MS)
        expect(page.locator("#promise")).to_have_text(MATCHES[level])
    compare = button(group.locator(".card").filter(has_text="captioned"), "Compare")
    compare.click()
    frame = page.locator("figure").filter(has_text="Where they differ").locator(".frame")
    expect(frame.locator("img")).to_have_js_property("naturalWidth", 320)
    shown = np.asarray(Image.open(io.BytesIO(frame.screenshot())).convert("RGB").resize((512, 512)), int)
    redness, (x0, y0, x1, y1) = shown[..., 0] - shown[..., 1], CAPTION
    assert redness[y0:y1, x0:x1].mean() > 40 > 4 * redness[: y0 - 60].mean()
    page.keyboard.press("Escape")
    expect(compare).to_be_focused()


def test_an_object_of_a_photo_shows_its_box_and_its_date(page):
    page.fill("#filter", "coins")
    expect(cards(page)).to_have_count(1)
    expect(cards(page)).to_contain_text("bought 2024-05-17")
    frame, box = (cards(page).locator(part).bounding_box() for part in (".frame", ".box"))
    assert box["width"] / frame["width"] == pytest.approx(280 / 384, abs=0.01)
    assert "coins" not in search(page, cards(page).locator(".pick").click)
    expect(page.locator("#stage .box")).to_be_visible()


# Keyboard


def test_focus_is_seen_and_follows_show_more(page):
    page.press("#filter", "Tab")
    expect(cards(page).first.locator(".pick")).to_be_focused()
    expect(cards(page).first).to_have_css("outline-style", "solid")
    button(page, "Show more").press("Enter")
    expect(cards(page).nth(60).locator(".pick")).to_be_focused()
    search(page, lambda: page.keyboard.press("Enter"))
    expect(page.get_by_role("heading", name="Results")).to_be_focused()


def test_keys_scroll_why_and_not_the_page_behind_it(page, folder):
    choose(page, folder / "cup-on-grass.jpg")
    why, dialog = button(cards(page).nth(14), "Why?"), page.get_by_role("dialog")
    why.click()
    place = scroll_of(page)
    expect(dialog.locator(".pair").first).to_be_attached()
    for key in "ArrowDown", "PageDown", "End":
        page.keyboard.press(key)
    expect(dialog.get_by_role("heading", name="This hit", exact=True)).to_be_in_viewport()
    button(dialog, "Close").press("Home")
    expect(dialog.get_by_role("heading", name="Score")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(why).to_be_focused()
    assert scroll_of(page) == place > 0


def test_search_again_is_three_tabs_from_a_marked_hit(page, folder):
    first = choose(page, folder / "cup-on-grass.jpg")
    button(cards(page).nth(4), "Mark right").press("Enter")
    for _ in range(3):
        page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("Search again")
    assert is_uncovered(page.locator(":focus"))
    assert search(page, lambda: page.keyboard.press("Enter"))[0] == first[4]
    expect(page.locator("#results h1")).to_be_focused()


def test_a_box_is_drawn_by_keyboard(page, folder):
    choose(page, folder / "cup-on-grass.jpg")
    for key in "Enter", "ArrowUp", "Escape":
        (button(page, "Draw a box") if key == "Enter" else page.keyboard).press(key)
    expect(page.locator("#stage .box")).to_have_count(0)
    for key in "Enter", "ArrowLeft", "ArrowLeft", "Shift+ArrowDown":
        page.keyboard.press(key)
    search(page, lambda: page.keyboard.press("Enter"))
    assert box_of(page) == [0.2, 0.25, 0.7, 0.775]
    expect(button(page, "Draw a box")).to_be_focused()


# Touch, at the width of a phone


def test_the_best_hits_and_errors_are_on_a_phones_screen(phone, tmp_path):
    search(phone, cards(phone).nth(40).locator(".pick").tap)
    expect(cards(phone).first).to_be_in_viewport(ratio=1)
    cards(phone).last.scroll_into_view_if_needed()
    (tmp_path / "notes.jpg").write_text("text")
    phone.set_input_files("#file", tmp_path / "notes.jpg")
    expect(phone.get_by_role("alert")).to_be_in_viewport(ratio=1)
    phone.route("**/api/query?*", lambda route: route.abort())
    cards(phone).last.locator(".pick").tap()
    expect(phone.get_by_role("alert").filter(has_text="The server does not answer")).to_be_in_viewport(
        ratio=1
    )
    phone.unroute("**/api/query?*")
    assert search(phone, button(phone, "Try again").tap)


def test_the_tabs_and_the_way_to_the_top_stay_on_a_phones_screen(phone):
    top = button(phone, "Back to the top")
    expect(top).to_be_hidden()
    cards(phone).last.scroll_into_view_if_needed()
    for control in top, phone.get_by_role("link", name="Groups"):
        expect(control).to_be_in_viewport(ratio=1)
    top.tap()
    expect(button(phone, "Choose an image…")).to_be_in_viewport(ratio=1)


def test_a_swipe_scrolls_until_a_box_is_asked_for(phone, folder):
    choose(phone, folder / "cup-on-grass.jpg")
    button(cards(phone).first, "Mark right").tap()
    before = address(phone)
    swipe(phone, 0.4, 0.9, 0.55, 0.1)
    expect(phone.locator("body > header")).not_to_be_in_viewport(ratio=1)
    assert address(phone) == before and "right" in before
    button(phone, "Draw a box").press("Enter")  # A tap would only stop the page's glide.
    search(phone, lambda: swipe(phone, 0.1, 0.3, 0.5, 0.9))
    assert box_of(phone) == pytest.approx([0.1, 0.3, 0.5, 0.9], abs=0.01)


def test_a_phone_shows_a_dozen_marks_and_covers_no_focused_hit(phone, folder):
    choose(phone, folder / "cup-on-grass.jpg")
    for card in cards(phone).all()[:12]:
        button(card, "Mark wrong").tap()
    assert [is_uncovered(mark) for mark in phone.locator("#marked button").all()] == [True] * 12
    for card in cards(phone).all()[12:18]:
        button(card, "Why?").focus()
        assert is_uncovered(button(card, "Why?"))


def test_every_control_fits_a_finger_and_nothing_is_wider_than_a_phone(phone, folder):
    misfits = """() => [...document.querySelectorAll("a, button, select, summary, label, input, figure")]
        .filter((node) => node.getClientRects().length && node.type !== "checkbox")
        .filter((node) => {
            const {width, height, right} = node.getBoundingClientRect();
            return Math.min(width, height) < 44 || right > 390;
        }).map((node) => node.outerHTML)"""
    for tab in phone.locator("nav a").all():
        tab.tap()
        settle(phone)
        assert phone.evaluate(misfits) == []
    choose(phone, folder / "cup-on-grass.jpg")
    button(cards(phone).first, "Mark wrong").tap()
    button(cards(phone).first, "Why?").tap()
    expect(phone.locator("#why .pair").first).to_be_visible()
    assert phone.evaluate(misfits) == []
    assert phone.evaluate("document.documentElement.scrollWidth") == 390


# Words


def test_the_filter_counts_and_survives_a_reload(page, index):
    expect(page.locator("#image-count")).to_have_text(f"{len(index)} images")
    page.fill("#filter", "Cat-on ")
    expect(page.locator("#image-count")).to_have_text("7 images found")
    page.reload()
    expect(cards(page)).to_have_count(7)
    expect(cards(page).first.locator(".fields")).to_have_text("object cat")
    page.fill("#filter", "zebra")
    expect(page.locator("#collection")).to_contain_text("No name contains “zebra”.")


def test_the_header_counts_what_the_index_holds_now(page, index):
    count = len(index)
    index.add(data.text(), key="new")
    try:
        page.get_by_role("link", name="Collection").click()
        for counter in "#image-count", "#summary":
            expect(page.locator(counter)).to_contain_text(f"{count + 1} images")
    finally:
        index.remove("new")
    button(page, "Show more").click()
    expect(page.locator("#summary")).to_contain_text(f"{count} images")


def test_the_browser_is_opened_by_a_private_file_and_not_by_the_token(chromium, folder, tmp_path):
    command = [sys.executable, "-m", "attnindex", "browse", folder / "shop.attn"]
    # This browser prints its command line, below the address that the server has printed.
    environment = os.environ | {"BROWSER": "echo", "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            url, given = server.stdout.readline().strip(), server.stdout.readline().strip()
            (private,) = tmp_path.glob("attnindex-*")
            assert given == (private / "open.html").as_uri() and private.stat().st_mode & 0o077 == 0
            with chromium.new_page() as page:
                page.goto(given, wait_until="commit")
                expect(cards(page).first).to_be_visible()
                assert page.url == url and not private.exists()
        finally:
            server.terminate()


def test_files_of_one_name_show_their_folders(page):
    page.fill("#filter", "0007")
    expect(cards(page).locator(".caption")).to_have_text(["0007.jpgCafé/", "0007.jpgZoo/"])
    page.fill("#filter", "cafe")
    expect(cards(page).locator(".caption")).to_have_text(["0007.jpgCafé/"])


def test_try_again_is_not_offered_where_it_cannot_help(page, url):
    for fragment, message in [
        (f"results?id={id_of('removed')}", "no longer in the index"),
        ("results?upload=forgotten", "Choose it again"),
        ("groups?n=5000", "At most 2,000 groups"),
    ]:
        page.goto(f"{url}#{fragment}")
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(button(page, "Try again")).to_have_count(0)


def test_a_long_name_keeps_its_end(page):
    page.fill("#filter", "holiday")
    expect(cards(page)).to_have_count(1)
    card, text = cards(page).bounding_box(), cards(page).locator("bdi").bounding_box()
    assert text["x"] < card["x"] < text["x"] + text["width"] < card["x"] + card["width"]


def test_keys_and_metadata_stay_text(page):
    page.fill("#filter", "ONERROR")
    expect(cards(page)).to_have_count(1)
    expect(cards(page).locator("img")).to_have_js_property("naturalWidth", 320)
    search(page, cards(page).locator(".pick").click)
    page.goto(f"{page.url}&why={id_of(MARKUP)}")
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP[:-1])
    expect(page.locator("img[src=x]")).to_have_count(0)
    expect(page).to_have_title("shop.attn – attnindex")


def test_a_slow_first_search_says_why(page):
    page.route("**/api/query?*", lambda route: None)
    cards(page).first.locator(".pick").click()
    expect(page.locator("#results .busy")).to_contain_text(re.compile("first search.*compiles"))


def test_an_empty_index_and_a_stopped_server_say_so(page, folder, tmp_path):
    Index.open(tmp_path / "empty.attn").close()
    with browsing(tmp_path / "empty.attn") as url:
        page.goto(url)
        expect(page.locator("#collection")).to_contain_text("This index is empty")
        page.get_by_role("link", name="Results").click()
        expect(page.locator("#results")).to_contain_text("Nothing has been searched yet")
        assert choose(page, folder / "cup-on-grass.jpg") == []
    page.get_by_role("link", name="Groups").click()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
