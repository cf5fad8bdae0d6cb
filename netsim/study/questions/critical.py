"""Critical links and nodes: each is taken out from time 0, and compared run by run with the whole network.

The loss is a scripted fault, not another topology, so gains and weights stay those of the whole network.
"""

from __future__ import annotations

import math
from typing import Any

from netsim.network.spectrum import bridges
from netsim.study import statistics
from netsim.study.evidence import Evidence, Row
from netsim.study.outcomes import worst
from netsim.study.plan import Plan
from netsim.study.questions.question import Question
from netsim.study.statistics import Estimate
from netsim.study.wording import (
    Table,
    intervals,
    label_columns,
    listed,
    number,
    with_interval,
    words,
)


class Critical(Question):
    key, excludes = "critical", ("sweep", "cases", "baseline", "breaking_point", "sensitivity")

    @property
    def what(self) -> str:
        """Either "links" or "nodes"."""
        return str(self.settings.critical)

    def begin(self, plan: Plan) -> None:
        topology, faults = plan.scenario.network.topology, plan.data.get("fault", [])
        plan.check_size(1 + (topology.links if self.what == "links" else topology.nodes))
        plan.add({"removed": "(nothing)"}, {})

        def remove(name: str, fault: dict[str, Any], **facts: Any) -> None:
            plan.add({"removed": name}, {"fault": [*faults, fault]}, **facts).baseline = 0

        if self.what == "links":
            splitting = set(bridges(topology).tolist())
            for link, ends in zip(topology.forward.tolist(), topology.edges.tolist(), strict=True):
                name = "–".join(topology.names[node] for node in ends)
                remove(name, {"kind": "cut", "links": [ends]}, nodes=ends, splits=link in splitting)
        else:
            import networkx as nx

            splitting = set(nx.articulation_points(nx.Graph(topology.edges.tolist())))
            for node, name in enumerate(topology.names):
                remove(name, {"kind": "crash", "nodes": [node]}, nodes=[node], splits=node in splitting)

    def answer(self, study: Evidence) -> list[Row]:
        """Most harmful first. Those that split the network come after the rest, with ranks of their own."""
        outcomes, metric, rows = study.outcomes, study.metric, []
        for each in outcomes[1:]:
            pairs = each.paired_with(outcomes[0], metric)
            effect, median = (
                statistics.mean_difference(*pairs),
                statistics.median(statistics.differences(*pairs)),
            )
            rows.append(
                {"rank": 0, "removed": each.point.labels["removed"], **each.point.facts}
                | dict(zip(("effect_mean", "effect_low", "effect_high"), map(float, effect), strict=True))
                | {"effect_median": float(median.value), "bad_runs": len(each) - each.statuses.count("ok")}
            )

        def harm(row: dict[str, Any]) -> tuple[float, ...]:
            effects = [
                math.copysign(1, worst(self.settings, metric)) * row[name]
                for name in ("effect_mean", "effect_median")
            ]
            if not all(math.isfinite(value) for value in outcomes[0].values(metric)):
                # With a bad run in the baseline, no mean difference says anything.
                effects.pop(0)
            return row["splits"], -row["bad_runs"], *(math.inf if math.isnan(x) else -x for x in effects)

        rows.sort(key=harm)
        others = sum(not row["splits"] for row in rows)
        return [row | {"rank": n + 1 - others * row["splits"]} for n, row in enumerate(rows)]

    def findings(self, study: Evidence, answer: list[Row]) -> list[str]:
        what, sign = self.what[:-1], math.copysign(1, worst(study.settings, study.metric))
        rows = [row for row in answer if not row["splits"]]
        splitting = [row["removed"] for row in answer if row["splits"]]
        found = []
        if rows:
            effect = Estimate(*(rows[0][f"effect_{name}"] for name in ("mean", "low", "high")))
            whole = number(statistics.mean(study.outcomes[0].values(study.metric)).value)
            harmful = sum(sign * row["effect_low"] > 0 and sign * row["effect_high"] > 0 for row in rows)
            first = "" if statistics.is_clear(effect) or not harmful else ", but not for the first"
            outcome = (
                f"{rows[0]['bad_runs']} of its runs diverge or fail"
                if rows[0]["bad_runs"]
                else f"the mean {words(study.metric)} changes by {with_interval(effect, '+')}, from {whole}"
            )
            found.append(
                f"Of the {len(rows):,} {what}s whose loss leaves the network whole, {rows[0]['removed']} "
                f"ranks first: without it {outcome}."
                + (f" Next come {listed([row['removed'] for row in rows[1:3]])}." if len(rows) > 2 else "")
                + (
                    f" The harm is clear for {harmful:,} of the {len(rows):,}{first}."
                    if math.isfinite(effect.low)
                    else ""
                )
            )
        if splitting:
            kind = "Bridges" if what == "link" else "Cut nodes"
            found.append(f"{kind}, whose loss splits the network, are ranked apart: {listed(splitting, 6)}.")
        return found

    def tables(self, study: Evidence, answer: list[Row]) -> list[Table]:
        tables, heading = [], f"change in the mean {words(study.metric)} (95% interval)"
        for splits, name in enumerate(["Critical {}", "The {} that split the network"]):
            if part := [row for row in answer if row["splits"] == splits]:
                numbers = [(heading, intervals(part, "effect_mean", "effect_low", "effect_high", "+"))]
                if any(row["bad_runs"] for row in part):
                    numbers.append(("diverged or failed", [str(row["bad_runs"]) for row in part]))
                tables.append(
                    Table(name.format(self.what), label_columns(part, ["rank", "removed"]), numbers)
                )
        return tables
