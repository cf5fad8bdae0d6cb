"""From edges as a file lists them (repeated, looped, one way or both) to links."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.errors import InputError
from netsim.core.words import counted
from netsim.network.readers.quantities import PROBABILITIES
from netsim.network.topology import Floats, Ints, Topology

# A table does not say whether it is directed: a row `b,a` after `a,b` is the way back, if there is one.
Direction = Literal["undirected", "directed", "unstated"]

_PREFERENCE = ("delay", "length", "loss", "failure")


def merge_links(
    names: Sequence[str],
    ends: ArrayLike,
    values: Mapping[str, Floats],
    *,
    direction: Direction,
    where: Callable[[int], str],
    directed: bool = False,
    two_way_edges: Sequence[int] = (),
    coordinates: Floats | None = None,
    notes: Sequence[str] = (),
) -> Topology:
    """`values` has a number or NaN per listed edge; `where` names a listed edge in an error.

    `direction` is what the source says of itself. Every link is two-way unless `directed` is asked for. Each
    listed edge is then one arc, but for those whose positions are in `two_way_edges`.
    """
    if directed and direction == "undirected":
        raise InputError("the file says that its graph is undirected, so it has no arcs for directed = true")
    _check_ranges(values, where)
    listed = np.asarray(ends, dtype=np.int64).reshape(-1, 2)
    is_loop, nodes = listed[:, 0] == listed[:, 1], len(names)
    is_silent = np.zeros(len(listed), dtype=bool)
    if "delivery" in values:
        pair = (listed if directed else np.sort(listed)) @ np.array([nodes, 1])
        is_silent = ~is_loop & ~np.isin(pair, pair[values["delivery"] != 0])
        if silent := len(np.unique(pair[is_silent])):
            joins = "arc" if directed else "link"
            notes = [*notes, f"No {joins} joins the {counted(silent, 'pair')} with a delivery ratio of 0."]
        values = {**values, "loss": 1 - values["delivery"]}
    kept = np.flatnonzero(~is_loop & ~is_silent)
    pairs = listed[kept]
    codes, link = np.unique(pairs.min(axis=1) * nodes + pairs.max(axis=1), return_inverse=True)
    links = np.column_stack(np.divmod(codes, max(nodes, 1)))
    arcs = 2 * link + (pairs[:, 0] > pairs[:, 1])
    listings = np.bincount(arcs, minlength=2 * len(links)).reshape(-1, 2)
    notes = [*notes, *_shape_notes(int(is_loop.sum()), listings, direction, directed)]
    exists = (listings > 0) | (not directed)
    exists[link[np.isin(kept, two_way_edges)]] = True

    given = {name: column[kept] for name, column in values.items() if not np.isnan(column[kept]).all()}
    absent = np.full(len(kept), np.nan)
    best_first = np.lexsort([kept, *(given[name] for name in reversed(_PREFERENCE) if name in given)])
    link_data = {}
    for name in _PREFERENCE:
        along = given.get(name, absent)
        back = given.get("loss_back", absent) if name == "loss" else absent
        if along is absent and back is absent:
            continue
        if direction == "undirected":
            back = np.where(np.isnan(back), along, back)
        if (lone := ~np.isnan(back) & ~exists.ravel()[arcs ^ 1]).any():
            raise InputError(f"{where(kept[lone.argmax()])}: loss_back is given, but there is no arc back")
        merged, disagreed = _choose(arcs[best_first], along[best_first], back[best_first], len(links))
        merged[~exists] = np.nan
        if directed and name in ("delay", "loss"):
            stated = np.concatenate([arcs[~np.isnan(along)], arcs[~np.isnan(back)] ^ 1])
            if copied := len(np.setdiff1d(arcs[~np.isnan(merged.ravel()[arcs])], stated)):
                notes.append(
                    f"No {name} is given for {counted(copied, 'arc')} whose opposite arc has one, so that "
                    f"is used both ways. For no {name}, give 0."
                )
        if name == "failure":
            _check_symmetric(merged, links, names)
        if disagreed:
            notes.append(
                f"Parallel edges disagree on the {name} of {counted(disagreed, 'link')}; the best edge "
                "is kept (lowest delay, then length, loss and failure)."
            )
        if lacking := int((np.isnan(merged) & exists).any(axis=1).sum()):
            notes.append(f"No {name} is given for {lacking:,} of {counted(len(links), 'link')}.")
        link_data[name] = merged
    for by_end in (links, *link_data.values()):
        by_end[~exists[:, 0]] = by_end[~exists[:, 0], ::-1]
    one_way = ~exists.all(axis=1)
    return Topology(
        nodes, links, one_way=one_way, names=names, edge_data=link_data, coordinates=coordinates, notes=notes
    )


def _choose(arcs: Ints, along: Floats, back: Floats, links: int) -> tuple[Floats, int]:
    """Each direction's first stated value, else that of the way back; and how many links had rivals."""
    places, stated = np.column_stack([arcs, arcs ^ 1]).ravel(), np.column_stack([along, back]).ravel()
    places, stated = places[~np.isnan(stated)], stated[~np.isnan(stated)]
    merged = np.full(2 * links, np.nan)
    filled, first = np.unique(places, return_index=True)
    merged[filled] = stated[first]
    disagreed = len(np.unique(places[merged[places] != stated] // 2))
    unstated = np.isnan(merged[arcs ^ 1]) & ~np.isnan(along)
    merged[arcs[unstated] ^ 1] = merged[arcs[unstated]]
    return merged.reshape(-1, 2), disagreed


def _check_ranges(values: Mapping[str, Floats], where: Callable[[int], str]) -> None:
    for name, column in values.items():
        is_probability = name in PROBABILITIES
        wrong = (column < 0) | np.isinf(column) | (is_probability & (column > 1))
        if wrong.any():
            first = int(wrong.argmax())
            if is_probability:
                raise InputError(f"{where(first)}: {name} is {column[first]:g}, but a probability is 0 to 1")
            raise InputError(f"{where(first)}: the {name} must be finite and not negative")


def _check_symmetric(failure: Floats, links: Ints, names: Sequence[str]) -> None:
    differs = np.flatnonzero(abs(failure[:, 0] - failure[:, 1]) > 0)
    if len(differs):
        (one, other), (there, back) = links[differs[0]], failure[differs[0]]
        raise InputError(
            f"failure is {there:g} from {names[one]!r} to {names[other]!r} but {back:g} back. A failure "
            "takes a link down in both directions: give one value, or use loss"
        )


def _shape_notes(loops: int, listings: Ints, direction: Direction, directed: bool) -> list[str]:
    notes = []
    both_ways = 0 if direction == "undirected" else int((listings > 0).all(axis=1).sum())
    if loops:
        notes.append(f"Dropped {counted(loops, 'self-loop')}.")
    if parallel := int(listings.sum()) - len(listings) - both_ways:
        notes.append(f"Merged {counted(parallel, 'parallel edge')}.")
    if directed:
        return notes
    if both_ways and direction == "unstated":
        notes.append(f"Merged the two directions of {counted(both_ways, 'link')} listed both ways.")
    if (one_way := len(listings) - both_ways) and (direction == "directed" or both_ways):
        notes.append(f"Made {counted(one_way, 'one-way edge')} two-way. To keep arcs, set directed = true.")
    return notes
