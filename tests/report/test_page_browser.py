"""A study's page in a real browser, with nothing of its folder beside it."""

import csv
import re
from xml.etree import ElementTree

import pytest
from study_support import in_process, probe  # noqa: F401

import netsim
from netsim.report import page as report_page
from netsim.report.plates import plates

OUT_OF_SIGHT = """() => [...document.querySelectorAll("td span, th, pre, output")]
  .filter((each) => each.getBoundingClientRect().right > innerWidth).map((each) => each.textContent)"""


def test_a_mailed_page_gives_its_numbers_on_a_desk_on_a_phone_and_on_paper(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "plates", lambda study: [next(x for x in plates(study) if x[1])])
    sweep = {"protocol.shift": [n * 1e-15 for n in range(1, 53)]}
    study = netsim.study.run(probe(tmp_path, {"replications": 3, "sweep": sweep}, sd=1e-15), tmp_path / "out")
    mailed = netsim.report.write(study).rename(tmp_path / "mailed.html")
    page, complaints, requests = browser.new_page(viewport={"width": 1280, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in "pageerror", "console":
        page.on(event, lambda complaint: complaints.append(str(complaint)))
    page.goto(mailed.as_uri())

    def saved(link):
        with page.expect_download() as download:
            page.get_by_role("link", name=link).first.click()
        return download.value.path().read_text("utf-8")

    last = study.summary.iloc[-1]
    expected = [last.value_mean, last.value_low, last.value_high]
    assert ElementTree.fromstring(saved("Figure (SVG)")).tag.endswith("svg")
    numbers = list(csv.reader(saved("Numbers (CSV)").splitlines()))[-1]
    assert list(map(float, numbers[-3:])) == pytest.approx(expected, rel=1e-12, abs=0)
    page.locator(".plot:visible").first.press("End")
    reading = re.search(r"value: (\S+)\s+95% interval: (\S+) to (\S+)", page.inner_text(".reading"))
    assert list(map(float, reading.groups())) == pytest.approx(expected, rel=1e-3, abs=0)
    mark, text = page.locator(".ring").bounding_box(), page.inner_text(".reading")
    page.keyboard.press("Escape")
    assert not page.locator(".reading").count()
    page.mouse.move(mark["x"] + mark["width"] / 2, mark["y"] + mark["height"] / 2)
    assert page.inner_text(".reading") == text

    rows = page.locator("tbody tr:visible")
    for width in 1280, 390:
        page.set_viewport_size({"width": width, "height": 800})
        assert rows.count() == 30 and not page.evaluate(OUT_OF_SIGHT)
    page.get_by_text("Show 22 more rows").click()
    assert rows.count() == 52 and f"{last.value_mean:.3g}" in rows.last.inner_text()
    page.get_by_text("Show 22 more rows").click()

    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).colorScheme") == "dark"
    page.emulate_media(media="print")
    assert page.evaluate("getComputedStyle(document.body).colorScheme") == "light"
    assert rows.count() == 52 and not page.evaluate(OUT_OF_SIGHT)
    page.close()
    assert not complaints and requests == [mailed.as_uri()]
