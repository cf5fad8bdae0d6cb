"""Someone who has only the page runs its commands in an empty folder, and gets the promised numbers."""

import contextlib
import csv
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
from report_support import Page, netsim_command, no_figures  # noqa: F401
from study_support import in_process, probe  # noqa: F401

import netsim
from netsim.report import downloads
from netsim.study import kept_files, provenance, run, worker
from netsim.study.places import Places, places_in

pytestmark = pytest.mark.usefixtures("no_figures")
STORED = Path(__file__).parents[1] / "stored"
PING = "".join(f"64 bytes from 10.0.0.1: icmp_seq={n} ttl=60 time={40 * n}.0 ms\n" for n in range(1, 9))
OWN = {
    "work/bp.toml": """
        # a private remark
        slots = 12
        network.topology.file = "../data/net.csv"
        network.delay = { kind = "ping", file = "logs/ping.txt" }
        protocol.name = "mine.py:Mine"
        study = { replications = 3, sweep = { "network.loss" = [0.1, 0.4] } }
    """,
    "work/mine.py": """import netsim
from tools.scale import FACTOR

class Counter(netsim.Agent):
    def __init__(self, node):
        self.heard = 0.0

    def on_slot_start(self, net):
        net.broadcast(net.normal())

    def on_message(self, net, sender, value):
        self.heard += value * net.now

class Mine(netsim.Protocol):
    def agent(self, node):
        return Counter(node)

    def metrics(self, state):
        import late
        return {"first": FACTOR * state.agents[0].heard + late.SHIFT}
""",
    "work/late.py": "SHIFT = 0.25\n",
    "work/tools/__init__.py": "",
    "work/tools/scale.py": "FACTOR = 3\n",
    "work/tools/passwords.py": "KEY = 'hunter2'\n",
    "work/diary.py": "KEY = 'hunter2'\n",
    "work/logs/ping.txt": PING,
    "data/net.csv": "source,target\na,b\nb,c\nc,d\nd,a\n",
}
SCRIPT = """import asyncio, random
import networkx as nx
from helper import EXTRA

scenario = {
    "network": {"topology": nx.path_graph(3)},
    "study": {"replications": 2, "sweep": {"script.wait": WAITS}},
}

async def main(sim, wait=None):
    await asyncio.sleep((wait or 0) + random.random())
    return {"took": sim.now + EXTRA + sim.network.topology.nodes}
"""


@pytest.fixture
def author(tmp_path, monkeypatch):
    """The author's folder, with the files of OWN."""
    for name, text in OWN.items():
        (path := tmp_path / "alice" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.chdir(tmp_path / "alice" / "work")
    return tmp_path / "alice"


def in_a_shell(commands):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = os.environ | {"PATH": path, "LOKY_MAX_CPU_COUNT": "1"}
    done = subprocess.run(["sh", "-ec", commands], env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def in_this_process(commands):
    """Each process would take seconds to start."""
    with contextlib.redirect_stdout(printed := io.StringIO()):
        for words in map(shlex.split, commands.splitlines()):
            match words:
                case ["python", "-m", "zipfile", *options]:
                    zipfile.main(options)
                case [*_, "python", "-c", code]:
                    exec(code, {"open": lambda name, encoding: io.StringIO(Path(name).read_text(encoding))})
                case _:
                    assert words[0] == "netsim"
                    print(netsim_command(*words[1:]))
    return printed.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def mail(path, author):
    """The page, as read in an empty folder when nothing of the author's is left."""
    page = Page(path)
    (empty := author.parent / "bob").mkdir()
    os.chdir(empty)
    shutil.rmtree(author)
    Path(name := page.parts["start"]).write_bytes(page.downloads[name])
    inside = [
        x
        for name, content in page.downloads.items()
        if name.endswith(".zip")
        for x in unzipped(content).values()
    ]
    for content in (page.source.encode(), *page.downloads.values(), *inside):
        assert not re.search(rb"alice|hunter2|a private remark", content)
    return page


def check_promises(page, execute=in_this_process):
    execute(page.parts["study"])
    row, column = re.search(r"row (\d+) .* should have (\S+) =", page.says("study-gives")).groups()
    summary = Path(re.search(r"In (\S+summary.csv)", page.says("study-gives"))[1])
    rows = list(csv.DictReader(summary.read_text("utf-8").splitlines()))
    assert float(rows[int(row) - 1][column]) == pytest.approx(float(page.promised["study-gives"]), rel=1e-5)
    assert summary.with_name("runs.csv").read_bytes() == page.downloads["runs.csv"]
    name, value = re.search(r"show (\S+) as", page.says("replay-gives"))[1], page.promised["replay-gives"]
    assert re.search(rf"\b{name}[ =]+{re.escape(value)}(?![\d.])", execute(page.parts["replay"]))


def test_an_own_scenario_runs_from_the_page_though_its_files_were_edited_and_its_folder_moved(author):
    printed = netsim_command(
        "study", "bp.toml", "--out", "out", "--set", "seed=7", "--set", 'study.metric="first"'
    )
    carried = ["late.py", "logs/ping.txt", "mine.py", "net.csv", "tools/__init__.py", "tools/scale.py"]
    assert sorted(re.search(r"the page carries (.*)\. --no-files", printed)[1].split(", ")) == carried
    Path("tools/scale.py").write_text("FACTOR = 4\n")
    page = mail(netsim.report.write(shutil.move("out", author / "moved")), author)
    assert sorted(unzipped(page.downloads["bp.zip"])) == ["bp.toml", *carried]
    assert all(name in page.parts["carried"] for name in carried)
    check_promises(page, in_a_shell)


def test_a_dict_with_absolute_paths_namesakes_and_a_module_on_pythons_path(author, monkeypatch):
    (author / "net.csv").write_text("source,target\na,b\nb,c\n")
    (author / "library").mkdir()
    shutil.move("tools", author / "library")
    monkeypatch.syspath_prepend(author / "library")
    graphs = [str(author / "net.csv"), str(author / "data/net.csv")]
    scenario = {"slots": 4, "network": {"topology": {"file": graphs[0]}, "loss": 0.2}}
    scenario["protocol"] = {"name": f"{author}/work/mine.py:Mine"}
    scenario["study"] = {"replications": 2, "metric": "first", "sweep": {"network.topology.file": graphs}}
    path = netsim.report.write(run(scenario, author / "out"))
    check_promises(mail(path, author))


@pytest.mark.parametrize(
    ("code", "carried"),
    [
        ("import secrets  # no import_module\nfrom tools.scale import FACTOR as passwords", []),
        ("def f():\n    from tools import passwords", ["passwords"]),
        ("def f():\n    import tools.old.scale", ["old/scale", "secrets"]),
        ("def f():\n    import starry", ["passwords"]),
        ("import importlib\nnp = importlib.import_module('numpy')", []),
        ("from importlib import import_module\nimport_module('tools.' + 'passwords')", ["passwords"]),
    ],
)
def test_a_member_of_a_package_is_carried_only_if_it_is_the_one_imported(author, code, carried):
    Path("tools/old").mkdir()
    Path("tools/old/scale.py").write_text("from .. import secrets\n")
    Path("tools/secrets.py").write_text("")
    Path("tools/__init__.py").write_text("__all__ = ['passwords']\n")
    Path("starry.py").write_text("from tools import *\n")
    Path("mine.py").write_text(f"{OWN['work/mine.py']}\n{code}\n")
    (places := Places({})).add(netsim.load("bp.toml"))
    members = {x.removeprefix("tools/")[:-3] for x in places.assigned().values() if x.startswith("tools/")}
    assert members == {"__init__", "scale", *carried}


PLUGINS = """import importlib, tools

async def main(sim, rule="a"):
    try:
        return {"value": 1 / importlib.import_module(f"tools.{rule}").X}
    except ImportError:
        return {"value": 0}
"""


@pytest.mark.parametrize("history", ["at once", "moved and resumed", "from copies", "interrupted", "linked"])
def test_the_page_carries_the_modules_that_runs_imported_by_name(author, monkeypatch, history):
    Path("plugins.py").write_text(PLUGINS)
    for rule, value in {"a": 2, "b": 4, "raises": "1 / 0", "never": 8}.items():
        Path(f"tools/{rule}.py").write_text(f"X = {value}\n")
    Path("plugins.toml").write_text("""
        network.topology = { kind = "ring", nodes = 3 }
        script.main = "plugins.py:main"
        study = { replications = 2, sweep = { "script.rule" = ["a", "b", "raises"] } }
    """)
    if history == "linked":
        Path("tools").symlink_to(Path("tools").rename(author / "elsewhere"))
        Path("tools/hunter2.py").symlink_to("a.py")
    folder = author / "out"

    def edit(done, needed):
        Path("tools/passwords.py").write_text("KEY = 'hunter3'\n")

    def interrupt(done, needed):
        if done == needed:
            raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        run("plugins.toml", folder, progress={"from copies": edit, "interrupted": interrupt}.get(history))
    if history == "moved and resumed":
        monkeypatch.chdir((author / "work").rename(author / "moved"))
        run("plugins.toml", folder)
    page = mail(netsim.report.write(folder), author)
    carried = unzipped(page.downloads["plugins.zip"])
    assert {x for x in carried if "/" in x} == {f"tools/{x}.py" for x in ("__init__", "a", "b", "raises")}
    in_this_process(page.parts["study"].splitlines()[0])
    again = run("plugins.toml").runs
    assert again.value[:4].tolist() == [0.5, 0.5, 0.25, 0.25]
    assert again.status[4:].tolist() == ["failed"] * 2


def test_a_second_opinion_does_not_erase_what_a_run_imported(author):
    Path("tools/theory.py").write_text("")
    Path("mine.py").write_text("""import importlib, tools
from protocols.averaging import Average

class Mine(Average):
    def theory(self, *given, **named):
        importlib.import_module("tools.theory")
        return super().theory(*given, **named)
""")
    worker._checked_programs.clear()
    study = run("bp.toml", "out", overrides={"engine": "compiled", "study": {"replications": 1}})
    assert "tools/theory.py" in places_in(study.manifest).values()


def test_paths_in_overrides_are_shown_as_they_were_typed(author):
    Path("results").mkdir()
    Path("results/runs.csv").write_text("source,target\na,b\nb,c\n")
    shutil.copytree(author / "data", author / "hunter2")
    graphs = ["results/runs.csv", "../hunter2/net.csv"]
    sweep = {"protocol.name": ["mine.py:Mine"], "network.topology.file": graphs}
    study = run("bp.toml", "out", overrides={"study.sweep": sweep})
    assert study.summary["network.topology.file"].tolist() == graphs
    assert "alice" not in " ".join([*study.findings, Path("out/runs.csv").read_text()])
    check_promises(mail(netsim.report.write(study), author))


def test_a_dropped_case_leaves_no_trace_and_the_run_to_replay_is_not_all_rounding(author):
    Path("hunter2.py").write_text(OWN["work/mine.py"])
    network = {"failure": {"kind": "random-waypoint", "nodes": 5, "radio_range": 0.5, "speed": 0.1}}
    scenario = {"slots": 12, "engine": "simpy", "network": network, "protocol": {"name": "average"}}
    cases = [{"name": "kept"}, {"name": "dropped", "protocol.name": "hunter2.py:Mine"}]
    for each in cases, cases[:1]:
        study = run(scenario | {"study": {"replications": 3, "cases": each}}, "out")
    page = mail(netsim.report.write(study), author)
    assert study.runs.error[0] < 1e-9 < float(page.promised["replay-gives"])
    check_promises(page)


@pytest.mark.parametrize("waits", [[1, 2], [1, None]])
def test_a_script_with_a_graph_of_its_own_and_a_setting_that_toml_cannot_hold(author, waits):
    Path("story.py").write_text(SCRIPT.replace("WAITS", repr(waits)))
    Path("helper.py").write_text("EXTRA = 10\n")
    check_promises(mail(netsim.report.write(run("story.py", "out")), author))


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("latency", {"slots": 9, "study.sweep": {"network.delay.mean": ["20ms", "101ms"]}}),
        ("gossip", {"duration": "5s", "study.sweep": None}),
        ("critical-links", {"slots": 9, "network.topology": {"kind": "ring", "nodes": 3}}),
    ],
)
def test_a_shipped_study(author, name, overrides):
    overrides = overrides | {"study.replications": 2, "engine": "simpy"}
    check_promises(mail(netsim.report.write(run(name, "out", overrides=overrides)), author))


def test_the_replay_of_a_failed_run_fails_as_promised(author):
    study = run(probe(author, {"replications": 6}, raises_above=0), "out")
    page = mail(netsim.report.write(study), author)
    in_this_process(page.parts["study"].splitlines()[0])
    assert "ValueError: =too high" in page.promised["replay-gives"]
    assert "=too high" in netsim_command(*shlex.split(page.parts["replay"])[1:], status=1)


def test_the_reason_for_a_failure_names_no_folder_of_the_authors(author):
    Path("mine.py").write_text(OWN["work/mine.py"].replace("import late", "open(__file__ + '.dat')"))
    page = mail(netsim.report.write(run("bp.toml", author.parent / "out")), author)
    assert "'…/mine.py.dat'" in page.promised["replay-gives"]
    assert "failed" in page.parts["rows-1"] and "∞" not in page.parts["rows-1"]


def test_the_page_names_each_file_that_it_does_not_carry(author, monkeypatch):
    def lacking(*options):
        netsim_command("report", "out", *options)
        page = Page(Path("out/report.html"))
        asked = re.search(r"not enough .*? author for (.*?), and put", page.says("reproduce"))[1].split(", ")
        assert not unzipped(page.downloads.get("bp.zip", kept_files.zipped({}))).keys() & asked
        return asked

    monkeypatch.setattr(kept_files, "MAX_KEPT_BYTES", len(PING) + len(OWN["work/mine.py"]))
    run("bp.toml", "out")
    assert lacking() == ["mine.py"] and len(lacking("--no-files")) == 6
    copies = Path("out", kept_files.KEPT_FILES)
    copies.write_bytes(kept_files.zipped(unzipped(copies.read_bytes()) | {"late.py": b"SHIFT = 9\n"}))
    assert lacking() == ["late.py", "mine.py"]
    copies.write_bytes(b"not an archive")
    assert len(lacking()) == 6


def test_paths_that_are_no_input_files_are_cut_short_kept_apart_and_asked_for(author, monkeypatch):
    monkeypatch.setenv("HOME", str(author))
    Path("story.py").write_text("async def main(sim, folder=None):\n    return {'length': len(folder)}\n")
    folders = [str(author / "data"), str(author / "work/data"), str(author)]
    scenario = {"script": "story.py", "study": {"replications": 1, "sweep": {"script.folder": folders}}}
    page = mail(netsim.report.write(run(scenario, "out")), author)
    rows = list(csv.DictReader(page.downloads["runs.csv"].decode().splitlines()))
    cut = ["…/data", "…2/data", "…/"]
    assert {row["script.folder"]: float(row["length"]) for row in rows} == dict(
        zip(cut, map(len, folders), strict=True)
    )
    assert ", ".join(cut) in page.says("cut-paths")


def test_a_moved_file_that_only_a_default_names_is_pointed_out(author):
    Path("../data/gain.txt").write_text("2")
    default = "from pathlib import Path\nclass Mine(Mine):\n    gain: Path = Path('../data/gain.txt')\n"
    Path("mine.py").write_text(OWN["work/mine.py"] + default)
    page = mail(netsim.report.write(run("bp.toml", "out")), author)
    assert "own path to gain.txt. If" in page.says("moved-defaults")
    zipfile.main(["-e", "bp.zip", "."])
    Path("mine.py").write_text(Path("mine.py").read_text().replace("../data/gain.txt", "gain.txt"))
    assert page.promised["replay-gives"] in in_this_process(page.parts["replay"])


def test_namesakes_in_an_older_folder_stay_apart():
    inputs = dict.fromkeys(["/a/net.csv", "net.csv", "../net.csv"], "")
    places = places_in({"inputs": inputs})
    assert len(set(places.values())) == 3 and places["net.csv"] == "net.csv"


def test_python_objects_are_named_and_no_command_is_promised(author):
    scenario = {"slots": 2, "network": {"topology": nx.path_graph(3)}, "protocol": {"name": "mine.py:Mine"}}
    page = Page(netsim.report.write(run(scenario | {"study": {"replications": 1}}, "out")))
    assert "only by name: Graph(3 nodes, 2 edges)" in page.says("reproduce")
    assert "study" not in page.parts and not any(name.endswith(".zip") for name in page.downloads)


def test_an_older_folder_says_what_it_lacks_and_gains_it_with_no_new_run(tmp_path, monkeypatch):
    monkeypatch.chdir(author := shutil.copytree(STORED / "study-format-1", tmp_path / "alice"))
    page = Page(netsim.report.write("results"))
    assert "Ask the author for net.csv" in page.says("reproduce") and "seek the average" in page.says(
        "briefing"
    )
    netsim_command("study", "scenario.toml", "--out", "results")
    page = mail(Path("results/report.html"), author)
    in_this_process(page.parts["study"].splitlines()[0])
    assert page.promised["replay-gives"] in in_this_process(page.parts["replay"])


def test_a_stored_folder_with_copies_opens_whole_and_its_page_carries_them(tmp_path):
    """Never regenerate this folder. made_by.py says how it was made."""
    out = shutil.copytree(STORED / "study-format-2-inputs" / "results", tmp_path / "results")
    stored = {path.name: pd.read_csv(path) for path in out.glob("*.csv")}
    page = Page(netsim.report.write(out))
    assert len(stored) == 4
    for name, table in stored.items():
        pd.testing.assert_frame_equal(pd.read_csv(out / name)[table.columns], table)
    copies = unzipped((out / kept_files.KEPT_FILES).read_bytes())
    assert sorted(copies) == ["mine.py", "net.csv", "steps.py"]
    assert unzipped(page.downloads["scenario.zip"]) == copies | {
        "scenario.toml": page.downloads["scenario.toml"]
    }
    assert "Mine: Moves towards each value" in page.says("briefing") and "not enough" not in page.text


def test_a_large_table_is_zipped_and_one_too_large_is_said_to_be_left_out(author, monkeypatch):
    study = run("bp.toml", "out")
    sizes = {name: Path("out", name).stat().st_size for name in ("summary.csv", "curves.csv")}
    monkeypatch.setattr(downloads, "_ZIPPED_ABOVE", sizes["curves.csv"] - 1)
    whole = Page(netsim.report.write(study)).downloads
    assert unzipped(whole["curves.csv.zip"]) == {"curves.csv": Path("out/curves.csv").read_bytes()}
    monkeypatch.setattr(
        downloads, "MAX_TABLE_BYTES", sum(len(x) for name, x in whole.items() if ".csv" in name) - 1
    )
    page = Page(netsim.report.write(study))
    largest = max(whole.keys() - {"bp.zip"}, key=lambda name: len(whole[name]))
    assert whole.keys() - page.downloads.keys() == {largest}
    assert "Left out" in page.parts[largest.removesuffix(".zip")]


def test_a_table_that_is_cut_says_so_and_names_the_files_with_the_rest(author, monkeypatch):
    monkeypatch.setattr("netsim.report.page._MAX_ROWS", 1)
    text = " ".join(Page(netsim.report.write(run("bp.toml", "out"))).text.split())
    assert "first 1 of 2 rows. Every row and digit is in summary.csv" in text
    assert "the paired differences are in differences.csv" in text


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://ann:token@git.example/lab/netsim.git?key=1", "git+https://git.example/lab/netsim.git@abc"),
        ("ssh://git@git.example:22/lab/netsim", "git+ssh://git@git.example:22/lab/netsim@abc"),
        ("ssh://ann@git.example/netsim", "git+ssh://git.example/netsim@abc"),
        ("file:///home/ann/netsim", None),
    ],
)
def test_netsim_is_installed_from_where_the_author_did_with_no_secret(author, monkeypatch, url, expected):
    record = json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}})
    with monkeypatch.context() as patch:
        patch.setattr(provenance, "origin", lambda: provenance.shareable_origin(record))
        run("bp.toml", "out")
    _, _, source, *pins = shlex.split(Page(netsim.report.write("out")).parts["install"].splitlines()[-1])
    assert source == (f"netsim @ {expected}" if expected else "/path/to/netsim")
    assert f"networkx=={nx.__version__}" in pins
