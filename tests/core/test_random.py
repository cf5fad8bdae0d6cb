import numpy as np
import pytest
from scipy import stats

from netsim import random

COUNT = 200_000
KEY = random.stream_key(0, 0, "test")


def test_bits_are_splitmix64():
    # The first outputs of the reference generator from the seed 1234567.
    reference = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [random.bits(1234567, counter) for counter in (1, 2, 3)] == [word >> 1 for word in reference]
    assert list(random.subkeys(1234567, np.arange(1, 4))) == [word >> 1 for word in reference]


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (random.uniform, stats.uniform()),
        (random.exponential, stats.expon()),
        (random.normal, stats.norm()),
        (lambda key, counter: random.gamma(key, counter, 0.4), stats.gamma(0.4)),
        (lambda key, counter: random.gamma(key, counter, 3.0), stats.gamma(3.0)),
    ],
)
def test_draws_follow_their_law_into_the_tail(draw, law):
    values = np.array([draw(KEY, counter) for counter in range(COUNT)])
    edges = law.ppf(np.r_[0, 2e-4, np.linspace(0.01, 0.99, 99), 0.999, 0.9998, 1])
    assert stats.chisquare(np.histogram(values, edges)[0], COUNT * np.diff(law.cdf(edges))).pvalue > 1e-3
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 4 / COUNT**0.5


def test_seeds_replications_and_purposes_have_their_own_keys():
    keys = {random.stream_key(seed, k, purpose) for seed in range(12) for k in range(12) for purpose in "ab"}
    assert len(keys) == 12 * 12 * 2
