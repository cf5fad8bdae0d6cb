"""Every example in the README and the manual runs, page by page in an empty folder."""

import re
import runpy
from pathlib import Path

import pytest
from examples import program_of, run_page

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PICTURES = runpy.run_path(str(ROOT / "docs" / "pictures.py"))["PICTURES"]


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


@pytest.mark.parametrize("page", [page for page in PAGES if program_of(page)], ids=name_of)
def test_examples_run(page, tmp_path):
    run_page(page, tmp_path)
    for source in PICTURES.get(page.relative_to(ROOT).as_posix(), {}).values():
        assert (tmp_path / source).exists()


def test_every_picture_comes_from_an_example():
    made = {name for pictures in PICTURES.values() for name in pictures}
    assert made == {picture.name for picture in (ROOT / "docs" / "images").iterdir()}
    assert all(page.relative_to(ROOT).as_posix() in PICTURES for page in ROOT.glob("docs/guides/*.md"))


@pytest.mark.parametrize(
    ("example", "complaint"),
    [
        ('toml\n[network]\nloss = { kind = "iid", q = 0.1 }', "network.loss"),
        ('toml\n[study]\nsweep = { "network.loss" = [0, 2] }', "at the point"),
        ("python\nprint(12)\n```\n```output\n1", "The page shows"),
        ("console\n$ netsim --help\n...\nno such words", "The page shows"),
        ("console\n$ netsim --help  # exits with 1", "exited with 0"),
    ],
)
def test_a_wrong_example_is_caught(example, complaint, tmp_path):
    (page := tmp_path / "page.md").write_text(f"```{example}\n```\n")
    with pytest.raises(AssertionError, match=complaint):
        run_page(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_generated_tables_are_current():
    renewed = runpy.run_path(str(ROOT / "docs" / "generate.py"))["renewed"]
    for page in PAGES:
        text = page.read_text("utf-8")
        assert text == renewed(text), f"Run python docs/generate.py to renew {name_of(page)}"


def test_the_architecture_names_what_exists():
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    named = re.findall(r"`([\w/]+\.pyi?)(?::([\w.]+))?`", text)
    assert len(named) > 30
    for file, name in named:
        source = ((ROOT if file.startswith("tests/") else ROOT / "netsim") / file).read_text("utf-8")
        for part in filter(None, name.split(".")):
            assert re.search(rf"(def|class) {part}\b|^{part}\b", source, re.MULTILINE), f"{file}:{name}"
