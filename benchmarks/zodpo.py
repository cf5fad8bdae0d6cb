"""The long runs behind the tables of docs/averaging.md and docs/zodpo.md.

usage: python benchmarks/zodpo.py [bias] [learning] [speed] [building]

With no argument it runs them all. It exits with 1 if a learned cost misses its bound.
"""

import sys
import time
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from job import best_of
from peers import tuned_simpy
from scipy.stats import sem

import netsim
from protocols.averaging import Average
from protocols.zodpo import HVAC, ZODPO, GlobalCostEst, PlantArrays, Relay

VARIANTS: tuple[Any, ...] = ("paper", "last-heard", "push-sum", "flow-updating")
SEEDS = range(10)


def simulate(problem: Any, seed: int, links: dict[str, Any], **settings: Any) -> netsim.Result:
    network = netsim.Network(problem.default_topology(), **links)
    return netsim.Simulation(network, ZODPO(problem=problem, **settings), seed=seed, engine="compiled").run()


def bias() -> bool:
    """The mean estimate's distance from 10.5, when the 20 zones hold 1…20: averaging / GlobalCostEst."""
    walls, inputs = HVAC(zones=20).default_topology(), np.arange(1.0, 21)
    upward = [
        netsim.Link(low, high, one_way=True, loss=netsim.IID(0.1)) for low, high in walls.edges.tolist()
    ]
    networks = {
        "unequal loss": netsim.Network(walls, loss=netsim.IID(0.5), links=upward),
        "5 slots late": netsim.Network(walls, delay=netsim.Constant(0.55)),
    }
    # One state that is always 1, so that each agent's cost is its Q.
    steady = PlantArrays(
        A=[[0]],
        B=[[0]],
        drift=[1],
        noise=[[0]],
        Q=inputs.reshape(20, 1, 1),
        R=np.zeros((20, 1, 1)),
        observes=[[0]] * 20,
        drives=[[0]] + [[]] * 19,
    )
    print("bias in percent ± its standard error, and the worst agent's median error")
    for variant, name in product(VARIANTS, networks):
        seeds, cells = range(60 if name == "unequal loss" else 2), []
        averaging, estimating = (
            Average(variant=variant, values=inputs),
            GlobalCostEst(variant=variant, problem=steady),
        )
        for protocol, slots in ((averaging, 500), (estimating, 300)):
            runs = [
                netsim.Simulation(networks[name], protocol, seed=s, engine="simpy").run(slots) for s in seeds
            ]
            biases = [100 * (run.estimates.mean() / inputs.mean() - 1) for run in runs]
            worst = np.median([run.metrics["error"] for run in runs])
            cells.append(f"{np.mean(biases):+.1f} ± {sem(biases):.1f} ({worst:.1%})")
        print(f"  {variant:14} {name}: {' / '.join(cells)}")
    return True


def learning() -> bool:
    bad = {"loss": netsim.IID(0.3), "delay": netsim.Exponential(mean=0.2)}
    silent = {"loss": netsim.IID(1.0), "delay": netsim.Exponential(mean=0.2)}
    cases: list[tuple[str, Any, dict[str, Any], str, float]] = [
        ("4 zones, ideal", HVAC(zones=4), {}, "paper", 1.17),
        ("relay, ideal", Relay(), {}, "paper", 1.25),
        ("relay, no messages", Relay(), silent, "paper", np.inf),
        *(("relay, bad links", Relay(), bad, v, 1.3 if v == "flow-updating" else np.inf) for v in VARIANTS),
    ]
    passed = True
    print("median J of 10 seeds; a diverged run counts as infinite")
    for name, problem, links, variant, bound in cases:
        runs = [simulate(problem, seed, links, variant=variant) for seed in SEEDS]
        costs = [run.metrics["cost"] if run.status == "ok" else np.inf for run in runs]
        passed &= bool(np.median(costs) <= bound)
        print(
            f"  {name:19} {variant:14} {np.median(costs):.3f} ({min(costs):.3f} to {max(costs):.3f}), "
            f"centralised {np.median([run.metrics['centralised_cost'] for run in runs]):.3f}, "
            f"{sum(run.status == 'diverged' for run in runs)} diverged, "
            f"{sum(run.details['any_unstable'] for run in runs)} with an unstable trial"
        )
    return passed


def speed() -> bool:
    def rate(zones: int, centralised: bool) -> float:
        started = time.process_time()
        result = simulate(HVAC(zones=zones), 0, {}, iterations=3000, centralised=centralised)
        return result.messages.sent / (time.process_time() - started)

    print("messages per CPU second, set-up and recording included; best of 3")
    for zones in (4, 20):
        rates = best_of(
            {
                "tuned SimPy": partial(tuned_simpy, zones, 40_000 // zones),
                "zodpo": partial(rate, zones, True),
                "zodpo, centralised = false": partial(rate, zones, False),
            }
        )
        for name, value in rates.items():
            print(f"  {zones:2} zones, {name:27} {value / 1e6:5.2f} M, {value / rates['tuned SimPy']:.0f}×")
    return True


def building() -> bool:
    started = time.process_time()
    result = simulate(HVAC(zones=20), 1, {})
    print(f"20 zones: {result}, {time.process_time() - started:.0f} CPU seconds")
    return result.status == "ok" and result.metrics["cost"] <= 0.89


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bias, learning, speed, building)}
    outcomes = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(outcomes))
