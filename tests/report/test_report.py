"""The page, the figures and the two commands."""

import csv
import json
import shlex
import tomllib

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from report_support import Page, netsim_command
from study_support import in_process, probe  # noqa: F401

import netsim
from netsim.report import study_tables, sweep_figures
from netsim.study import run
from netsim.study.commands import command

NAMES = ["<script>alert(1)</script>", "=1+1", "$x", "$\\frac{$", "[/red]"]


def figures(folder):
    pngs, pdfs = ({path.stem for path in (folder / "figures").glob(f"*.{kind}")} for kind in ("png", "pdf"))
    assert pngs == pdfs
    return pngs


def test_the_command_ends_in_a_table_findings_and_a_page_that_says_how_to_replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my study.toml").write_text("""
        slots = 20
        network = { topology = { kind = "ring", nodes = 5 }, failure = { p = 0.1 } }
        protocol = { name = "average" }
        study.sweep = { "network.failure.p" = [0.1, 0.8], "protocol.variant" = ["paper", "push-sum"] }
    """)
    printed = netsim_command("study", "my study.toml", "--out", "out", "--set", "seed=7")
    assert "mean error (95% interval)" in printed and "the mean error rises" in printed
    page = Page(tmp_path / "out" / "report.html")
    assert figures(tmp_path / "out") >= {
        "error",
        "disagreement",
        "convergence-paper",
        "heat-map",
        "drops",
        "network",
    }
    assert all(link.startswith("data:") or link[1:] in page.parts for link in page.links)
    assert page.parts["study"] == "netsim study my-study.toml --out results"
    scenario, replay = page.downloads["my-study.toml"], page.parts["replay"]
    assert scenario.decode() == page.parts["scenario"]
    assert tomllib.loads(scenario.decode()) == tomllib.loads((tmp_path / "my study.toml").read_text()) | {
        "seed": 7
    }
    (tmp_path / "my-study.toml").write_bytes(scenario)
    replayed = json.loads(netsim_command(*shlex.split(replay)[1:], "--json"))
    assert replayed["metrics"]["error"] == netsim.study.read("out").runs.error.iloc[-10]


def test_names_stay_text_everywhere(tmp_path, monkeypatch):
    drawn, save = [], Figure.savefig

    def spy(figure, *arguments, **options):
        save(figure, *arguments, **options)
        drawn.extend(text for text in figure.findobj(Text) if "$" in text.get_text())

    monkeypatch.setattr(Figure, "savefig", spy)
    edges = [list(pair) for pair in zip(NAMES, NAMES[1:] + NAMES[:1], strict=True)]
    scenario = {"slots": 3, "description": NAMES[0], "network": {"topology": {"edges": edges}}}
    scenario |= {"protocol": {"name": "average"}, "study": {"replications": 2, "critical": "nodes"}}
    study = run(scenario, tmp_path)
    printed, page = netsim_command("report", tmp_path), Page(tmp_path / "report.html")
    assert page.tags.count("script") == 1 and all(name in page.text and name in printed for name in NAMES)
    assert {text.get_text() for text in drawn} >= set(NAMES[2:4]) and not any(
        t.get_parse_math() for t in drawn
    )
    rows = list(csv.DictReader((tmp_path / "answer.csv").read_text(encoding="utf-8").splitlines()))
    assert {row["removed"] for row in rows} == {*NAMES, "'=1+1"} - {"=1+1"}
    assert "=1+1" in set(study.answer.removed)


def test_negative_numbers_stay_numbers(tmp_path):
    run(probe(tmp_path, {"replications": 1, "sweep": {"protocol.shift": [-5]}}, sd=0), tmp_path / "out")
    assert (tmp_path / "out" / "runs.csv").read_text().splitlines()[1].startswith("-5,0,ok,-5.0,")


def test_a_figure_shows_the_studys_numbers_and_marks_the_worst(tmp_path):
    sweep = {"protocol.diverges_above": [-50, 50, 60]}
    study = run(probe(tmp_path, {"replications": 7, "sweep": sweep}))
    plate = sweep_figures.against_key(study, study.layout, "value")
    line, worst = plate.figure.axes[0].lines
    assert line.get_ydata()[1:].tolist() == study.summary.value_median[1:].tolist()
    assert (worst.get_marker(), worst.get_xdata().tolist()) == (
        "^",
        [-50],
    ) and "counts as worst" in plate.caption


@pytest.mark.parametrize(
    ("study", "settings", "expected"),
    [
        ({}, {"metric_name": "../$a$", "shift": 1e300}, {"convergence"}),
        ({"sweep": {"seed": [1, 2]}}, {"raises_above": -99}, set()),
        (
            {"cases": [{"name": "_a"}, {"protocol.diverges_above": -99}]},
            {},
            {"value", "bad-runs", "convergence"},
        ),
        (
            {"breaking_point": {"key": "protocol.shift", "between": [-9, 9], "limit": 0}},
            {},
            {"breaking-point", "value", "convergence"},
        ),
        (
            {"sensitivity": {"samples": 4, "ranges": {"protocol.sd": [0, 1], "seed": [0, 9]}}},
            {},
            {"sensitivity"},
        ),
    ],
)
def test_every_kind_of_study_gets_its_figures_and_no_older_one(tmp_path, study, settings, expected):
    folder = tmp_path / "out"
    done = run(probe(tmp_path, {"replications": 6} | study, **settings), folder)
    (folder / "figures").mkdir()
    for name in ("older.png", "mine.svg"):
        (folder / "figures" / name).touch()
    (folder / "figures" / ".written.json").write_text('["older"]')
    page = Page(netsim.report.write(done))
    assert figures(folder) == expected | {"network"} and (folder / "figures" / "mine.svg").exists()
    assert done.findings and all(finding in page.text for finding in done.findings)


def test_a_figure_holds_a_skewed_interval_and_a_baseline_named_like_its_own_lines():
    scenario = {"slots": 25, "network": {"topology": {"kind": "ring", "nodes": 5}, "failure": {"p": 0.3}}}
    settings = {"replications": 2, "sweep": {"network.failure.p": [0, 0.4, 0.7]}}
    settings["baseline"] = {"name": "theory", "network.failure.p": 0.95}
    study = run(scenario | {"protocol": {"name": "average"}, "study": settings})
    plate = sweep_figures.against_key(study, study.layout, "error")
    (ax,), (legend,) = plate.figure.axes, plate.figure.legends
    bottom, top = ax.get_ylim()
    assert ax.get_yscale() == "log" and bottom < study.summary.error_low.min()
    assert top > study.summary.error_mean.max() and "beyond the axis" not in plate.caption
    assert [text.get_text() for text in legend.get_texts()] == ["error", "theory", "theory"]


def test_a_figure_shows_no_scale_or_interval_that_it_lacks(tmp_path):
    settings = {"replications": 1, "sweep": {"protocol.shift": [0, 1]}}
    study = run(probe(tmp_path, settings, diverges_above=-99))
    plate = sweep_figures.against_key(study, study.layout, "value")
    assert not len(plate.figure.axes[0].get_yticks()) and "95%" not in plate.caption


def test_negative_theory_is_shown_as_it_is(tmp_path):
    study = run(probe(tmp_path, {"replications": 1, "sweep": {"protocol.shift": [-2, -1]}}, sd=0))
    for each, value in zip(study.outcomes, (-2.0, 1e-12), strict=True):
        each.about["theory"]["predicted_value"] = value
    assert dict(study_tables.summary(study, 9).numbers)["theory"] == ["-2", "1e-12"]
    theory = sweep_figures.against_key(study, study.layout, "value").figure.axes[0].lines[-1]
    assert theory.get_ydata().tolist() == [-2, 1e-12]


def test_a_folder_keeps_no_figure_or_page_of_what_it_held_before(tmp_path, monkeypatch):
    folder, save = tmp_path / "out", Figure.savefig
    earlier = run(probe(tmp_path, {"replications": 1, "sweep": {"protocol.shift": [0, 1]}}), folder)

    def stop_at_the_second(figure, *arguments, **options):
        if (folder / "figures" / "value.pdf").exists():
            raise KeyboardInterrupt
        save(figure, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Figure, "savefig", stop_at_the_second)
        netsim.report.write(earlier)
    assert figures(folder) == {"value"}
    run(probe(tmp_path, {"replications": 3}), folder)
    assert not figures(folder)
    assert "3 runs at 1 point" in Page(netsim.report.write(earlier)).text


def test_series_that_are_lost_at_one_place_each_show_it(tmp_path):
    sweep = {"protocol.shift": [0, 1], "protocol.other": [0, 1, 2]}
    study = run(probe(tmp_path, {"replications": 1, "sweep": sweep}, diverges_above=-99))
    lines = sweep_figures.against_key(study, study.layout, "value").figure.axes[0].lines
    assert len({tuple(place) for line in lines if not line.get_clip_on() for place in line.get_xydata()}) == 6


def test_the_replay_of_a_case_undoes_an_override_as_the_study_did(tmp_path):
    (file := tmp_path / "ring.toml").write_text("""
        slots = 20
        network.topology = { kind = "ring", nodes = 5 }
        protocol.name = "average"
        study = { replications = 1, cases = [{ name = "long" }, { name = "short", slots = 3 }] }
    """)
    study = run(file, overrides={"duration": "1s"})
    line = command(study.manifest, "run", study.points[1].settings, "--json")
    assert json.loads(netsim_command(*shlex.split(line)[1:]))["metrics"]["error"] == study.runs.error[1]
    assert command(run(file, overrides={"seed": None}).manifest, "study", {}) == "netsim study scenario.toml"


def test_an_unfinished_search_has_a_report(tmp_path):
    def interrupt(done, needed):
        if done:
            raise KeyboardInterrupt

    settings = {"breaking_point": {"key": "protocol.shift", "between": [-9, 9], "limit": 0}}
    with pytest.raises(KeyboardInterrupt):
        run(probe(tmp_path, settings), tmp_path / "out", progress=interrupt)
    assert "unfinished" in Page(netsim.report.write(tmp_path / "out")).text
