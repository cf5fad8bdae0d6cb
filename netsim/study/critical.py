"""Critical links and nodes: each is taken out from time 0, and compared run by run with the whole network.

The loss is a scripted fault, not another topology, so gains and weights stay those of the whole network.
"""

from __future__ import annotations

import math
from typing import Any

from netsim.network.spectrum import bridges
from netsim.study import statistics
from netsim.study.outcomes import Outcomes
from netsim.study.plan import Plan


def begin(plan: Plan, what: str) -> None:
    topology, faults = plan.scenario.network.topology, plan.data.get("fault", [])
    plan.check_size(1 + (topology.links if what == "links" else topology.nodes))
    plan.add({"removed": "(nothing)"}, {})

    def remove(name: str, fault: dict[str, Any], **facts: Any) -> None:
        plan.add({"removed": name}, {"fault": [*faults, fault]}, **facts).baseline = 0

    if what == "links":
        splitting = set(bridges(topology).tolist())
        for link, ends in zip(topology.forward.tolist(), topology.edges.tolist(), strict=True):
            name = "–".join(topology.names[node] for node in ends)
            remove(name, {"kind": "cut", "links": [ends]}, nodes=ends, splits=link in splitting)
    else:
        import networkx as nx

        splitting = set(nx.articulation_points(nx.Graph(topology.edges.tolist())))
        for node, name in enumerate(topology.names):
            remove(name, {"kind": "crash", "nodes": [node]}, nodes=[node], splits=node in splitting)


def ranking(outcomes: list[Outcomes], metric: str, worst: float) -> list[dict[str, Any]]:
    """Most harmful first. Those that split the network come after the rest, with ranks of their own."""
    rows = []
    for each in outcomes[1:]:
        pairs = each.paired_with(outcomes[0], metric)
        effect, median = statistics.mean_difference(*pairs), statistics.median(statistics.differences(*pairs))
        rows.append(
            {"rank": 0, "removed": each.point.labels["removed"], **each.point.facts}
            | dict(zip(("effect_mean", "effect_low", "effect_high"), map(float, effect), strict=True))
            | {"effect_median": float(median.value), "bad_runs": len(each) - each.statuses.count("ok")}
        )

    def harm(row: dict[str, Any]) -> tuple[float, ...]:
        effects = [math.copysign(1, worst) * row[name] for name in ("effect_mean", "effect_median")]
        if not all(math.isfinite(value) for value in outcomes[0].values(metric)):
            # With a bad run in the baseline, no mean difference says anything.
            effects.pop(0)
        return row["splits"], -row["bad_runs"], *(math.inf if math.isnan(x) else -x for x in effects)

    rows.sort(key=harm)
    others = sum(not row["splits"] for row in rows)
    return [row | {"rank": n + 1 - others * row["splits"]} for n, row in enumerate(rows)]
