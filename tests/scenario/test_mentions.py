"""A scenario knows where it names each file."""

import pytest

import netsim
from netsim.scenario.plain import as_toml

MINE = """
from pathlib import Path
import netsim, pydantic
class Table(netsim.Settings):
    file: Path = Path("n.txt")
class Mine(netsim.Protocol):
    table: Table = Table()
    main: Path = pydantic.Field(Path("n.txt"), alias="first")
    others: dict[str, list[Path]] = {}
    label: str = ""
    def agent(self, node):
        return netsim.Agent()
class Read(netsim.network.delays.Constant):
    def __init__(self, file: Path = Path("n.txt")):
        super().__init__(float(file.read_text()))
class ReadAll(netsim.network.delays.Constant):
    def __init__(self, files: tuple[Path, ...] = (Path("n.txt"),)):
        super().__init__(sum(float(file.read_text()) for file in files))
"""


def fill(folder, number):
    folder.mkdir()
    for name, text in {"mine.py": MINE, "n.txt": str(number), "g.csv": "source,target\ng.csv,b\n"}.items():
        (folder / name).write_text(text)
    return folder


def test_paths_are_moved_and_text_that_equals_them_is_not(tmp_path):
    def data(at, **defaults):
        return {
            "protocol": {"name": f"{at}mine.py:Mine", "others": {"a.b": [f"{at}n.txt"]}, "label": "n.txt"}
            | defaults,
            "network": {"failure": {"kind": "sequence", "graphs": [f"{at}g.csv", {"file": f"{at}g.csv"}]}},
            "fault": [{"kind": "crash", "nodes": ["g.csv"]}],
        }

    scenario = netsim.load(data("./"), base=fill(tmp_path / "a", 1))
    moved = scenario.data_with_inputs({written: f"in/{written}" for written in scenario.inputs})
    assert moved == data("in/", first="in/n.txt", table={"file": "in/n.txt"}) and scenario.data == data("./")


def test_a_default_path_is_each_scenarios_own(tmp_path):
    first = netsim.load(
        {
            "protocol": {"name": "mine.py:Mine"},
            "network": {"topology": {"kind": "ring", "nodes": 3}, "delay": {"kind": "mine.py:Read"}},
        },
        base=fill(tmp_path / "a", 1),
    )
    again = {**first.data, "protocol": type(first.protocol)}
    second = netsim.load(again, base=fill(tmp_path / "b", 2))
    assert [each.protocol.table.file.read_text() for each in (first, second)] == ["1", "2"]
    assert [each.network.given["delay"].value for each in (first, second)] == [1, 2]


def test_paths_inside_a_models_default_are_not_read_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(fill(tmp_path / "elsewhere", 2))
    network = {"topology": {"kind": "ring", "nodes": 3}, "delay": {"kind": "mine.py:ReadAll"}}
    scenario = netsim.load({"network": network}, base=fill(tmp_path / "a", 1))
    assert scenario.network.given["delay"].value == 1


HOLDERS = """
from collections.abc import Sequence
from pathlib import Path
import netsim
class Source(netsim.Settings):
    files: list[Path] = [Path("n.txt")]
    wait: netsim.Seconds = 0
    limit: int | None = 5
class Model(netsim.network.delays.Constant):
    def __init__(self, given: {annotation} = {default}):
        super().__init__(0.01)
        self.kept = given
"""


def holding(folder, annotation, default):
    (fill(folder, 1) / "holders.py").write_text(HOLDERS.format(annotation=annotation, default=default))
    network = {"topology": {"kind": "ring", "nodes": 3}, "delay": {"kind": "holders.py:Model"}}
    return netsim.load({"network": network}, base=folder)


@pytest.mark.parametrize(
    ("annotation", "default"),
    [
        ("tuple[Path, ...]", '(Path("n.txt"), Path("g.csv"))'),
        ("Sequence[Path]", '(Path("n.txt"),)'),
        ("dict[int, list[Path]]", '{1: [Path("n.txt")], 2: []}'),
        ("list[tuple[Path, int, netsim.Seconds]]", '[(Path("n.txt"), 3, 1e-05)]'),
        ("Source | None", "Source(wait=0.25, limit=7)"),
        ("list[Source]", '[Source(), Source(files=[Path("g.csv")])]'),
    ],
)
def test_a_default_that_holds_paths_is_the_same_from_another_folder(tmp_path, annotation, default):
    scenario = holding(tmp_path / "a", annotation, default)
    text = as_toml(scenario.data_with_inputs(scenario.inputs))
    (written := fill(tmp_path / "elsewhere", 2) / "failure.toml").write_text(text)
    own, moved = (each.network.given["delay"].kept for each in (scenario, netsim.load(written)))
    # Each load has its own class of Source.
    assert repr(moved) == repr(list(own) if "Sequence" in annotation else own)
    assert scenario.data_with_inputs({}) == scenario.data


@pytest.mark.parametrize(
    ("annotation", "default"), [("Source", "Source(limit=None)"), ("list", '[Path("n.txt"), print]')]
)
def test_a_default_that_no_file_can_hold_is_not_written_as_another(tmp_path, annotation, default):
    scenario = holding(tmp_path / "a", annotation, default)
    assert "given" not in scenario.data_with_inputs(scenario.inputs)["network"]["delay"]
