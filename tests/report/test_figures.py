"""What a figure draws, what is read off it and what its CSV holds are the same numbers, and the runs' own."""

import html
import io
import json
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from study_support import in_process, probe  # noqa: F401

import netsim
from netsim.network.topology import Topology
from netsim.report import (
    breaking_figure,
    grid_figures,
    history_figures,
    question_figures,
    run_figures,
    sweep_figures,
)
from netsim.report.drawing import STYLE, new_axes
from netsim.report.export import export
from netsim.report.network_picture import draw_network
from netsim.report.plates import plates
from netsim.report.readings import rows
from netsim.study import run

NAMES = ["$x$", "<b>'&", "=1+1"]


@pytest.fixture(autouse=True)
def style():
    with matplotlib.rc_context(STYLE):
        yield


def table_of(plate):
    return pd.DataFrame(rows(plate.readings))


def marks_of(inline):
    return json.loads(html.unescape(re.search(r"data-marks='([^']*)'", inline)[1]))


def test_the_picture_the_read_off_and_the_csv_agree_with_the_runs(tmp_path):
    cases = [{"name": name, "protocol.other": 10 + 300 * n} for n, name in enumerate(NAMES)]
    settings = {"replications": 5, "cases": cases, "sweep": {"protocol.wait": ["10ms", "300ms", "9s"]}}
    study = run(probe(tmp_path, settings))
    made = export(sweep_figures.against_key(study, study.layout, "value"), "a")
    groups = study.runs.groupby(["case", "protocol.wait"], sort=False).value
    expected = np.column_stack([groups.mean(), *stats.t.interval(0.95, 4, groups.mean(), groups.sem())])

    table = pd.read_csv(io.BytesIO(made.csv))
    assert table[["value", "low", "high"]].to_numpy() == pytest.approx(expected, rel=1e-12)
    assert table.series.unique().tolist() == [*NAMES[:2], "'=1+1"]
    series = marks_of(made.inline)
    marks = [mark for each in series for mark in each["marks"]]
    assert [each["series"] for each in series] == NAMES and marks[1][2] == "wait = 300ms"
    read = [[float(x) for x in (mark[3], *mark[4].split(" to "))] for mark in marks]
    assert read == pytest.approx(expected, rel=1e-5)

    svg = ElementTree.fromstring(made.svg)
    drawn = np.array([[float(use.get(x)) for x in "xy"] for use in svg.iterfind(".//{*}use[@x]")])
    assert all(np.abs(drawn - mark[:2]).max(axis=1).min() < 0.1 for mark in marks)
    # On logarithmic axes, a mark's place is linear in the logarithms of its numbers.
    for axis, numbers in enumerate([[0.01, 0.3, 9] * 3, expected[:, 0]]):
        assert abs(stats.pearsonr(np.log(numbers), [mark[axis] for mark in marks])[0]) > 0.99999
    assert {*NAMES, "wait (s)", "mean value"} <= {text.text for text in svg.iterfind(".//{*}text")}
    assert "Both axes are logarithmic" in svg.find("{*}desc").text and "<b>" not in made.inline


def test_every_figure_of_a_grid_counts_bad_runs_as_worst(tmp_path):
    sweep = {"protocol.diverges_above": [-9, 0.5, 9], "protocol.raises_above": [1, 9]}
    study = run(probe(tmp_path, {"replications": 8, "sweep": sweep}, slots=3))
    assert set(study.runs.status) == {"ok", "diverged", "failed"}
    tables = {plate.name: table_of(plate) for _, plate in plates(study) if plate}
    runs = study.runs.assign(bad=study.runs.status != "ok")
    runs["value"] = runs.value.mask(runs.bad, np.inf)
    groups = runs.groupby(list(sweep)[::-1])
    # Of eight runs, only the least and the greatest hold the median between them 95 times in 100.
    expected = groups.value.agg([lambda x: np.sort(x)[3:5].mean(), "min", "max"]).to_numpy()
    for name in ("value", "heat-map"):
        assert tables[name][["value", "low", "high"]].to_numpy() == pytest.approx(expected)
    wilson = [stats.binomtest(bad, 8).proportion_ci(method="wilson") for bad in groups.bad.sum()]
    assert tables["bad-runs"][["low", "high"]].to_numpy() == pytest.approx(np.array(wilson))


def test_a_time_to_target_is_read_off_with_how_late_it_may_be(tmp_path):
    settings = {"replications": 2, "target": 1, "sweep": {"protocol.fall": [2.5, 700.5]}}
    study = run(probe(tmp_path, settings, slots=1000, sd=0))
    plate = sweep_figures.against_key(study, study.layout, "slots_to_target")
    exact, late = table_of(plate).itertuples()
    # fall / (slot + 1) is first below 1 in slots 2 and 700.
    assert (exact.value, exact.may_be_late_by) == (2, 0) and "may be late" in plate.caption
    assert 600 < late.value - late.may_be_late_by <= 700 < late.value


def test_a_close_up_gives_a_crossing_room_though_the_values_span_decades():
    asked = {"key": "network.failure.p", "between": [0, 0.99], "limit": 0.02, "steps": 1}
    network = {"topology": {"kind": "complete", "nodes": 4}, "failure": {"p": 0}}
    scenario = {"slots": 60, "network": network, "protocol": {"name": "average"}}
    study = run(scenario | {"study": {"replications": 1, "breaking_point": asked}})
    plate = breaking_figure.close_up(study, study.question.layout(study), 0.02)
    bottom, top = np.log10(plate.figure.axes[1].get_ylim())
    assert study.runs.error.min() < 1e-12 and 0.3 < (np.log10(0.02) - bottom) / (top - bottom) < 0.7
    assert "Some values lie beyond the axis" in plate.caption
    assert table_of(plate).value[0] == study.answer.value[0]


def test_a_history_explains_only_the_lines_and_bands_that_it_has(tmp_path):
    study = run(probe(tmp_path, {"replications": 8}, slots=3, diverges_above=0.5))
    study.outcomes[0].about["predicted"]["value"] = [1.0]
    plate = history_figures.convergence(study, [0])
    assert "theory" not in plate.caption and "Where an interval has no end, none is drawn" in plate.caption


def test_the_map_numbers_the_first_links_and_every_arrowhead_is_wider_than_its_link():
    edges = [[0, 1], [1, 2], [2, 3], [3, 0], [0, 2], [1, 3], [2, 0]]
    network = {"topology": {"edges": edges, "directed": True}}
    scenario = {"slots": 20, "network": network, "protocol": {"name": "average", "variant": "push-sum"}}
    study = run(scenario | {"study": {"replications": 1, "critical": "links"}})
    plate = question_figures.network(study, "links")
    assert table_of(plate).value.tolist() == study.answer.effect_mean.tolist()
    ax = plate.figure.axes[0]
    links, heads = ax.collections[:2]
    widest = max(np.linalg.norm(path.vertices[1] - path.vertices[2]) for path in heads.get_paths())
    assert 72 * widest > 2 * max(links.get_linewidths())
    badges = [text for text in ax.texts if text.arrow_patch]
    assert [int(text.get_text()) for text in badges] == study.answer["rank"][~study.answer.splits].tolist()


@pytest.mark.parametrize("suffix", ["", " Main Station"])
def test_the_map_names_the_ends_of_each_numbered_link_though_they_are_hemmed_in(suffix):
    names = [
        x + suffix
        for x in ["Lisbon", "Madrid", "Paris", "Milan", "London", "Frankfurt", "Amsterdam", "Vienna"]
    ]
    edges = [(0, 1), (1, 2), (2, 4), (1, 3), (2, 5), (5, 7), (4, 6), (6, 5), (3, 7), (3, 2)]
    numbered = [(str(rank), edges[rank]) for rank in range(1, 6)]
    with matplotlib.rc_context(STYLE):
        draw_network(ax := new_axes(4.6), Topology(8, edges, names=names), highlight=[0], numbered=numbered)
    assert {names[node] for _, ends in numbered for node in ends} <= {text.get_text() for text in ax.texts}


def test_lines_of_a_run_that_coincide_can_all_be_seen():
    scenario = {"slots": 3, "engine": "simpy", "network": {"topology": {"kind": "path", "nodes": 3}}}
    result = netsim.load(scenario | {"protocol": {"name": "average"}}).run()
    lines = {line.get_label(): line for line in run_figures.convergence(result).axes[0].lines}
    upper = lines.pop("error")
    assert all(line.zorder <= upper.zorder for line in lines.values())
    assert lines["disagreement"].zorder < upper.zorder
    assert lines["disagreement"].get_linewidth() > 2 * upper.get_linewidth()


def test_close_numbers_look_different_on_an_axis_and_in_a_heat_map(tmp_path):
    sweep = {"protocol.shift": [1.000001, 1.000002], "protocol.other": [0, 0.000002]}
    study = run(probe(tmp_path, {"replications": 1, "sweep": sweep}, sd=0))
    ax = sweep_figures.against_key(study, study.layout, "value").figure.axes[0]
    assert [float(label.get_text()) for label in ax.get_xticklabels()] == pytest.approx(
        ax.get_xticks(), 1e-10
    )
    cells = grid_figures.heat_map(study, study.layout).figure.axes[0].texts
    assert [cell.get_text() for cell in cells] == ["1.000001", "1.000002", "1.000003", "1.000004"]


def test_an_axis_reaches_a_setting_at_which_there_is_no_value():
    scenario = {"slots": 2, "network": {"topology": {"kind": "path", "nodes": 2}, "delay": "1ms"}}
    settings = {"replications": 1, "sweep": {"network.loss": [0, 1]}}
    study = run(scenario | {"protocol": {"name": "average"}, "study": settings})
    plate = sweep_figures.against_key(study, study.layout, "mean_delay")
    assert plate.figure.axes[0].get_xlim()[1] > 1 and "no value" in plate.caption


def test_a_series_that_never_breaks_does_not_squeeze_one_that_does(tmp_path):
    asked = {"key": "protocol.shift", "between": [0, 10], "limit": 5, "steps": 1}
    settings = {"replications": 6, "breaking_point": asked, "sweep": {"protocol.other": [-900, 1]}}
    study = run(probe(tmp_path, settings, sd=0))
    plate = breaking_figure.close_up(study, study.question.layout(study), 5)
    assert np.ptp(plate.figure.axes[1].get_ylim()) < 20
    # No line may run down through the labels.
    assert all(np.ptp(line.get_ydata()) == 0 for line in plate.figure.axes[0].lines)
    assert [text.get_text() for text in plate.figure.axes[0].texts] == [
        "other = -900: always within the limit",
        "other = 1: breaks above 4 (0 to 5)",
    ]
    assert marks_of(export(plate, "a").inline)[0]["marks"][0][3] == "4"
