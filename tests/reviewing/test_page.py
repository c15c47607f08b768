"""The page in real Chromium, against the real command."""

import http.server
import threading

import pandas as pd
import pytest
from browser import (
    NARROW,
    choose_class,
    chromium,
    focus,
    focused_id,
    open_page,
    press,
    review_server,
    settle,
    shown_ids,
)
from fake_run import edit_manifest, make_images, make_run
from playwright.sync_api import expect

from labelclean import spotcheck
from labelclean.manifest import load_audit

MARKUP = "<img src=x onerror=alert(1)>"
CLASSES = ("007", "crème brûlée", "sea-lion", MARKUP)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = make_images(tmp_path_factory.mktemp("images"), CLASSES, per_class=30)
    for number in range(1000 - len(CLASSES)):
        (root / f"lion {number}").mkdir()
    return root


@pytest.fixture
def run(images, tmp_path):
    return make_run(images, tmp_path / "run", relabel=0.5, drop=0)


@pytest.fixture(scope="module")
def shared(images, tmp_path_factory):
    """A run and its address, for the tests that change nothing."""
    run = make_run(images, tmp_path_factory.mktemp("run"))
    with review_server(run.path) as server:
        yield run, server.url


def audit(run):
    return load_audit(run).set_index("id")


def test_keys_give_verdicts_and_a_killed_server_loses_none(browser, run):
    machine = audit(run)
    with review_server(run.path) as server, open_page(browser, server.url) as page:
        ids = shown_ids(page)
        assert ids == machine.clean_prob.nsmallest(len(ids)).index.tolist()
        for key in "akd2":  # faster than the server answers
            page.keyboard.press(key)
        choose_class(page, "creme")
        press(page, "d", "u")
        assert focused_id(page) == ids[5]
        expect(page.locator("#progress")).to_have_text("5 of 60 suspects reviewed")

        server.kill()
        page.keyboard.press("d")
        expect(page.locator("#problem")).to_contain_text("1 verdict not saved")
        expect(page.locator("#saved")).to_have_text("Not saved")
        expect(page.locator(".card.unsaved")).to_have_count(1)

    rows = audit(run)
    assert set(rows.index[rows.reviewed]) == set(ids[:5])
    assert rows.decision[ids[:3]].tolist() == ["relabel", "keep", "drop"]
    assert rows.refined_label[ids[3:5]].tolist() == [machine.top2_label[ids[3]], "crème brûlée"]
    assert rows.decision[ids[5]] == "relabel"


def test_bulk_accept_takes_what_is_on_screen_and_undo_turns_back_the_page(browser, run):
    with review_server(run.path) as server, open_page(browser, server.url) as page:
        ids = shown_ids(page)
        press(page, "d", "Shift+A")
        assert 1 < audit(run).reviewed.sum() < len(ids)
        while shown_ids(page) == ids:
            press(page, "Shift+A")
        assert audit(run).reviewed.sum() == len(ids)
        press(page, "u")
        assert shown_ids(page) == ids
        assert not audit(run).reviewed[ids[-1]]
        while shown_ids(page):
            press(page, "Shift+A")
        expect(page.locator("#empty")).to_contain_text("Nothing is left")
    saved = pd.read_csv(run.manifest_path).query("reviewed == 'yes'")
    assert saved.decision.value_counts().to_dict() == {"relabel": 59, "drop": 1}


def test_saved_waits_for_the_server_and_a_csv_edit_shows_up(browser, run):
    with review_server(run.path) as server, open_page(browser, server.url) as page:
        ids = shown_ids(page)
        edit_manifest(run, {ids[1]: {"decision": "drop"}})
        expect(page.locator(".card").nth(1)).to_contain_class("drop reviewed")
        assert shown_ids(page) == ids

        held = []
        page.route("**/api/verdicts", lambda route: held.append(route), times=1)
        with page.expect_request("**/api/verdicts"):
            page.keyboard.press("k")
        expect(page.locator("#saved")).to_have_text("Saving…")
        expect(page.locator(".card").first).to_contain_class("unsaved")
        held[0].abort()
        expect(page.locator("#saved")).to_have_text("Not saved")
        expect(page.locator("#saved")).to_have_text("Saved")  # by trying again
        expect(page.locator("#problem")).to_be_hidden()
    assert audit(run).decision[ids[:2]].tolist() == ["keep", "drop"]


def test_the_spot_check_measures_and_corrects(browser, run):
    with review_server(run.path) as server, open_page(browser, server.url) as page:
        settle(page)
        page.click("#tab-spot")
        page.click("#spot-draw")
        expect(page.locator("#spot-view")).to_contain_text("1 of 120")
        expect(page.locator("#spot-view .likely")).to_have_count(0)
        press(page, "a", "d", "d", "u", "a")
        choose_class(page, "sea lion" if spotcheck.load(run).drawn[3].label != "sea-lion" else "007")
        expect(page.locator("#spot-so-far")).to_contain_text("2 of 4")
    drawn, rows = spotcheck.load(run).drawn, audit(run)
    assert [entry.answer for entry in drawn[:5]] == ["right", "wrong", "right", "wrong", None]
    assert [rows.decision[entry.id] == "drop" for entry in drawn[:4]] == [False, True, False, False]
    assert rows.refined_label[drawn[3].id] in {"sea-lion", "007"} - {drawn[3].label}
    assert spotcheck.estimate(run, load_audit(run)).rate == 0.5


def test_filters_find_classes_that_stay_text(browser, shared):
    run, url = shared
    rows = audit(run)
    with open_page(browser, url) as page:
        settle(page)
        page.select_option("[name=show]", "drop")
        choose_class(page, "onerror", key="f")
        expected = rows.query("decision == 'drop' and (given_label == @MARKUP or refined_label == @MARKUP)").index
        assert set(shown_ids(page)) == set(expected) != set()
        page.reload()
        focus(page, expected[0])
        expect(page.locator("#detail")).to_contain_text(MARKUP)
        expect(page.locator("#class-filter")).to_have_text(f"{MARKUP} ×")
        assert page.locator("img[onerror]").count() == 0

        press(page, "f", "f")
        page.keyboard.type("lion 99")
        expect(page.locator("#matches li").first).to_have_text("lion 99")


def test_a_narrow_screen_shows_small_images_enlarged_beside_examples(browser, shared):
    _, url = shared
    with open_page(browser, url, NARROW) as page:
        focus(page, shown_ids(page)[0])
        image = page.locator("#detail .body > .picture img")
        expect(image).to_have_js_property("naturalWidth", 32)
        assert image.bounding_box()["height"] > 200
        expect(page.locator(".evidence img").first).to_have_js_property("naturalWidth", 32)
        for button in page.locator("#detail .actions button").all():
            expect(button).to_be_in_viewport(ratio=1)


def test_another_page_gets_no_image_and_stores_no_verdict(browser, shared):
    run, url = shared

    class Neighbour(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    item = audit(run).iloc[0]
    seen = {"decision": item.decision, "label": item.refined_label, "reviewed": False}
    body = {"edits": [{"row": 0, "seen": seen, "to": seen | {"reviewed": True}}]}
    attempt = """async ([url, body]) => {
        const post = {method: "POST", body: JSON.stringify(body), headers: {"Content-Type": "application/json"}};
        for (const mode of ["cors", "no-cors"]) await fetch(url + "api/verdicts", {...post, mode}).catch(() => {});
        const image = Object.assign(new Image(), {src: url + "image/0/small"});
        return image.decode().then(() => "read", () => "refused");
    }"""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, args=[0.01], daemon=True).start()
        with open_page(browser, f"http://127.0.0.1:{neighbour.server_port}/") as page:
            assert page.evaluate(attempt, [url, body]) == "refused"
            page.goto(url)
            assert page.evaluate(attempt, [url, {"edits": []}]) == "read"
        neighbour.shutdown()
    assert not audit(run).reviewed.any()
