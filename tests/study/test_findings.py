"""Every kind of sentence, on flat, zero, noisy, infinite, missing and negative data, and on single runs."""

import math
import re

import numpy as np
import pytest
from made_up_study import CLAIMS, QUESTIONS, X, made_up
from scipy import stats

from netsim.study import chance

JITTER = np.random.default_rng(0).normal(size=8) / 100
NO_EFFECT = {
    "flat": (lambda x, k: 0.1, {}),
    "zero": (lambda x, k: 0.0, {}),
    "negative": (lambda x, k: -3 + JITTER[k], {}),
    "rounding of an error": (lambda x, k: (1 + 9 * x + k) * 1e-16, {"metric": "error"}),
    "rounding of a large number": (lambda x, k: 1e9 * (1 + x * 1e-15), {}),
    "infinite": (lambda x, k: math.inf, {}),
    "infinitely good": (lambda x, k: -math.inf, {}),
    "one run diverges": (lambda x, k: 0.3 if k else "diverged", {"statistic": "mean"}),
    "missing": (lambda x, k: math.nan, {}),
    "missing ever more": (lambda x, k: math.nan if k < 8 * x else 0.01, {"metric": "mean_delay"}),
    "one replication": (lambda x, k: x, {"replications": 1}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("data", NO_EFFECT)
def test_no_effect_is_claimed_that_the_runs_do_not_show(question, data):
    value, settings = NO_EFFECT[data]
    text, _ = made_up(question, value, **settings)
    assert text and not re.search(CLAIMS, text)
    assert not re.search(r"\bnan\b|\binf\b| –[ .,)]", text)
    assert ("as worst" in text) == (data == "one run diverges")
    assert "too few runs" not in text or data in ("one replication", "missing ever more")


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("one point", "(paired difference +"),
        ("four trends", "rises from"),
        ("cases", "for “c9” (paired difference +"),
        ("reference", "4 are clearly lower and 0 clearly higher"),
        ("critical", "The harm is clear for 1 of the 10 (0–1)."),
    ],
)
def test_a_real_effect_is_claimed_at_any_scale(question, expected, scale):
    noise = np.random.default_rng(1)
    assert expected in made_up(question, lambda x, k: scale * (x + noise.normal() / 30))[0]


@pytest.mark.parametrize("question", ["morris", "sobol"])
def test_a_setting_matters_if_replications_agree_on_it_even_with_no_trend(question):
    noise = np.random.default_rng(2)
    text, _ = made_up(question, lambda x, k: abs(x - 0.5) + noise.normal() / 100, replications=3)
    assert re.search("depends (most )?on the message loss probability", text)


@pytest.mark.parametrize("question", QUESTIONS)
def test_noise_is_seldom_taken_for_an_effect(question):
    noise, trials = np.random.default_rng(3), 40 if question in ("morris", "sobol") else 120
    texts = [made_up(question, lambda x, k: 0.5 + noise.normal(), replications=6)[0] for _ in range(trials)]
    claims = sum(bool(re.search(CLAIMS, text)) for text in texts)
    assert stats.binomtest(claims, trials, chance.RISK, alternative="greater").pvalue > 0.001


def test_the_tests_of_chance_match_scipy():
    before, change = np.random.default_rng(4).normal(size=(2, 12)) + 0.4
    assert chance.of_mean(change) == pytest.approx(stats.ttest_1samp(change, 0).pvalue)
    signs = stats.binomtest(int((change > 0).sum()), 12).pvalue
    assert chance.of_signs(change, before + change, before) == pytest.approx(signs)
    ranks = stats.mannwhitneyu(before + change + 99, before, method="exact").pvalue
    assert chance.of_signs(change + 99, before + change + 99, before) == pytest.approx(ranks)


@pytest.mark.parametrize(
    ("at", "values", "cliff"),
    [
        ([0, 0.1, 0.2, 0.3], [0, 46, 95, 140], None),
        ([0, 0.1, 0.2, 0.3], [0, 1, 4, 9], None),
        ([0.001, 0.5, 0.6, 1], [1, 500, 600, 1000], None),
        ([0.01, 0.011, 1], [1, 1.21, 10_000], None),
        ([0, 0.1, 0.2, 0.3], [1, 10, 100, 1000], None),
        ([0, 0.1, 0.2, 0.3], [0, 0, 95, 99], "0.1 and 0.2, from 0 to 95."),
        ([0, 0.1, 0.2, 0.3], [99, 95, 1, 1], "0.1 and 0.2, from 95 to 1."),
    ],
)
def test_a_cliff_is_no_straight_or_smooth_line(at, values, cliff):
    text, _ = made_up({"sweep": {X: at}}, lambda x, k: values[at.index(x)])
    assert f"cliff between {cliff}" in text if cliff else "cliff" not in text


def test_the_verb_agrees_with_the_numbers_beside_it():
    assert "rises from 100.01 at" in made_up("trend", lambda x, k: 100.01 + x / 100)[0]
    assert "highest in between: 1 at 0.5" in made_up("trend", lambda x, k: 1.0 - abs(x - 0.5))[0]
    # Of 21 pairs 20 rise, and yet the median falls.
    text, _ = made_up("trend", lambda x, k: k + x / 10 - 99 * x * (k == 20), 21, statistic="median")
    assert "goes from 10 at" in text and "to 9.1 at" in text


def test_odd_runs_are_told_apart():
    text, _ = made_up("trend", lambda x, k: [math.nan, math.inf, "failed", 1, 1, 1, 1, 1][k])
    for fate in ("the value is infinite", "the value is not a number, which counts as worst", "failed"):
        assert f"5 of 40 runs {fate}" in text
    assert "1 at each of 5 points" in text and "; most" not in text


def test_a_breaking_point_is_sought_where_the_metric_has_a_value():
    text, (row,) = made_up("breaking point", lambda x, k: math.nan if x > 0.9 else x / 1.4)
    assert row["value"] == pytest.approx(0.7) and "It has no value at message loss probability = 1." in text
    text, (row,) = made_up("breaking point", lambda x, k: math.nan if x > 0.9 else 0.1)
    assert row["outcome"] == "always within" and "at both message loss probability = 0 and 0.875" in text
    asked = {"breaking_point": {"key": X, "between": [0, 1], "limit": 0.9995}}
    assert "the limit of 0.9995 " in made_up(asked, lambda x, k: 2 * x)[0]


def test_links_that_do_the_same_share_a_rank_and_old_failures_are_not_blamed_on_them():
    _, answer = made_up("critical", lambda x, k: x)
    assert [row["rank"] for row in answer] == [1] + [2] * 9
    text, _ = made_up("critical", lambda x, k: "failed" if k < 3 else 1.0)
    assert "3 of 8 runs diverged or failed, against 3 with the whole network" in text


def test_rounding_and_gaps_get_no_indices():
    _, answer = made_up("sobol", lambda x, k: x * 1e-16, metric="error")
    assert [row["total"] for row in answer] == [0, 0]
    _, answer = made_up("morris", lambda x, k: x or math.nan)
    assert all(math.isnan(row["mu_star"]) for row in answer)
