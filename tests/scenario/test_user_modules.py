"""Which of a user's modules run, and which count as a scenario's inputs."""

import os
import py_compile
import sys
from types import SimpleNamespace

import pytest

import netsim

PROTOCOL = """
import netsim

class Mine(netsim.Protocol):
    def agent(self, node):
        return netsim.Agent(node)

    def details(self, state):
        return {"gain": gain()}
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def load(folder, imports="from helper import GAIN\ngain = lambda: GAIN"):
    write(folder, {"mine.py": imports + PROTOCOL})
    network = {"topology": {"kind": "path", "nodes": 2}}
    return netsim.load({"slots": 1, "network": network, "protocol": {"name": "mine.py:Mine"}}, base=folder)


def gain(scenario):
    return scenario.run().details["gain"]


LAYOUTS = {
    "plain folder": ("import lib.a.b\ngain = lambda: lib.a.b.GAIN", "lib/a/b.py", {}),
    "from a folder": ("from lib import b\ngain = lambda: b.GAIN", "lib/b.py", {}),
    "relative": ("from lib.a import *\ngain = lambda: b.GAIN", "lib/b.py", {"lib/a.py": "from . import b"}),
    "package": (
        "import lib\ngain = lambda: lib.GAIN",
        "lib/b.py",
        {"lib/__init__.py": "from .b import GAIN"},
    ),
    "in a function": ("def gain():\n    from lib.b import GAIN\n    return GAIN", "lib/b.py", {}),
    "by name": ("import importlib\nb = importlib.import_module('b')\ngain = lambda: b.GAIN", "b.py", {}),
    "beside a shipped one": (
        "import protocols.averaging, protocols.b\ngain = lambda: protocols.averaging and protocols.b.GAIN",
        "protocols/b.py",
        {},
    ),
    "added to the path": (
        "import sys, os\nsys.path.append(os.path.dirname(os.path.dirname(__file__)))\n"
        "import far\ngain = lambda: far.GAIN",
        "../far.py",
        {},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_helper_is_an_input_and_an_edit_is_seen(tmp_path, layout):
    imports, helper, others = LAYOUTS[layout]
    folder, path = tmp_path / "job", list(sys.path)
    folder.mkdir()
    for value in (1, 2):
        write(folder, others | {helper: f"GAIN = {value}", "lib/unused.txt": ""})
        scenario = load(folder, imports)
        assert gain(scenario) == value
        assert set(scenario.inputs.values()) == {(folder / n).resolve() for n in ("mine.py", helper, *others)}
    assert sys.path == path


def test_the_helper_beside_a_file_wins_and_displaces_no_other(tmp_path, monkeypatch):
    write(tmp_path, {"helper.py": "GAIN = 0", "v1/helper.py": "GAIN = 1", "v2/helper.py": "GAIN = 2"})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "helper", own := SimpleNamespace(GAIN=-1))
    late = "def gain():\n    import helper\n    return helper.GAIN"
    scenarios = [load(tmp_path / name, late) for name in ("v1", "v2", "v3")]
    assert list(map(gain, scenarios * 2)) == [1, 2, 0] * 2 and sys.modules["helper"] is own
    assert tmp_path / "helper.py" in scenarios[2].inputs.values()


def test_a_missing_helper_is_not_taken_from_another_scenario(tmp_path):
    write(tmp_path, {"v1/helper.py": "GAIN = 1"})
    load(tmp_path / "v1")
    with pytest.raises(netsim.InputError, match="line 1: ModuleNotFoundError"):
        load(tmp_path / "v2")


def test_old_bytecode_is_not_run(tmp_path):
    helper = tmp_path / "helper.py"
    helper.write_text("GAIN = 1")
    py_compile.compile(helper)
    before = helper.stat()
    helper.write_text("GAIN = 2")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert gain(load(tmp_path)) == 2


def test_the_files_of_one_scenario_share_helpers_and_those_of_others_do_not(tmp_path):
    model = "import helper, netsim\nhelper.GAIN += 1\nclass Loss(netsim.IID): pass"
    write(tmp_path, {"helper.py": "GAIN = 1", "model.py": model})
    alone = load(tmp_path, "import helper\ngain = lambda: helper.GAIN")
    both = alone.with_settings({"network.loss": {"kind": "model.py:Loss", "p": 0}})
    assert list(map(gain, [both, alone, alone.with_settings({}), both])) == [2, 1, 1, 2]


def test_a_broken_helper_is_named_with_its_line(tmp_path):
    for text, complaint in (
        ("\nGAIN = (", "line 2: '\\(' was never"),
        ("\n1 / 0", "line 2: ZeroDivisionError"),
    ):
        write(tmp_path, {"helper.py": text})
        with pytest.raises(netsim.InputError, match=f"helper.py, {complaint}"):
            load(tmp_path)
