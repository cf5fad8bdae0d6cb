"""Every example in the README and the manual runs, page by page in an empty folder."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    return re.findall(
        r"^```(python|toml|console)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    program = ["import subprocess, sys, pathlib"]
    for language, text in blocks(page):
        if language == "toml":
            tomllib.loads(text)
        if named := re.match(r"# file: (\S+)", text):
            program.append(f"pathlib.Path({named[1]!r}).write_text({text!r}, 'utf-8')")
        elif language == "python":
            program.append(text)
        elif language == "console":
            for line in re.findall(r"^\$ ((?:netsim|pytest) .*)", text, re.MULTILINE):
                program.append(
                    f"subprocess.run([sys.executable, '-m', *{shlex.split(line, comments=True)}], check=True)"
                )
    (tmp_path / "page.py").write_text("\n".join(program), "utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
