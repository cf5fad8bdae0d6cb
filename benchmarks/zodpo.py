"""The long runs behind the tables of docs/algorithms/averaging.md and docs/algorithms/zodpo.md.

usage: python benchmarks/zodpo.py [bias|learning|speed|building|baseline|unseen|losses|direction]...

With no argument it runs them all. It exits with 1 if a learned cost misses its bound.
"""

import sys
import time
from functools import partial
from itertools import product
from typing import Any

import networkx as nx
import numpy as np
from job import best_of
from peers import tuned_simpy
from scipy.stats import sem

import netsim
from protocols.averaging import Average
from protocols.zodpo import HVAC, ZODPO, BaselineDescent, GlobalCostEst, PlantArrays, Relay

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


def errors(
    problem: Any,
    marks: tuple[int, ...],
    links: Any = None,
    faults: Any = (),
    seeds: range = SEEDS,
    **more: Any,
) -> Any:
    """The error of each seed after each number of iterations. A diverged run's is infinite."""
    topology = problem.default_topology() or nx.cycle_graph(len(problem.Q))
    network = netsim.Network(topology, **links or {})
    protocol = ZODPO(problem=problem, centralised=False, **{"gradient": "baseline"} | more)
    table = np.full((len(seeds), len(marks)), np.inf)
    for row, seed in enumerate(seeds):
        sim = netsim.Simulation(network, protocol, seed=seed, engine="compiled", faults=faults)
        period = sim.protocol.tuning.sphere_rounds + sim.protocol.tuning.cost_rounds
        for column, count in enumerate(np.diff((0, *marks)).tolist()):
            if (result := sim.run(count * period)).status != "ok":
                break
            table[row, column] = result.metrics["error"]
    return table


def show(name: str, problem: Any, marks: tuple[int, ...] = (1000, 10_000), **options: Any) -> Any:
    table = errors(problem, marks, **options)
    cells = [
        f"{mark:,}: {np.median(column):.2%} ({column.max():.2%})"
        for mark, column in zip(marks, table.T, strict=True)
    ]
    print(f"  {name:44} {', '.join(cells)}, {np.isinf(table[:, -1]).sum()} diverged", flush=True)
    return table


def baseline() -> bool:
    print("median (worst) error of 10 seeds, after so many iterations")
    passed = True
    for name, problem, count, bound in (
        ("relay", Relay(), 1000, 0.03),
        ("4 zones", HVAC(zones=4), 1000, 0.01),
        ("20 zones", HVAC(zones=20), 3000, 0.025),
    ):
        table = show(name, problem, (count, 10 * count))
        early, late = np.median(table, axis=0)
        passed &= bool(late < early <= bound and np.isfinite(table).all())
        show(f"{name}, paper", problem, (count,), gradient="paper")
    bad = {"loss": netsim.IID(0.3), "delay": netsim.Exponential(mean=0.2)}
    for variant in VARIANTS:
        show(f"relay, bad links, {variant}", Relay(), links=bad, variant=variant)
    return passed


def local(A: Any, B: Any, price: float = 0.1, **more: Any) -> PlantArrays:
    """Each agent drives one input, and observes and pays for an equal share of the states."""
    states, agents = np.shape(B)
    own = np.arange(states).reshape(agents, -1)
    Q = [np.diag(np.isin(np.arange(states), part) * 1.0) for part in own]
    R = [price * np.diag(row) for row in np.eye(agents)]
    return PlantArrays(A=A, B=B, Q=Q, R=R, observes=own.tolist(), drives=[[i] for i in range(agents)], **more)


def dense(slowest: float) -> PlantArrays:
    rng = np.random.default_rng(2027)
    A, B = rng.standard_normal((10, 10)), rng.standard_normal((10, 5))
    return local(A * slowest / np.abs(np.linalg.eigvals(A)).max(), B)


def unseen() -> bool:
    """Plants to which the defaults were not tuned."""
    print("median (worst) error of 10 seeds, after so many iterations")
    chain = 2 * np.eye(5) - np.eye(5, k=1) - np.eye(5, k=-1)
    masses = np.kron(np.eye(5), [[1, 0.2], [0, 1]]) - np.kron(chain, [[0, 0], [0.1, 0]])
    ring = np.roll(np.eye(6), 1, axis=0)
    plants = {
        "relay of 16": Relay(agents=16),
        "12 zones with uneven heat": HVAC(zones=12, heat=np.arange(12) % 5),
        "5 masses on springs": local(
            masses, np.kron(np.eye(5), [[0], [0.2]]), K0=np.kron(np.eye(5), [[-0.5, -1]])
        ),
        "unstable ring of 6, gains in thousands": local(
            1.1 * np.eye(6) + 0.2 * ring, 1e-3 * np.eye(6), 1e-7, K0=-500 * np.eye(6)
        ),
        "dense and random, 10 states": dense(0.8),
    }
    passed = True
    for name, problem in plants.items():
        table = show(name, problem, (1, 1000, 10_000))
        passed &= bool(np.isfinite(table).all() and np.median(table[:, -1]) < np.median(table[:, 0]) / 5)
    return passed


def losses() -> bool:
    print("median (worst) error of 10 seeds, after so many iterations")
    marks, best = (1, 1000, 10_000), [[-0.8233]] * 4
    show("one slow mode among fast ones", dense(0.98), marks)
    show("  with relative_step = 1", dense(0.98), marks, relative_step=1)
    show("inputs in units 100 apart", local(0.8 * np.eye(2), np.diag([1, 0.01]), 0), marks)
    # Two agents that are alike, except that each measures its second state in a unit 100 times as large.
    unit = np.tile([1, 0.01], 2)
    A, B = np.kron(np.eye(2), [[0.5, 0.8], [0, 0.5]]), np.kron(np.eye(2), [[1], [0]])
    like = local(A, B, 0)
    unlike = PlantArrays(
        **dict(like)
        | {"A": unit[:, None] * A / unit, "Q": np.divide(like.Q, unit**2), "noise": np.diag(unit**2)}
    )
    show("an agent's states in units 100 apart", unlike, marks)
    show("  in one unit", like, marks)
    costly = local(1.02 * np.eye(3), np.eye(3), 1000, K0=-0.5 * np.eye(3))
    show("the best controller is barely stable", costly, marks)
    cases: dict[str, dict[str, Any]] = {
        "relay from its optimum": {"gains": best},
        "noisy costs: relay with T_J = 5": {"cost_rounds": 5},
        "heavy tails: relay with r = 0.4": {"radius": 0.4},
        "relay, an agent gone from iteration 500": {"faults": [netsim.Crash([1], at=6000)]},
        "relay, memory lost at iteration 5,000": {"faults": [netsim.Crash([1], at=60_000, until=60_100)]},
        "relay, no messages": {"links": {"loss": netsim.IID(1.0), "delay": netsim.Exponential(mean=0.2)}},
    }
    for name, options in cases.items():
        show(name, Relay(), (100, 1000, 10_000), **options)
        show("  paper", Relay(), (100, 1000, 10_000), gradient="paper", **options)
    for gradient in ("baseline", "paper"):
        result = simulate(HVAC(zones=1000), 0, {}, gradient=gradient, iterations=500, centralised=False)
        first, *_, last = result.history["measured_cost"].dropna()
        print(f"  1,000 zones, {gradient}: episodes cost {first:.1f}, and {last:.1f} after 500")
    return True


class Standing(BaselineDescent):
    """Stays where it is, and adds up its steps and those of an estimate with the poster's mean."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.steps = np.zeros((2, len(self.gains)))

    def step(self, direction: Any, cost: float) -> None:
        for index in range(len(direction) if self.baseline else 0):
            self.steps[0, index] += (cost - self.baseline) * direction[index]
        self.age = 0.0
        BaselineDescent.step(self, direction, cost)

    def move(self, direction: Any, length: float) -> None:
        for index in range(len(direction)):
            self.steps[1, index] += length * direction[index]


class Survey(ZODPO):
    def descent(self, gains: Any, scales: Any) -> Standing:
        return Standing(gains, scales, self.tuning, 0.0)


def direction() -> bool:
    def angle(first: Any, second: Any) -> float:
        return np.degrees(np.arccos(first @ second / np.linalg.norm(first) / np.linalg.norm(second)))

    print("degrees between the mean steps of baseline and of the poster, over 2 × 25,000 episodes")
    for (name, problem), count in product(
        {"relay": Relay(), "4 zones": HVAC(zones=4)}.items(), (1, 100, 1000)
    ):
        common = {"problem": problem, "gradient": "baseline", "centralised": False}
        reached = simulate(seed=0, links={}, iterations=count, **common)
        radius = np.mean([agent.descent.radius for agent in reached.agents])
        survey = Survey(gains=reached.estimates, radius=radius, iterations=25_000, **common)
        runs = [netsim.Simulation(problem.default_topology(), survey, seed=seed).run() for seed in (1, 2)]
        first, second = (np.hstack([agent.descent.steps for agent in run.agents]) for run in runs)
        print(
            f"  {name} after {count:,} iterations (error {reached.metrics['error']:.1%}): "
            f"{angle(*(first + second)):.1f}; the poster's two halves {angle(first[0], second[0]):.1f}"
        )
    return True


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (bias, learning, speed, building, baseline, unseen, losses, direction)
    }
    outcomes = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(not all(outcomes))
