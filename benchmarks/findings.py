"""How often the findings take noise for an effect, and how often a mean's interval covers the truth."""

import re
import sys
from pathlib import Path

import numpy as np
from scipy import stats

from netsim.study import statistics

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from made_up_study import CLAIMS, QUESTIONS, made_up

TRIALS = 200


def false_claims():
    draw = np.random.default_rng(0)
    noises = {
        "normal": lambda x, k: 0.5 + draw.normal(),
        "skewed": lambda x, k: 0.5 * draw.lognormal(sigma=1.5),
        "a coin": lambda x, k: float(draw.integers(2)),
        "a fifth diverge": lambda x, k: "diverged" if draw.random() < 0.2 else 0.5 + draw.normal(),
    }
    for question in QUESTIONS:
        shares = {
            f"{name}, {runs} runs": np.mean(
                [bool(re.search(CLAIMS, made_up(question, noise, runs)[0])) for _ in range(TRIALS)]
            )
            for name, noise in noises.items()
            for runs in (2, 3, 10)
        }
        most = max(shares, key=shares.get)
        print(
            f"{question}: {np.mean(list(shares.values())):.1%} of {TRIALS * len(shares):,} studies claim an "
            f"effect; at most {shares[most]:.1%} of {TRIALS} ({most})"
        )


def coverage():
    laws = {"exponential": stats.expon(), "lognormal": stats.lognorm(1.5), "normal about 0": stats.norm()}
    for name, law in laws.items():
        for runs in (3, 6, 10, 30):
            values = law.rvs((runs, 100_000), random_state=0)
            kept, students = (
                np.mean((each.low <= law.mean()) & (law.mean() <= each.high))
                for each in (
                    statistics.mean_of_metric(values, law.support()[0] >= 0),
                    statistics.mean(values),
                )
            )
            print(
                f"{name}, {runs} runs: {kept:.2%} of intervals cover the mean; of Student's, {students:.2%}"
            )


if __name__ == "__main__":
    coverage()
    false_claims()
