"""Families of topologies. The scenario schema is derived from these functions' signatures."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from netsim.core.errors import InputError
from netsim.network.model import check_count, check_probability
from netsim.network.topology import Ints, Topology, check_size


def _check_whole(least: int, **values: int) -> None:
    for name, value in values.items():
        check_count(name, value, least)


def _pairs(nodes: int) -> int:
    return int(nodes) * (int(nodes) - 1) // 2


def _join(sources: Ints, targets: Ints) -> Ints:
    return np.column_stack([sources.ravel(), targets.ravel()])


def ring(*, nodes: int, reach: int = 1, directed: bool = False) -> Topology:
    """A circle on which each node is joined to the `reach` nearest on either side, or only ahead."""
    _check_whole(1, nodes=nodes, reach=reach)
    if reach > (most := max(nodes - 1 if directed else nodes // 2, 1)):
        raise InputError(f"reach is {reach}, but on a ring of {nodes} nodes it can be at most {most}")
    if directed:
        return _hops_ahead(nodes, range(1, min(reach + 1, nodes)))
    count = min(nodes * reach, _pairs(nodes))
    check_size(nodes, count)
    # Cutting at `count` leaves out the second copy of each diameter.
    steps, sources = np.divmod(np.arange(count), nodes)
    return Topology(nodes, _join(sources, (sources + steps + 1) % nodes))


def exponential(*, nodes: int) -> Topology:
    """A directed circle on which each node sends to those 1, 2, 4, 8, … places ahead."""
    _check_whole(1, nodes=nodes)
    return _hops_ahead(nodes, [2**power for power in range(int(nodes - 1).bit_length())])


def _hops_ahead(nodes: int, hops: Sequence[int]) -> Topology:
    check_size(nodes, nodes * len(hops))
    sources, ahead = np.meshgrid(np.arange(nodes), np.array(hops, dtype=np.int64))
    return Topology(nodes, _join(sources, (sources + ahead) % nodes), one_way=True)


def tree(*, nodes: int, branching: int = 2) -> Topology:
    """A tree filled level by level from node 0, with `branching` children to a node."""
    _check_whole(1, nodes=nodes, branching=branching)
    check_size(nodes, nodes - 1)
    children = np.arange(1, nodes)
    return Topology(nodes, _join((children - 1) // min(branching, nodes), children))


def path(*, nodes: int) -> Topology:
    """A line."""
    return tree(nodes=nodes, branching=1)


def star(*, nodes: int) -> Topology:
    """Node 0 joined to each of the others; `nodes` counts the hub too."""
    return tree(nodes=nodes, branching=nodes)


def complete(*, nodes: int) -> Topology:
    """Every pair joined."""
    _check_whole(1, nodes=nodes)
    check_size(nodes, _pairs(nodes))
    return Topology(nodes, _join(*np.triu_indices(nodes, 1)))


def grid(
    *, rows: int | None = None, columns: int | None = None, torus: bool = False, nodes: int | None = None
) -> Topology:
    """A lattice numbered row by row, given by `rows` and `columns` or by a square number of `nodes`."""
    if nodes is not None and rows is None and columns is None:
        _check_whole(1, nodes=nodes)
        rows = columns = math.isqrt(nodes)
        if rows * columns != nodes:
            raise InputError(f"{nodes} nodes do not make a square grid; give rows and columns")
    if rows is None or columns is None:
        raise InputError("a grid needs both rows and columns, or else a square number of nodes")
    _check_whole(1, rows=rows, columns=columns)
    if nodes not in (None, rows * columns):
        raise InputError(f"{rows} rows of {columns} columns are {rows * columns} nodes, not {nodes}")
    check_size(rows * columns, 2 * rows * columns - (0 if torus else rows + columns))
    lattice = np.arange(rows * columns).reshape(rows, columns)
    links = []
    for lines in (lattice, lattice.T):
        links.append(_join(lines[:-1], lines[1:]))
        if torus and len(lines) > 2:
            links.append(_join(lines[0], lines[-1]))
    return Topology(rows * columns, np.concatenate(links))


def erdos_renyi(*, nodes: int, p: float, seed: int = 0, directed: bool = False) -> Topology:
    """Each pair joined independently with probability `p`; if `directed`, in each direction by itself."""
    _check_whole(1, nodes=nodes)
    _check_whole(0, seed=seed)
    check_probability("p", p)
    check_size(nodes, 0)
    candidates = _pairs(nodes) * (2 if directed else 1)
    check_size(nodes, round(p * candidates))
    random = np.random.default_rng(seed)
    chosen = random.choice(candidates, random.binomial(candidates, p), replace=False)
    if directed:
        sources, others = np.divmod(chosen, max(nodes - 1, 1))
        return Topology(nodes, _join(sources, others + (others >= sources)), one_way=True)
    pairs_below = np.arange(nodes).cumsum() - np.arange(nodes)
    higher = np.searchsorted(pairs_below, chosen, side="right") - 1
    return Topology(nodes, _join(chosen - pairs_below[higher], higher))


def watts_strogatz(*, nodes: int, p: float, reach: int = 2, seed: int = 0) -> Topology:
    """A ring of the given `reach`, with each link rewired with probability `p`."""
    _check_whole(1, nodes=nodes, reach=reach)
    _check_whole(0, seed=seed)
    check_probability("p", p)
    if 2 * reach >= nodes:
        raise InputError(f"a reach of {reach} needs at least {2 * reach + 1} nodes, not {nodes}")
    check_size(nodes, nodes * reach)
    import networkx as nx

    return Topology(nodes, list(nx.watts_strogatz_graph(nodes, 2 * reach, p, seed=int(seed)).edges))


def barabasi_albert(*, nodes: int, attach: int = 2, seed: int = 0) -> Topology:
    """Each new node joined to `attach` earlier ones, chosen in proportion to their degrees."""
    _check_whole(1, nodes=nodes, attach=attach)
    _check_whole(0, seed=seed)
    if attach >= nodes:
        raise InputError(f"attach is {attach}, but it must be less than the {nodes} nodes")
    check_size(nodes, (nodes - attach) * attach)
    import networkx as nx

    return Topology(nodes, list(nx.barabasi_albert_graph(nodes, attach, seed=int(seed)).edges))


def random_regular(*, nodes: int, degree: int, seed: int = 0) -> Topology:
    """A random graph in which every node has `degree` neighbours."""
    _check_whole(1, nodes=nodes)
    _check_whole(0, degree=degree, seed=seed)
    if degree >= nodes or nodes * degree % 2:
        raise InputError(
            f"no graph has {nodes} nodes of degree {degree}: the degree must be less than the number of "
            "nodes, and their product even"
        )
    check_size(nodes, nodes * degree // 2)
    import networkx as nx

    # Random pairing hardly ever succeeds on a dense graph, so draw the links that it lacks.
    sparse_degree = min(degree, nodes - 1 - degree)
    graph = nx.random_regular_graph(sparse_degree, nodes, seed=int(seed))
    return Topology(nodes, list((graph if sparse_degree == degree else nx.complement(graph)).edges))


def geometric(*, nodes: int, radius: float, seed: int = 0) -> Topology:
    """Random points in the unit square, joined where they are within `radius`."""
    _check_whole(1, nodes=nodes)
    _check_whole(0, seed=seed)
    if not radius >= 0:
        raise InputError(f"radius must not be negative, but is {radius!r}")
    check_size(nodes, 0)
    within = min(radius, 1.0)
    chance_of_link = math.pi * within**2 - 8 / 3 * within**3 + within**4 / 2
    check_size(nodes, round(chance_of_link * _pairs(nodes)))
    from scipy.spatial import KDTree

    points = np.random.default_rng(seed).random((nodes, 2))
    return Topology(nodes, KDTree(points).query_pairs(radius, output_type="ndarray"))


GENERATORS: dict[str, Callable[..., Topology]] = {
    "ring": ring,
    "exponential": exponential,
    "path": path,
    "star": star,
    "complete": complete,
    "grid": grid,
    "tree": tree,
    "erdos-renyi": erdos_renyi,
    "watts-strogatz": watts_strogatz,
    "barabasi-albert": barabasi_albert,
    "random-regular": random_regular,
    "geometric": geometric,
}
