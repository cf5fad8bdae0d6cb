"""First drafts on each engine, and gradient tracking beside NumPy: python benchmarks/ordinary.py"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import subprocess
import sys
import tempfile
import time
from functools import partial

import drafts
import networkx as nx
import numpy as np
from job import best_of, network, on_netsim, print_table

import netsim

GRAPH, ROUNDS = nx.circulant_graph(20, [1, 2]), 2000
SLOTS = 10_000


def links() -> netsim.Network:
    return network(netsim.Network(nx.random_regular_graph(4, 50, seed=1)).topology)


def seconds_in_a_new_process(name: str, engine: str, cache: str) -> float:
    command = [sys.executable, __file__, name, engine]
    return float(
        subprocess.check_output(command, env=os.environ | {"NETSIM_CACHE": cache}, stderr=subprocess.DEVNULL)
    )


def one_run(name: str, engine: str) -> None:
    sim, started = netsim.Simulation(links(), getattr(drafts, name), engine=engine), time.process_time()
    sim.run(SLOTS)
    print(time.process_time() - started)


def row_for(draft: type[netsim.Agent]) -> list[str]:
    jobs = {
        "simpy": on_netsim(draft, links(), 4e4, "simpy"),
        "hybrid": on_netsim(draft, links(), 2e5, "hybrid"),
    }
    try:
        netsim.Simulation(links(), draft, engine="compiled").run(0)
        jobs["compiled"] = on_netsim(draft, links(), 4e6)
    except netsim.CompileError:
        pass
    rates = best_of(jobs, rounds=2)
    best, seconds = max(rates, key=rates.__getitem__), {}
    for engine in ("auto", best):
        with tempfile.TemporaryDirectory() as cache:
            seconds[engine] = [
                seconds_in_a_new_process(draft.__name__, engine, cache) for _ in ("cold", "warm")
            ]
    shown = [f"{rates[each] / 1e6:.3g}" if each in rates else "–" for each in ("simpy", "hybrid", "compiled")]
    return [
        draft.__name__,
        *shown,
        *(f"{ours:.1f} ({best:.1f})" for ours, best in zip(*seconds.values(), strict=True)),
    ]


def tracking_on_netsim(A: np.ndarray, b: np.ndarray) -> float:
    started = time.process_time()
    netsim.Simulation(
        netsim.Network(GRAPH, failure=netsim.IID(0.1)),
        lambda node: drafts.Tracking(node, drafts.Logistic(A[node.id], b[node.id])),
        engine="compiled",
    ).run(ROUNDS)
    return 1 / (time.process_time() - started)


def tracking_in_numpy(A: np.ndarray, b: np.ndarray) -> float:
    started, rng, (first, second) = time.process_time(), np.random.default_rng(0), np.array(GRAPH.edges).T

    def gradients(X: np.ndarray) -> np.ndarray:
        slopes = b / (1 + np.exp(b * (A @ X[..., None])[..., 0]))
        return 0.01 * X - (slopes[:, None] @ A)[:, 0] / b.shape[1]

    X = np.zeros((len(A), A.shape[2]))
    G = Y = gradients(X)
    for _ in range(ROUNDS):
        W = np.zeros((len(A), len(A)))
        W[first, second] = W[second, first] = 0.2 * (rng.random(len(first)) > 0.1)
        np.fill_diagonal(W, 1 - W.sum(axis=1))
        X = W @ X - 0.5 * Y
        Y = W @ Y - G
        Y += (G := gradients(X))
    return 1 / (time.process_time() - started)


def tracking_row(size: int) -> list[str]:
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(20, 50, size)) / size**0.5, rng.choice([-1.0, 1.0], (20, 50))
    ours, theirs = best_of(
        {job.__name__: partial(job, A, b) for job in (tracking_on_netsim, tracking_in_numpy)}
    ).values()
    return [f"{size:,}", f"{1 / ours:.3f}", f"{1 / theirs:.3f}", f"{ours / theirs:.2f}×"]


def main() -> None:
    print_table(
        ["dimensions", "netsim (s)", "NumPy (s)", "speed"], [tracking_row(size) for size in (30, 100, 1000)]
    )
    print(f"Millions of messages per CPU second; seconds for {SLOTS:,} slots on `auto` (the best engine)")
    header = ["", "`simpy`", "`hybrid`", "`compiled`", "cold cache", "warm cache"]
    print_table(header, [row_for(draft) for draft in drafts.DRAFTS])


if __name__ == "__main__":
    one_run(*sys.argv[1:]) if sys.argv[1:] else main()
