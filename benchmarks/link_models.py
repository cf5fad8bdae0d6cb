"""What each model and fault costs on the compiled engine: python benchmarks/link_models.py [NODES]"""

import sys
from typing import Any

import numpy as np
from job import MEAN_DELAY, SLOT, best_of, network, on_netsim, print_table

import netsim
from protocols.averaging import Average

MESSAGES = 1.5e7


def main(nodes: int) -> None:
    span = MESSAGES / (2 * nodes) * SLOT
    links = [(node, node + 1) for node in range(nodes - 1)]
    samples = np.random.default_rng(0).exponential(MEAN_DELAY, 1000).tolist()
    models: dict[str, dict[str, Any]] = {
        "iid failure": {"failure": netsim.IID(0.1)},
        "markov failure": {"failure": netsim.Markov(0.1, mean_down=2.0)},
        "shared risk": {
            "failure": netsim.SharedRisk([links[::2], links[::3]], netsim.Markov(0.1, mean_down=2.0))
        },
        "gossip": {"failure": netsim.Gossip()},
        "failure trace": {"failure": netsim.FailureTrace([(*link, span / 2, span * 0.6) for link in links])},
        "random crashes": {"crashes": netsim.Crashes(mean_up=100.0, mean_down=2.0)},
        "Gilbert-Elliott": {"loss": netsim.GilbertElliott(p=0.1, mean_burst=5)},
        "loss trace": {"loss": netsim.LossTrace([int(delay > 0.023) for delay in samples])},
        "10% duplicates": {"duplicate": netsim.IID(0.1)},
        "uniform delay": {"delay": netsim.Uniform(0, 2 * MEAN_DELAY)},
        "normal delay": {"delay": netsim.Normal(MEAN_DELAY, MEAN_DELAY)},
        "lognormal delay": {"delay": netsim.Lognormal(MEAN_DELAY, MEAN_DELAY)},
        "gamma delay": {"delay": netsim.Gamma(MEAN_DELAY, 2.0)},
        "gamma delay, shape 0.5": {"delay": netsim.Gamma(MEAN_DELAY, 0.5)},
        "Pareto delay": {"delay": netsim.Pareto(shape=1.5, mean=MEAN_DELAY)},
        "measured delays": {"delay": netsim.Samples(samples, replay=True, offset="random")},
        "propagation and jitter": {
            "delay": netsim.Propagation(missing=0.005, jitter=netsim.Exponential(1e-4))
        },
        "delay of 100 slots": {"delay": netsim.Constant(100 * SLOT)},
        "delay averaging 100 slots": {"delay": netsim.Exponential(100 * SLOT)},
        "in order": {"in_order": True},
        "bandwidth": {"bandwidth": netsim.Bandwidth(1e4, queue=10)},
        "a model for each link": {"links": [netsim.Link(*link, loss=netsim.IID(0.1)) for link in links]},
    }
    faults = {
        "faults that never fire": [netsim.Cut(links[:1], at=2 * span), netsim.Crash([0], at=2 * span)],
        "one brief crash, and so followed in every slot": [netsim.Crash([0], until=SLOT)],
        "a partition and a crash throughout": [netsim.Partition([[0, 1, 2]]), netsim.Crash([5])],
        "a change of delay for half the run": [netsim.Change(delay=netsim.Uniform(0, 0.05), at=span / 2)],
        "100 cuts": [
            netsim.Cut(links[:1], at=span * n / 100, until=span * (n + 0.5) / 100) for n in range(100)
        ],
    }
    jobs = {name: on_netsim(Average(), network(nodes, **given), MESSAGES) for name, given in models.items()}
    jobs |= {
        name: on_netsim(Average(), network(nodes), MESSAGES, faults=given) for name, given in faults.items()
    }
    rates = best_of({"plain": on_netsim(Average(), network(nodes), MESSAGES)} | jobs)
    rows = [[name, f"{rate / 1e6:.1f}", f"{rates['plain'] / rate:.2f}×"] for name, rate in rates.items()]
    print_table([f"{nodes:,} nodes", "million messages a second", "time"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 40)
