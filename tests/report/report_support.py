"""Reads a report as its recipient does, from the one file."""

import base64
from html.parser import HTMLParser

import pytest
from typer.testing import CliRunner

from netsim.cli.app import app
from netsim.report import page

_UNCLOSED = {"meta", "input", "wbr"}


class Page(HTMLParser):
    """`parts` has the text of each element with an id, and `promised` that of an `output` in one."""

    def __init__(self, path):
        super().__init__()
        self.source, self.text, self._open = path.read_text(encoding="utf-8"), "", []
        self.tags, self.links, self.downloads, self.parts, self.promised = [], [], {}, {}, {}
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.append(tag)
        self.links += [value for name, value in attributes.items() if name in ("src", "href")]
        if "download" in attributes:
            self.downloads[attributes["download"]] = base64.b64decode(attributes["href"].partition(",")[2])
        if "id" in attributes:
            self.parts[attributes["id"]] = ""
        if tag not in _UNCLOSED:
            self._open.append((tag, attributes.get("id")))

    def handle_endtag(self, tag):
        assert self._open.pop()[0] == tag

    def handle_data(self, data):
        self.text += data
        names = [name for _, name in self._open if name]
        for name in names:
            self.parts[name] += data
        if self._open and self._open[-1][0] == "output":
            self.promised[names[-1]] = data

    def says(self, part):
        return " ".join(self.parts[part].split())


def netsim_command(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output if status else result.stdout


@pytest.fixture
def no_figures(monkeypatch):
    """They take most of a report's time."""
    monkeypatch.setattr(page, "plates", lambda study: ())
