"""What a protocol, its variants and a run's metrics are, in plain words for readers of a report."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from netsim.run.claims import changes_to_rule

OF_ESTIMATES = {
    "error": "How far the worst agent's estimate is from the true answer, as a share of that answer's size "
    "(unless it is 0): 0.01 is 1%.",
    "disagreement": "How far the worst agent's estimate is from the mean of all the agents' estimates, as a "
    "share of the true answer's size, if there is one.",
    "component_disagreement": "The disagreement among agents that can still reach one another.",
}
"""netsim measures these itself, unless a protocol gives its own in their place."""
OF_RUNS = {
    "sent": "How many messages were sent.",
    "delivered": "How many messages arrived.",
    "late": "How many messages arrived after the slot in which they were sent.",
    "bytes_sent": "How many bytes all the nodes sent together.",
    "mean_delay": "The mean time from sending a message to its arrival, in seconds.",
    "recovery_time": "The seconds from the end of a fault until the error, or else the disagreement, is down "
    "to recovered_below and stays there up to the next fault or the end. Of several faults, the longest.",
}
_OF_SAMPLES = {
    "mean": "The mean",
    "p50": "The median",
    "p90": "The 90th percentile",
    "p99": "The 99th percentile",
    "max": "The largest",
    "count": "The number",
}


def summary_of(thing: Any) -> str:
    """The first paragraph of its own docstring. That of a base class may be about something else."""
    text = thing if isinstance(thing, str) else getattr(thing, "__doc__", None)
    return " ".join(inspect.cleandoc(text).partition("\n\n")[0].split()) if isinstance(text, str) else ""


def texts_in(meanings: Any) -> dict[str, str]:
    """A user's `meanings` may be something of their own that only has that name."""
    pairs = meanings.items() if isinstance(meanings, Mapping) else ()
    return {name: text for name, text in pairs if isinstance(name, str) and isinstance(text, str)}


def meanings_of(protocol: type) -> dict[str, str]:
    """Its `meanings` and its bases', less what those say of the variants of a rule that it has changed."""
    meanings: dict[str, str] = {}
    for cls in reversed(protocol.__mro__):
        own = texts_in(vars(cls).get("meanings"))
        is_changed = bool(own and changes_to_rule(protocol, cls))
        meanings |= {name: text for name, text in own.items() if not (is_changed and "=" in name)}
    return meanings


def meaning_of_metric(name: str, meanings: Mapping[str, str]) -> str:
    """Empty if nobody has said. What is known of `latency` serves for `latency_p99` too."""
    stem, _, statistic = name.rpartition("_")
    if name not in meanings and stem in meanings and statistic in _OF_SAMPLES:
        return f"{_OF_SAMPLES[statistic]} of a run's samples of {stem}. {meanings[stem]}"
    return meanings.get(name, "")
