"""The real review server in a process of its own, and real Chromium to drive its page."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from playwright.sync_api import expect, sync_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")
# Chromium must not call home from a test.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
WIDE, NARROW = {"width": 1440, "height": 900}, {"width": 390, "height": 800}
PATIENCE_MS = 20_000

expect.set_options(timeout=PATIENCE_MS)


@dataclass
class Server:
    process: subprocess.Popen
    url: str

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def review_server(run_dir, *options):
    """`labelclean review`, stopped at the end in the way that lets it write manifest.csv."""
    command = [sys.executable, "-m", "labelclean", "review", str(run_dir), "--no-browser", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            said = ""
            while not (url := re.search(r"http://127\S+", said)):
                line = process.stderr.readline()
                assert line, f"the server did not start: {said}"
                said += line
            yield Server(process, url[0])
        finally:
            process.terminate()
            process.communicate()


@contextmanager
def chromium():
    """A browser, or a skipped test where there is none."""
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not path:
        pytest.skip("needs Chromium or Chrome on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as browser:
        yield browser


@contextmanager
def open_page(browser, url, viewport=WIDE, **options):
    """A page that fails the test if one of its scripts throws."""
    with browser.new_context(viewport=viewport, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        yield page
        assert not errors


def settle(page):
    """Wait until the review page has saved every verdict and shows its cards."""
    page.wait_for_selector('body[data-save="saved"] #grid[aria-busy="false"]', state="attached")


def press(page, *keys):
    for key in keys:
        settle(page)
        page.keyboard.press(key)
    settle(page)


def choose_class(page, typed, key="c"):
    press(page, key)
    page.keyboard.type(typed)
    press(page, "Enter")


def shown_ids(page):
    settle(page)
    return page.locator(".card").evaluate_all("cards => cards.map(card => card.dataset.id)")


def focused_id(page):
    settle(page)
    return page.locator(".card[aria-selected]").get_attribute("data-id")


def focus(page, id_):
    """Click the card of this image, which must be on the page."""
    page.locator(".card").nth(shown_ids(page).index(id_)).click()
