"""A real browser: the `chromium` on PATH, driven by Playwright."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import netsim

QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
# A canvas keeps no text, so note what is written on the picture, and where.
NOTE_THE_TEXT = """
window.drawn = new Map();
const { fillText, scale } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.scale = function (...given) {
  if (this.canvas.id === "picture") drawn.clear();
  scale.apply(this, given);
};
CanvasRenderingContext2D.prototype.fillText = function (text, x, y, ...rest) {
  drawn.set(text, [x, y]);
  fillText.call(this, text, x, y, ...rest);
};
"""


# Playwright runs an event loop of its own, which must be gone before other modules' tests.
@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        give_up = pytest.fail if os.environ.get("NETSIM_NEEDS_BROWSER") else pytest.skip
        give_up("these tests need a `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET.split())


@pytest.fixture
def open_timeline(browser, tmp_path):
    """Every page that this opens must also ask for nothing but itself, and report no error."""
    page, complaints, requests = browser.new_page(viewport={"width": 1280, "height": 800}), [], []
    path = tmp_path / "timeline.html"
    page.set_default_timeout(20_000)
    page.add_init_script(NOTE_THE_TEXT)
    page.on("request", lambda request: requests.append(request.url))
    for event in "pageerror", "console", "dialog":
        page.on(event, lambda complaint: complaints.append(str(complaint)))

    def open_timeline(source, **options):
        page.goto(netsim.report.write_timeline(source, path, **options).as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield open_timeline
    page.close()
    assert not complaints and set(requests) == {path.as_uri()}
