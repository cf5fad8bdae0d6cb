"""Problems, their splits and optima, and the user's data."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.sparse import csr_array
from scipy.special import expit

import netsim
from netsim.network.readers import read_examples
from protocols.optimisation import ADMM, DGD, LeastSquares, Loss, Optimisation, Optimiser
from protocols.optimisation.optimum import excess

RNG = np.random.default_rng(3)
A = (RNG.normal(size=(12, 3)) * [1, 10, 100]).round(1)
LABELS = np.array(["spam", "ham", "ham"] * 4)
SIGNS = np.where(LABELS == "spam", 1.0, -1.0)


def bound(nodes=4, **problem):
    return DGD(problem={"kind": "logistic"} | problem).bind(netsim.Network(nx.cycle_graph(nodes)), 0.1)


@pytest.mark.parametrize("kind", ["least-squares", "logistic"])
@pytest.mark.parametrize("split", ["sorted", "random", "dirichlet"])
@pytest.mark.parametrize("dimension", [3, 200])
def test_the_parts_make_the_whole_and_its_gradient_vanishes_at_the_truth(kind, split, dimension):
    protocol = bound(kind=kind, split=split, dimension=dimension)
    a, b, best = protocol.objective.a, protocol.objective.b, protocol.truth()
    slopes = a @ best - b if kind == "least-squares" else -b * expit(-b * (a @ best))
    assert np.abs(a.T @ slopes / len(b) + 0.01 * best).max() < 1e-14
    x = np.random.default_rng(0).normal(size=dimension)
    assert np.mean([f.value(x) for f in protocol.losses]) == pytest.approx(protocol.objective.value(x))
    np.testing.assert_allclose(best, bound(kind=kind, dimension=dimension).truth(), atol=1e-11)


def test_the_splits_are_as_uneven_as_they_say():
    def shares(**split):
        parts = bound(10, samples=200, **split).losses
        return np.array([len(f.b) for f in parts]), np.array([f.b.mean() for f in parts if len(f.b)])

    sizes, means = shares(split="random")
    assert set(sizes) == {200} and np.abs(means).max() < 0.25
    assert (np.abs(shares()[1]) == 1).sum() >= 9
    sizes, means = shares(split="dirichlet", concentration=0.3)
    assert sizes.sum() == 2000 and sizes.max() > 400 and np.ptp(means) > 1


@pytest.mark.parametrize("kind", ["least-squares", "logistic"])
def test_suboptimality_is_right_far_from_the_optimum_and_below_rounding(kind):
    protocol = bound(kind=kind)
    f, best, direction = protocol.objective, protocol.truth(), np.ones(10)
    at = {size: excess(f, best, f.a @ best, best + size * direction) for size in (1e3, 0.5, 1e-4, 1e-10)}
    for size in (1e3, 0.5):
        assert at[size] == pytest.approx(f.value(best + size * direction) - f.value(best), rel=1e-10)
    assert at[1e-10] == pytest.approx(at[1e-4] * 1e-12, rel=1e-3, abs=0)


def test_an_algorithm_of_ones_own_shares_the_problem_and_the_metric():
    class Alone(Optimiser):
        def on_slot_end(self, net):
            self.x = self.x - self.step * self.f.gradient(self.x)

    class Mine(Optimisation):
        def agent(self, node):
            return Alone(*self.parts_of(node))

    result = netsim.Simulation(nx.cycle_graph(4), Mine()).run(5)
    f = result.protocol.objective
    expected = f.value(result.estimates.mean(axis=0)) - f.value(result.truth)
    assert (result.metrics["suboptimality"], result.notes) == (pytest.approx(expected), [])
    with pytest.raises(netsim.InputError, match="would not lie"):
        netsim.Simulation(nx.cycle_graph(4), Mine(liars={"count": 1})).run(5)


def test_a_loss_of_ones_own_needs_only_its_terms_and_their_derivatives():
    class Smooth(Loss):
        most_curvature = 1.0

        def terms(self, z):
            return np.hypot(1, z - self.b)

        def slopes(self, z):
            return (z - self.b) / self.terms(z)

        def curvatures(self, z):
            return self.terms(z) ** -3

    class Robust(LeastSquares):
        loss = Smooth

    result = netsim.Simulation(nx.cycle_graph(4), DGD(problem=Robust()), engine="simpy").run(5)
    f = result.protocol.objective
    expected = f.value(result.estimates.mean(axis=0)) - f.value(result.truth)
    assert result.metrics["suboptimality"] == pytest.approx(expected)


def test_admm_copes_with_agents_that_hold_no_rows():
    protocol = ADMM(problem={"kind": "logistic", "features": A, "targets": SIGNS, "standardise": True})
    assert netsim.Simulation(nx.complete_graph(14), protocol, engine="simpy").run(120).metrics["error"] < 1e-5


def test_standardising_and_an_intercept_give_the_regression_line():
    y = A @ [1, 2, 3] + 50
    protocol = bound(
        kind="least-squares", features=A, targets=y, standardise=True, intercept=True, regularisation=0
    )
    np.testing.assert_allclose(protocol.truth(), [*(A.std(axis=0) * [1, 2, 3]), y.mean()])


@pytest.mark.parametrize(
    ("nodes", "labels"),
    [
        (["Oslo", "Bern", "Rome"], ["oslo", "bern", "rome"]),
        ([3, 1, 2], [3.0, 1.0, 2.0]),
        (3, ["site2", "site10", "site11"]),
        (3, np.array([2, 10, 11], dtype=object)),
    ],
)
def test_rows_go_to_the_node_that_they_name_or_else_in_order(nodes, labels):
    protocol = bound(nodes, features=A, targets=SIGNS, owners=np.repeat(labels, [7, 3, 2]))
    assert [f.a.tolist() for f in protocol.losses] == [part.tolist() for part in np.split(A, [7, 10])]


def test_a_misspelt_owner_is_refused():
    with pytest.raises(netsim.InputError, match="'Berne' does not"):
        bound(["Oslo", "Bern", "Rome"], features=A, targets=SIGNS, owners=["Oslo", "Berne", "Rome"] * 4)


def test_the_users_data_may_come_in_any_of_its_usual_forms(tmp_path):
    frame = pd.DataFrame(A, columns=["a", "b", "c"])
    np.savez(tmp_path / "d.npz", X=A, y=SIGNS)
    savemat(tmp_path / "d.mat", {"A": csr_array(A), "b": SIGNS > 0})
    frame.assign(label=LABELS).to_csv(tmp_path / "index.csv")
    frame.assign(label=LABELS, site=list("wxyz") * 3)[["site", "label", *"abc"]].to_csv(
        tmp_path / "sites.csv", index=False
    )
    np.savetxt(tmp_path / "bare.txt", np.column_stack([SIGNS, A]))
    for first in (0, 1):
        pairs = (" ".join(f"{at}:{value}" for at, value in enumerate(row, first)) for row in A)
        (tmp_path / f"svm{first}").write_text("".join(map("{:+.0f} {} \n".format, SIGNS, pairs)))
    before, expected = A.copy(), bound(features=A, targets=SIGNS).truth()
    for problem in (
        {"features": frame, "targets": pd.Series(LABELS)},
        {"features": csr_array(A), "targets": (SIGNS > 0).tolist()},
        {"features": A.tolist(), "targets": SIGNS[:, None] + 2},
        *({"file": tmp_path / name} for name in ("d.npz", "d.mat", "index.csv", "svm0", "svm1")),
        {"file": tmp_path / "bare.txt", "target": "1"},
        {"features": A, "targets": pd.Series(np.where(SIGNS > 0, 10, 2), dtype=object)},
        {"file": tmp_path / "sites.csv", "target": "label", "columns": ["a", "B", "c"]},
        {"file": tmp_path / "sites.csv", "target": "Label", "owners": "site"},
    ):
        np.testing.assert_allclose(bound(**problem).truth(), expected, rtol=1e-9)
    assert bound(**problem).losses[1].a.tolist() == A[1::4].tolist()
    bound(features=A, targets=SIGNS, standardise=True)
    np.testing.assert_array_equal(A, before)


@pytest.mark.parametrize(
    "text",
    [
        "x,z,y\n1.5,-2,1\n3,4e-1,0\n",
        "1.5 -2 1\n3   0.4 0",
        "\ufeffTrial 7, in 2026\n\nX;Z;Y\r\n1,5;-2;1\r\n;;\r\n3;0,4;0\r\n",
        "# made by hand\nx\tz\ty\t\n1.5\t-2\t1\t\n3\t0.4\t0\t\n",
        "Results of 3 trials\n1.5,-2,1\n3,0.4,0\n",
        ",0,1,2\n0,1.5,-2,1\n1,3,0.4,0\n",
        "x,2020,y\n1.5,-2,1\n3,0.4,0\n",
        "0,1,target\n1.5,-2,1\n3,0.4,0\n",
        "Unnamed: 0,Patient ID,x,z,y,id\n0,A7,1.5,-2,1,31\n1,B2,3,0.4,0,32\n",
        "# index,x,z,y\n0,1.5,-2,1\n1,3,0.4,0\n",
    ],
)
def test_a_table_is_read_as_people_save_it(tmp_path, text):
    (tmp_path / "d.csv").write_text(text, "utf-8")
    features, targets, _ = read_examples(tmp_path / "d.csv")
    assert (features.tolist(), targets.tolist()) == ([[1.5, -2], [3, 0.4]], [1, 0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,z,y\n1,,1\n3,4,0\n5,6,1\n", "line 2: column 'z' is ''"),
        ("1,NA,1\n3,4,0\n5,6,1\n", "line 1: column 2 is 'NA'"),
        ("x,z,y\n1,2,1\n3,4\n5,6,1\n", "line 3: column 3 has no value"),
        ("0,1,2\n1.5,-2,1\n3,0.4,0\n", "could be a header or an example"),
        ("x,z,y\n1,2,1\n3,4,5,0\n5,6,1\n", "line 3: expected 3 columns"),
        ("x,z,y\n1,2,a\n3,4,\n5,6,b\n", "line 3: column 3 has no value"),
        ("w,x,z\na,1,2\nb,3,4\n", "column 'w' holds no numbers. Name it as the target"),
        ("x,y\n1,2,1\n3,4,0\n", "2 names head 3 columns"),
        ("1 1:0.5 3:2\n-1 3:1 3:1\n", "line 2: expected index:value with a rising index"),
        ("1,2,3,4\n5,3,2,1\n", "could be a header or an example"),
        ("Label,x,z\n1,2,1\n0,4,5\n", "could be 'Label' or 'z'"),
        ("".join(f"{row},0.5,1\n" for row in range(10)), "the first column counts the rows"),
    ],
)
def test_a_broken_table_names_its_line(tmp_path, text, cause):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(netsim.InputError, match=cause):
        read_examples(tmp_path / "d.csv")


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        ({"features": A}, "targets: this is required"),
        ({"features": A, "targets": SIGNS[1:]}, "12 rows of features"),
        ({"features": A, "targets": np.arange(12)}, "two classes"),
        ({"features": A, "targets": ["spam", None] * 6}, "row 1 has None"),
        ({"features": A, "targets": SIGNS, "owners": [0, 1, 2, np.nan] * 3}, "owners: row 3 has nan"),
        ({"features": A * np.nan, "targets": SIGNS}, "not finite"),
        ({"features": A, "targets": SIGNS, "dimension": 5}, "dimension: this is for generated data"),
        ({"features": A, "targets": SIGNS, "owners": [0, 1] * 6}, "2 different labels, but 4 agents"),
        ({"features": A, "targets": A[:, 0] > 0, "regularisation": 0}, "not unique"),
        ({"kind": "least-squares", "dimension": 100, "regularisation": 0}, "not unique"),
        ({"dimension": 10**6, "samples": 10**3}, "limit"),
        ({"concentration": 2}, 'for split = "dirichlet"'),
    ],
)
def test_a_bad_problem_names_its_cause(problem, cause):
    with pytest.raises(netsim.InputError, match=cause):
        bound(**problem)


def test_generated_rows_have_the_given_condition_and_a_mean_square_length_of_one():
    variances = bound(samples=2000, dimension=3, condition=16).objective.a.var(axis=0)
    assert variances == pytest.approx(np.array([16, 4, 1]) / 21, rel=4 * (2 / 8000) ** 0.5)
