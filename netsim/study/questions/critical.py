"""Critical links and nodes: each is taken out from time 0, and compared run by run with the whole network.

The loss is a scripted fault, not another topology, so gains and weights stay those of the whole network.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from typing import Any

import numpy as np

from netsim.core.words import counted, listed
from netsim.network.spectrum import bridges, cut_nodes
from netsim.study.evidence import NOTHING, Evidence, Row
from netsim.study.outcomes import worst
from netsim.study.plan import Plan
from netsim.study.questions.question import Question
from netsim.study.statistics import Estimate
from netsim.study.wording import Table, intervals, label_columns, number, with_interval, words


class Critical(Question):
    key, excludes = "critical", ("sweep", "cases", "baseline", "breaking_point", "sensitivity")

    @property
    def what(self) -> str:
        """Either "links" or "nodes"."""
        return str(self.settings.critical)

    def begin(self, plan: Plan) -> None:
        topology, faults = plan.scenario.network.topology, plan.data.get("fault", [])
        plan.check_size(1 + (topology.links if self.what == "links" else topology.nodes))
        plan.add({"removed": NOTHING}, {})

        def remove(name: str, fault: dict[str, Any], **facts: Any) -> None:
            plan.add({"removed": name}, {"fault": [*faults, fault]}, **facts).baseline = 0

        if self.what == "links":
            splitting = set(bridges(topology).tolist())
            for link, ends in zip(topology.forward.tolist(), topology.edges.tolist(), strict=True):
                cut = {"kind": "cut", "links": [ends]}
                remove(topology.link_name(link), cut, nodes=ends, splits=link in splitting)
        else:
            splitting = cut_nodes(topology)
            for node, name in enumerate(topology.names):
                remove(name, {"kind": "crash", "nodes": [node]}, nodes=[node], splits=node in splitting)

    def answer(self, study: Evidence) -> list[Row]:
        """Most harmful first. Those that split the network come after the rest, with ranks of their own."""
        rows, sign = [], math.copysign(1, worst(self.settings, study.metric))
        for n, each in enumerate(study.outcomes[1:], start=1):
            effect, median = (study.paired(n, 0, study.metric, statistic) for statistic in ("mean", "median"))
            rows.append(
                {"rank": 0, "removed": each.point.labels["removed"], **each.point.facts}
                | dict(zip(("effect_mean", "effect_low", "effect_high"), map(float, effect), strict=True))
                | {"effect_median": float(median.value), "bad_runs": int(each.bad.sum())}
            )
        # With a bad run in the baseline, no mean difference says anything.
        effects = ["effect_mean"] * bool(np.isfinite(study.outcomes[0].values(study.metric)).all())

        # With `precision`, the points do not all have as many runs.
        runs = {tuple(each.point.facts["nodes"]): len(each) for each in study.outcomes[1:]}

        def harm(row: Row) -> tuple[float, ...]:
            sizes = (sign * row[name] for name in (*effects, "effect_median"))
            return -row["bad_runs"] / runs[tuple(row["nodes"])], *(
                math.inf if math.isnan(x) else -x for x in sizes
            )

        for splits in (False, True):
            part = [row for row in rows if row["splits"] == splits]
            order = sorted(map(harm, part))
            for row in part:
                row["rank"] = 1 + bisect_left(order, harm(row))
        return sorted(rows, key=lambda row: (row["splits"], row["rank"]))

    def findings(self, study: Evidence, answer: list[Row]) -> list[str]:
        rows = [row for row in answer if not row["splits"]]
        found = [_leader(study, self.what[:-1], rows)] if rows else []
        if splitting := [row for row in answer if row["splits"]]:
            found.append(
                _splitters(study, "Bridges" if self.what == "links" else "Cut nodes", splitting, rows)
            )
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


def points_of(study: Evidence, rows: list[Row]) -> list[int]:
    """The number of the point behind each row of the answer."""
    numbers = {tuple(point.facts["nodes"]): n for n, point in enumerate(study.points) if n}
    return [numbers[tuple(row["nodes"])] for row in rows]


def _leader(study: Evidence, what: str, rows: list[Row]) -> str:
    points, name = points_of(study, rows), words(study.metric)
    changes = [study.change(n, 0, len(rows), "mean") for n in points]
    group = f"Of the {counted(len(rows), what)} whose loss does not split the network"
    if not any(len(each.differences) for each in changes):
        return f"{group}, none can be ranked, for the {name} has no value to compare."
    is_whole = all(each.is_finite and len(each.differences) == len(study.outcomes[0]) for each in changes)
    if is_whole and not any(each.differences.any() for each in changes):
        level = number(study.outcomes[0].estimate(study.metric, "mean").value)
        return f"{group}, none changes the {name} of any run beyond rounding. Its mean is {level}."
    first, outcome = rows[0]["removed"], _outcome(study, rows[0])
    if len(study.outcomes[0]) < 2:
        return f"{group}, one replication cannot tell which do harm. Without {first}, the top row, {outcome}."
    sign = math.copysign(1, worst(study.settings, study.metric))
    harmful = [row["removed"] for row, each in zip(rows, changes, strict=True) if each.direction == sign]
    if not harmful:
        return f"{group}, the harm is clear for none. Without {first}, the top row, {outcome}."
    text = f"{group}, {first} ranks first: without it {outcome}."
    if len(rows) > 1 and study.change(points[0], points[1], len(rows) - 1, "mean").direction != sign:
        text += f" Its lead over {rows[1]['removed']} is not clear."
    doubt = "" if changes[0].direction == sign else f", but not for {first}"
    return f"{text} The harm is clear for {len(harmful):,} of the {len(rows):,} ({listed(harmful)}){doubt}."


def _splitters(study: Evidence, kind: str, rows: list[Row], others: list[Row]) -> str:
    names = [row["removed"] for row in rows]
    text = f"{kind}, whose loss splits the network, are ranked apart ({listed(names, 6)})."
    text += f" Without {names[0]}{', the first of them' * (len(rows) > 1)}, {_outcome(study, rows[0])}."
    if len(rows) > 1:
        text += f" Without {names[-1]}, the last, {_outcome(study, rows[-1])}."
    if not others or not all(math.isfinite(row["effect_mean"]) for row in (*rows, others[0])):
        return text
    # A ratio to an effect that may be 0 says nothing.
    sign = math.copysign(1, worst(study.settings, study.metric))
    if study.change(points_of(study, others[:1])[0], 0, len(others), "mean").direction != sign:
        return text
    ratios = [row["effect_mean"] / others[0]["effect_mean"] for row in (rows[0], rows[-1])]
    if min(ratios) <= 0:
        return text
    times = " and ".join(dict.fromkeys(number(ratio, digits=2) for ratio in ratios))
    return f"{text} That is about {times} times the harm of losing {others[0]['removed']}."


def _outcome(study: Evidence, row: Row) -> str:
    whole, name = study.outcomes[0], words(study.metric)
    runs = len(study.outcomes[points_of(study, [row])[0]])
    if row["bad_runs"] or whole.bad.any():
        return (
            f"{row['bad_runs']:,} of {counted(runs, 'run')} diverged or failed, against "
            f"{whole.bad.sum():,}{f' of {len(whole):,}' * (runs != len(whole))} with the whole network"
        )
    effect = Estimate(*(row[f"effect_{ending}"] for ending in ("mean", "low", "high")))
    if math.isnan(effect.value):
        return f"the change in the mean {name} has no value"
    level = number(whole.estimate(study.metric, "mean").value)
    return f"the mean {name} changes by {with_interval(effect, '+')}, from {level}"
