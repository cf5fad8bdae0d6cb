"""Rounding for a reader must not change what a number says."""

import numpy as np
import pytest
from study_support import in_process, probe  # noqa: F401

from netsim.study import run
from netsim.study.statistics import Estimate
from netsim.study.wording import in_digits, setting_words, with_interval


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([0, 0.266666666667, 0.8], ["0", "0.267", "0.8"]),
        ([0.1234561, 0.1234562, "16.6171875ms"], ["0.1234561", "0.1234562", "16.6ms"]),
        ([0.49995001, 0.9999, 1.0001], ["0.5", "0.9999", "1.0001"]),
        (["49.99501%", "99.99%"], ["50%", "99.99%"]),
        ([0.12345, 1.0, None], ["0.12345", "1", ""]),
    ],
)
def test_computed_settings_are_cut_but_stay_apart_and_short_of_1(cells, expected):
    assert setting_words(cells) == expected


def test_rounding_takes_little_from_the_width_of_an_interval():
    assert with_interval(Estimate(0.5445, 0.54351, 0.54549)) == "0.5445 (0.5435 to 0.5455)"
    random = np.random.default_rng(0)
    for low, share in 10 ** random.uniform([-9, -4], [9, 0], (2000, 2)):
        _, *ends = in_digits(Estimate(low, low, low * (1 + share)))
        assert np.ptp([float(end.replace(",", "")) for end in ends]) >= 0.8 * low * share


def test_the_interval_of_bytes_to_target_is_rounded_outward(tmp_path):
    study = run(probe(tmp_path, {"replications": 6, "target": 9}))
    runs = study.outcomes[0]
    runs.metrics["bytes_to_target"] = runs.earliest["bytes_to_target"] = np.linspace(123_600, 124_400, 6)
    assert study.time_to_target(0, "bytes_to_target") == "about 124 kB (123 kB to 125 kB)"


def test_a_tie_for_the_most_bad_runs_does_not_pass_for_all_of_them(tmp_path):
    study = run(probe(tmp_path, {"replications": 8, "sweep": {"protocol.diverges_above": [-9, -8, 0.5]}}))
    assert study.findings[-1].endswith("; 8 at each of 2 points, and fewer at others.")
