"""Remakes the manual's pictures from its own examples: `python docs/pictures.py [PAGE ...]`.

It needs the `test` extra, and a `chromium` on PATH for the timeline.
"""

import runpy
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parent.parent
# For each page, the name of each picture in docs/images, and the file that the page's examples write.
PICTURES = {
    "docs/findings.md": {"link-failure.png": "results/figures/error.png"},
    "docs/guides/link-failure.md": {
        "failure-sweep.png": "sweep/figures/error.png",
        "critical-links.png": "critical/figures/critical-links.png",
    },
    "docs/guides/latency.md": {"latency.png": "delay/figures/error.png"},
    "docs/guides/script.md": {"script.png": "story.png"},
    "docs/guides/own-algorithm.md": {"own-algorithm.png": "lossy/convergence.png"},
    "docs/guides/comparing.md": {"comparing.png": "comparison.png"},
    "docs/guides/service.md": {"service.png": "load/figures/latency_p99.png"},
    "docs/guides/hunting.md": {"timeline.png": "found/timeline.html"},
}
# Markdown shows a picture at its own size, so these sizes set the layout.
FIGURE_BOX, TIMELINE_SIZE = (840, 440), {"width": 1100, "height": 720}


def screenshot(page, picture):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport=TIMELINE_SIZE)
        tab.goto(page.as_uri())
        tab.wait_for_selector("body[data-ready]")
        tab.screenshot(path=picture)


def remake(source, picture):
    if source.suffix == ".html":
        screenshot(source, picture)
        image = Image.open(picture)
    else:
        image = Image.open(source)
        image.thumbnail(FIGURE_BOX, Image.Resampling.LANCZOS)
    image.convert("RGB").save(picture, optimize=True)


if __name__ == "__main__":
    run_page = runpy.run_path(str(ROOT / "tests" / "examples.py"))["run_page"]
    for page in sys.argv[1:] or PICTURES:
        with tempfile.TemporaryDirectory() as folder:
            run_page(ROOT / page, folder, full=True)
            for name, source in PICTURES[page].items():
                remake(Path(folder, source), ROOT / "docs" / "images" / name)
                print(f"docs/images/{name}")
