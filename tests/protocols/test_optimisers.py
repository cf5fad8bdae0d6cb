"""Each optimiser against its paper's equations in matrix form, and on bad networks."""

import math

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import root
from scipy.special import expit
from support import assert_identical

import netsim
from protocols.optimisation import ADMM, CHOCO, DGD, DGDAgent, GradientTracking, PushDIGing
from protocols.optimisation.choco import Sparsifier

GRAPH = nx.Graph([(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 0), (0, 3), (0, 2)])
ARCS = nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 0), (0, 3), (4, 1), (2, 0), (0, 4), (3, 5)])
NODES, DIMENSION, RIDGE, ROUNDS = 6, 4, 0.05, 25
RNG = np.random.default_rng(5)
FEATURES = RNG.normal(size=(40, DIMENSION))
SIGNS = np.sign(FEATURES @ RNG.normal(size=DIMENSION) + RNG.normal(size=40))
OWNERS = np.array([0] * 15 + [1] * 2 + [2, 3] * 6 + [4] * 10 + [5])
KINDS = ["least-squares", "logistic"]


def problem(kind="logistic"):
    return {"kind": kind, "features": FEATURES, "targets": SIGNS, "owners": OWNERS, "regularisation": RIDGE}


def gradient(kind, agent, x):
    a, b = FEATURES[agent == OWNERS], SIGNS[agent == OWNERS]
    slopes = a @ x - b if kind == "least-squares" else -b * expit(-b * (a @ x))
    return NODES / 40 * a.T @ slopes + RIDGE * x


def gradients(kind, xs):
    return np.array([gradient(kind, agent, x) for agent, x in enumerate(xs)])


def metropolis():
    w = np.zeros((NODES, NODES))
    for i, j in GRAPH.edges:
        w[i, j] = w[j, i] = 1 / (1 + max(GRAPH.degree[i], GRAPH.degree[j]))
    return w + np.diag(1 - w.sum(axis=1))


W, ZEROS = metropolis(), np.zeros((NODES, DIMENSION))


def run(protocol, network=GRAPH, slots=ROUNDS, engine="simpy", **options):
    return netsim.Simulation(network, protocol, engine=engine, **options).run(slots)


def assert_ends_at(protocol, expected, network=GRAPH):
    np.testing.assert_allclose(run(protocol, network).estimates, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("halved_after", [None, 10])
def test_dgd_is_its_matrix_form(kind, halved_after):
    x = ZEROS
    for k in range(ROUNDS):
        x = W @ x - 0.1 / (1 + k / (halved_after or math.inf)) * gradients(kind, x)
    assert_ends_at(DGD(problem=problem(kind), step=0.05, step_scale=2, halved_after=halved_after), x)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("variant", ["diging", "next"])
def test_gradient_tracking_is_its_matrix_form(kind, variant):
    x, y = ZEROS, gradients(kind, ZEROS)
    for _ in range(ROUNDS):
        new = W @ x - 0.05 * (y if variant == "diging" else W @ y)
        x, y = new, W @ y + gradients(kind, new) - gradients(kind, x)
    assert_ends_at(GradientTracking(problem=problem(kind), step=0.05, variant=variant), x)


@pytest.mark.parametrize("kind", KINDS)
def test_admm_is_its_matrix_form(kind):
    linked, z = nx.to_numpy_array(GRAPH)[:, :, None], np.zeros((NODES, NODES, DIMENSION))

    def local(i):
        return root(
            lambda x: gradient(kind, i, x) + 0.2 * GRAPH.degree[i] * x - z[i].sum(0), ZEROS[i], tol=1e-14
        ).x

    for _ in range(ROUNDS):
        x = np.array([local(i) for i in range(NODES)])
        z = linked * (0.4 * z + 0.6 * (2 * 0.2 * x[None] - z.transpose(1, 0, 2)))
    assert_ends_at(ADMM(problem=problem(kind), step=0.2, relaxation=0.6), x)


@pytest.mark.parametrize("kind", KINDS)
def test_push_diging_is_its_matrix_form(kind):
    c = nx.to_numpy_array(ARCS, nodelist=range(NODES)).T + np.eye(NODES)
    c /= c.sum(axis=0)
    u, x, v, y = ZEROS, ZEROS, np.ones((NODES, 1)), gradients(kind, ZEROS)
    for _ in range(ROUNDS):
        u, v = c @ (u - 0.03 * y), c @ v
        x, y = u / v, c @ y + gradients(kind, u / v) - gradients(kind, x)
    assert_ends_at(PushDIGing(problem=problem(kind), step=0.03), x, ARCS)


def test_choco_is_its_matrix_form_and_bills_values_and_indices():
    x, public = ZEROS, ZEROS.copy()
    for k in range(ROUNDS):
        x = x - 0.1 / (1 + k / 7) * gradients("logistic", x)
        gaps = x - public
        public += np.where(np.abs(gaps) >= np.sort(np.abs(gaps))[:, [-3]], gaps, 0)
        x = x + 0.4 * (W @ public - public)
    protocol = CHOCO(
        problem=problem(), step=0.1, gamma=0.4, halved_after=7, compression={"kind": "top-k", "k": 3}
    )
    assert_ends_at(protocol, x)
    assert run(protocol).history["bytes_sent"].iloc[-1] == ROUNDS * 16 * (3 * 8 + 1)


@pytest.mark.parametrize(("k", "dimension"), [(1, 10), (10, 10), (10, 200), (11, 200)])
def test_top_k_keeps_the_largest_in_size_and_leaves_the_vector_alone(k, dimension):
    vector = np.random.default_rng(k).normal(size=dimension)
    given = vector.copy()
    kept = Sparsifier(k, dimension).compress(None, given)
    assert sorted(kept.values, key=abs) == sorted(vector, key=abs)[-k:]
    assert kept.values.tolist() == vector[kept.places].tolist() and given.tolist() == vector.tolist()


def test_a_quantised_message_fits_its_bits_and_keeps_its_promised_share():
    protocol = CHOCO(
        problem={"kind": "logistic", "dimension": 50}, compression={"kind": "quantised", "bits": 3}
    )
    result = run(protocol, slots=1)
    assert result.bytes_sent.sum() == 16 * (8 + math.ceil(50 * 3 / 8))
    quantiser, vector = result.agents[0].compressor, np.random.default_rng(1).normal(size=50)
    rng = np.random.default_rng(2)
    sent = np.array([quantiser.compress(rng, vector).values for _ in range(4000)])
    levels = sent / quantiser.quality / np.linalg.norm(vector) * 3
    assert set(levels.round(9).ravel()) <= set(range(-3, 4))
    np.testing.assert_allclose(sent.mean(axis=0) / quantiser.quality, vector, atol=0.1)
    assert ((sent - vector) ** 2).sum(axis=1).mean() <= (1 - quantiser.quality) * (vector @ vector)


def test_choco_loses_nothing_to_reordering_and_duplicates():
    network = netsim.Network(GRAPH, delay=netsim.Uniform(0, 0.5), duplicate=netsim.IID(0.5))
    sim = netsim.Simulation(network, CHOCO(problem=problem()), engine="simpy")
    sim.run(40)
    for agent in sim.agents:
        agent.on_slot_start = lambda net: None
    agents = sim.run(10).agents
    expected = (W - np.diag(np.diag(W))) @ [agent.public for agent in agents]
    np.testing.assert_allclose([agent.neighborhood for agent in agents], expected, atol=1e-13)


def test_admm_takes_a_duplicate_once():
    twice = netsim.Network(GRAPH, duplicate=netsim.IID(1))
    assert_ends_at(ADMM(problem=problem()), run(ADMM(problem=problem())).estimates, twice)


def test_admm_reaches_the_optimum_though_every_message_is_late():
    late = netsim.Network(GRAPH, delay=netsim.Constant(0.15))
    optimum = np.linalg.solve(FEATURES.T @ FEATURES / 40 + RIDGE * np.eye(DIMENSION), FEATURES.T @ SIGNS / 40)
    result = run(ADMM(problem=problem("least-squares")), late, 400)
    np.testing.assert_allclose(result.estimates, [optimum] * NODES, atol=1e-8)


def test_a_trimmed_mean_is_its_matrix_form_and_outlasts_liars():
    graph, liars = nx.complete_graph(7), {"nodes": [6], "lie": "constant", "size": 1000}
    x = ZEROS
    for _ in range(ROUNDS):
        heard = [np.sort([*np.delete(x, i, axis=0), [1000.0] * DIMENSION], axis=0) for i in range(NODES)]
        x = (np.array(heard)[:, 1:-1].sum(axis=1) + x) / 5 - 0.1 * gradients("logistic", x)
    trimmed, plain = (run(DGD(problem=problem(), step=0.1, trim=trim, liars=liars), graph) for trim in (1, 0))
    np.testing.assert_allclose(trimmed.estimates[:NODES], x, atol=1e-12)
    assert trimmed.measured.tolist() == [True] * NODES + [False]
    assert trimmed.metrics["error"] < 1 < 100 < plain.metrics["error"]


@pytest.mark.parametrize("cls", [DGD, GradientTracking, ADMM, PushDIGing, CHOCO])
@pytest.mark.parametrize("lie", ["noise", "flip", "constant"])
def test_liars_do_harm_but_leave_the_truth(cls, lie):
    honest, cheated = (run(cls(liars={"count": count, "lie": lie}), slots=60) for count in (0, 2))
    np.testing.assert_allclose(cheated.truth, honest.truth, atol=1e-12)
    assert cheated.measured.tolist() == [False, True, True, False, True, True]
    assert not cheated.metrics["error"] < 2 * honest.metrics["error"]


BAD = {"loss": netsim.IID(0.3), "delay": netsim.Exponential(0.08), "duplicate": netsim.IID(0.1)}


@pytest.mark.parametrize(
    ("protocol", "graph", "exact"),
    [
        (ADMM(), GRAPH, True),
        (PushDIGing(), ARCS, True),
        (GradientTracking(), GRAPH, False),
        (DGD(trim=1, liars={"count": 1}), GRAPH, False),
        (CHOCO(compression={"kind": "quantised"}), GRAPH, False),
    ],
    ids=["admm", "push-diging", "gradient-tracking", "dgd", "choco"],
)
def test_each_compiles_and_two_reach_the_optimum_under_loss(protocol, graph, exact):
    network = netsim.Network(graph, **BAD)
    assert_identical(run(protocol, network, 40, "compiled"), run(protocol, network, 40))
    result = run(protocol, network, 5000, "compiled")
    assert result.metrics["error"] < 1e-9 if exact else result.metrics["error"] > 1e-3
    assert bool(result.notes) != exact


def test_gradient_tracking_is_exact_where_links_fail_both_ways():
    result = run(GradientTracking(), netsim.Network(GRAPH, failure=netsim.IID(0.3)), 1500)
    assert (result.metrics["error"] < 1e-6, result.notes) == (True, [])


def test_gradient_tracking_says_what_a_lopsided_matrix_costs():
    w = np.array([[0.4, 0.5, 0.1], [0.1, 0.4, 0.5], [0.5, 0.1, 0.4]])
    failing = netsim.Network(nx.complete_graph(3), failure=netsim.IID(0.3))
    with pytest.raises(netsim.InputError, match="step: W is not symmetric"):
        run(GradientTracking(weights=w), failing)
    result = run(GradientTracking(weights=w, step=2), failing, 300)
    assert result.metrics["disagreement"] < 1e-3 < result.metrics["error"]
    assert "W is not symmetric" in result.notes[0]


def test_push_diging_recovers_from_a_crash_that_loses_memory():
    result = run(PushDIGing(), nx.cycle_graph(4), 800, faults=[netsim.Crash([1], at=5, until=6)])
    assert result.metrics["error"] < 1e-6


@pytest.mark.parametrize("memory", ["lose", "keep"])
@pytest.mark.parametrize("cls", [GradientTracking, ADMM, PushDIGing, CHOCO])
def test_a_rule_that_crashes_spoil_says_so(cls, memory):
    network = netsim.Network(GRAPH, crashes=netsim.Crashes(0.05, mean_down=0.3, memory=memory))
    is_spoilt = cls is CHOCO or (memory == "lose" and cls is GradientTracking)
    assert any("for good" in note for note in run(cls(), network, 1).notes) == is_spoilt


@pytest.mark.parametrize(
    ("cls", "models", "note"),
    [
        (GradientTracking, {"bandwidth": netsim.Bandwidth(3500)}, "waits for bandwidth"),
        (CHOCO, {"bandwidth": netsim.Bandwidth(300, queue=2)}, "wrong for good"),
        (CHOCO, {"failure": netsim.FailureTrace([(0, 1, 0, 1)])}, "wrong for good"),
        (PushDIGing, {"delay": netsim.Constant(1.0)}, "unstable"),
    ],
)
def test_a_network_that_spoils_a_rule_is_noted(cls, models, note):
    assert note in " ".join(run(cls(), netsim.Network(GRAPH, **models), 1).notes)


def test_a_liar_is_never_measured():
    class Forgetful(DGDAgent):
        def estimate(self):
            return self.x

    class Mine(DGD):
        def agent(self, node):
            return Forgetful(*self.parts_of(node))

    with pytest.raises(netsim.InputError, match="must return None"):
        run(Mine(liars={"count": 1}))


def test_push_digings_default_step_allows_for_late_messages():
    late = netsim.Network(nx.cycle_graph(3, nx.DiGraph), delay=netsim.Constant(0.25))
    protocol = PushDIGing(
        problem={"kind": "least-squares", "dimension": 1, "samples": 200, "split": "random"}
    )
    assert run(protocol, late, 1500).metrics["error"] < 1e-3
    assert run(protocol.model_copy(update={"step_scale": 9}), late, 1500).metrics["error"] > 1e3


def test_push_diging_waits_out_an_agent_that_hears_nothing():
    cut = netsim.Cut([(1, 2)], at=1, until=120)
    result = run(PushDIGing(), ARCS, 2200, faults=[cut])
    assert result.metrics["error"] < 1e-5
    assert np.nanmax(result.extremes["error"]) < 10


@pytest.mark.parametrize("cls", [DGD, GradientTracking, ADMM, CHOCO])
def test_the_others_refuse_a_directed_graph(cls):
    with pytest.raises(netsim.InputError, match="needs two-way links"):
        run(cls(), ARCS)


def test_default_steps_are_those_of_the_manual():
    # The Laplacian of a ring of 6 has λ₂ = 1 and λₙ = 4, and Metropolis' W is I less a third of it.
    rows = [FEATURES[agent == OWNERS] for agent in range(NODES)]
    largest = max(NODES / 40 * np.linalg.norm(a, 2) ** 2 for a in rows) + RIDGE
    least = np.linalg.norm(FEATURES, -2) ** 2 / 40 + RIDGE
    expected = {
        DGD: (2 / 3) / (2 * largest),
        GradientTracking: (2 / 3) ** 2 / (4 * largest),
        ADMM: math.sqrt(least * largest / 4),
        PushDIGing: 1 / (2 * largest),
        CHOCO: (1 / DIMENSION) / (2 * largest),
    }
    for cls, step in expected.items():
        result = run(cls(problem=problem("least-squares")), nx.cycle_graph(NODES), 1)
        assert result.theory["step"] == pytest.approx(step, rel=2e-3), cls
