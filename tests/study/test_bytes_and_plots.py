"""Bytes as a cost, and `Study.plot`."""

import io
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from study_support import in_process  # noqa: F401

import netsim
from netsim.study import read, run

STORED = Path(__file__).parents[1] / "stored"
# On a ring of 5, ten messages a slot carry one number each, or two for push-sum.
BYTES_A_SLOT = {"$paper^$": 80, "push-sum": 160}


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    plt.close("all")


@pytest.fixture
def study():
    cases = [
        {"name": name, "protocol": {"name": "average", "variant": name.strip("$^")}} for name in BYTES_A_SLOT
    ]
    asked = {"replications": 3, "target": 0.01, "cases": cases, "sweep": {"network.failure": [0, 0.1 + 0.2]}}
    network = {"topology": {"kind": "ring", "nodes": 5}}
    return run(
        {"slots": 30, "engine": "simpy", "network": network, "study": asked | {"effort": "bytes_sent"}}
    )


def test_bytes_are_in_every_table(study):
    runs, summary, curves = study.runs, study.summary, study.curves
    assert (runs.bytes_sent == 30 * runs.case.map(BYTES_A_SLOT)).all()
    assert (runs.bytes_to_target == runs.slots_to_target * runs.case.map(BYTES_A_SLOT)).all()
    assert (summary.bytes_sent_mean == 30 * summary.case.map(BYTES_A_SLOT)).all()
    assert (curves.bytes_sent == curves.slot * curves.case.map(BYTES_A_SLOT)).all()
    assert (curves.sent == 10 * curves.slot).all()
    assert "the median bytes to target is lowest for $paper^$" in study.findings[0]


@pytest.mark.parametrize("name", ["study-format-1", "study-format-1-checksums"])
def test_an_earlier_folder_says_nothing_of_bytes_and_gets_no_new_runs(tmp_path, name):
    shutil.copytree(STORED / name, tmp_path, dirs_exist_ok=True)
    scenario, out = tmp_path / "scenario.toml", tmp_path / "results"
    study = run(scenario, out, overrides={"study.target": None})
    assert not [
        column for table in (study.runs, study.summary, study.curves) for column in table if "bytes" in column
    ]
    assert study.plot(x="sent").axes[0].lines
    with pytest.raises(netsim.InputError, match="counted no bytes"):
        study.plot(x="bytes_sent")
    with pytest.raises(netsim.InputError, match="must not mix"):
        run(scenario, out, overrides={"study.replications": 50})
    assert len(read(out).runs) == len(study.runs)


def test_a_plot_draws_the_tables_numbers_in_the_users_style(study):
    style = {"figure.figsize": (3, 2), "lines.linewidth": 5, "axes.prop_cycle": plt.cycler(color="mc")}
    with plt.rc_context(style):
        figure = study.plot("error", x="bytes_sent", where={"network.failure": 0.3})
    figure.savefig(io.BytesIO())
    [ax] = figure.axes
    assert figure.get_size_inches().tolist() == [3, 2] and plt.gcf() is figure and ax.get_yscale() == "log"
    assert [(line.get_color(), line.get_linewidth()) for line in ax.lines] == [("m", 5), ("c", 5)]
    for line, band, name in zip(ax.lines, ax.collections, BYTES_A_SLOT, strict=True):
        rows = study.curves[(study.curves.case == name) & (study.curves["network.failure"] > 0)]
        np.testing.assert_array_equal(line.get_xydata(), rows[["bytes_sent", "error_mean"]])
        assert set(band.get_paths()[0].vertices[:, 1]) == {*rows.error_low, *rows.error_high}


def test_panels_own_axes_and_a_swept_key(study):
    assert [len(ax.lines) for ax in study.plot().axes] == [2, 2]
    figure, (left, right) = plt.subplots(1, 2)
    assert study.plot(x="time", ax=left) is figure and len(left.get_legend().get_texts()) == 4
    study.plot(
        "bytes_to_target", x="network.failure", where={"case": ["push-sum"]}, statistic="median", ax=right
    )
    rows = study.summary.query("case == 'push-sum'")
    np.testing.assert_array_equal(
        right.lines[0].get_xydata(), rows[["network.failure", "bytes_to_target_median"]]
    )
    for asked, complaint in (
        ({"metric": "eror"}, "Did you mean 'error'"),
        ({"x": "bytes"}, "bytes_sent"),
        ({"metric": "slots_to_target"}, "has no history"),
        ({"where": {"case": "pushsum"}}, "Did you mean 'push-sum'"),
        ({"where": {"loss": 0}}, "does not vary"),
    ):
        with pytest.raises(netsim.InputError, match=complaint):
            study.plot(**asked)
