"""A study's network, and the length of its runs, in plain sentences."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

from netsim.core.time import format_seconds
from netsim.core.words import counted
from netsim.scenario.overrides import DIGEST, SHORTHANDS, apply, stands_for_object
from netsim.scenario.plain import toml
from netsim.study.plan import is_within
from netsim.study.provenance import simulated_part
from netsim.study.results import Study
from netsim.study.wording import key_words

_VARIED = "\0"
_LONGEST_VALUE, _MOST_FAULTS = 40, 3
_ROLES = {
    "failure": "link failures",
    "loss": "message losses",
    "duplicate": "duplicated messages",
    "delay": "delays",
    "bandwidth": "limits on bandwidth",
    "crashes": "node crashes",
}
_BY_CHANCE = {
    "failure": "Each link is down in each slot",
    "loss": "Each message is lost",
    "duplicate": "Each message is duplicated",
}
_LAWS = ("exponential", "uniform", "normal", "lognormal", "gamma", "pareto")
_KINDS = {
    ("failure", "markov"): "Links fail in outages that last",
    ("failure", "shared-risk"): "Groups of links fail together",
    ("failure", "gossip"): "Only one link, drawn at random, is up in each slot",
    ("failure", "trace"): "Links fail as in a recording",
    ("failure", "sequence"): "One graph follows another",
    ("failure", "contacts"): "Links are up while their nodes are in contact",
    ("failure", "random-waypoint"): "Nodes move at random, and are linked while they are near",
    ("failure", "tracks"): "Nodes move on given tracks, and are linked while they are near",
    ("loss", "gilbert-elliott"): "Messages are lost in bursts",
    ("loss", "trace"): "Messages are lost as in a recording",
    ("delay", "samples"): "Delays come from measurements",
    ("delay", "ping"): "Delays and losses come from a log of ping",
    ("delay", "propagation"): "Delays follow from the lengths of the links",
    ("delay", "topology"): "Each link has the delay that the graph gives it",
    ("bandwidth", "fifo"): "Messages queue for a limited bandwidth",
    ("crashes", "markov"): "Nodes crash at random and restart",
    **{("delay", law): f"Delays are random, by the {law} law" for law in _LAWS},
}
_DEFAULT_KINDS = dict.fromkeys(_BY_CHANCE, "iid") | {"bandwidth": "fifo", "crashes": "markov"}
_SOURCES = {
    "name": "graph {} from TopoHub",
    "file": "graph in {}",
    "matrix": "latency matrix in {}",
    "edges": "graph",
}
_CHANGING = ("sequence", "contacts", "random-waypoint", "tracks")


def common_scenario(study: Study) -> dict[str, Any]:
    """What the points share, with a mark in the place of each value in which they differ."""
    data = simulated_part(study.scenario)
    if study.settings.critical or not study.points:
        return data
    return reduce(_shared, (apply(data, point.settings) for point in study.points))


def _shared(one: Any, other: Any) -> Any:
    if one == other:
        return one
    if isinstance(one, dict) and isinstance(other, dict) and one.get(DIGEST) == other.get(DIGEST):
        return {key: _shared(one.get(key), other.get(key)) for key in one | other}
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return list(map(_shared, one, other))
    return _VARIED


def short(value: Any) -> str:
    text = value if isinstance(value, str) else toml(value).replace(toml(_VARIED), "varied")
    return text if len(text) <= _LONGEST_VALUE else "see the scenario"


def _settings(table: Mapping[str, Any], *but: str) -> str:
    pairs = [
        f"{key.replace('_', ' ')} {'varies' if value == _VARIED else f'= {short(value)}'}"
        for key, value in table.items()
        if key not in but and value is not None
    ]
    return f" ({', '.join(pairs)})" if pairs else ""


def _object(table: Mapping[str, Any]) -> str:
    return toml(table).replace(toml(_VARIED), "varied")


def _graph(given: Any) -> str:
    if not isinstance(given, Mapping):
        return "The graph varies" if given == _VARIED else "The graph"
    if stands_for_object(given):
        return f"The graph {_object(given)}"
    source = next((key for key in ("kind", *_SOURCES) if key in given), None)
    if source is None:
        return "The graph"
    if given[source] == _VARIED:
        return "The graph varies"
    if source == "kind":
        return f"A graph of the kind “{given['kind']}”{_settings(given, 'kind', 'nodes')}"
    return f"The {'directed ' * (given.get('directed') is True)}{_SOURCES[source].format(given[source])}"


def _topology(study: Study, network: Mapping[str, Any]) -> str:
    failures = each if isinstance(each := network.get("failure"), list) else [each]
    if "topology" not in network and any(
        isinstance(x, Mapping) and x.get("kind") in _CHANGING for x in failures
    ):
        return f"A graph that changes{_size(study)} that can be up."
    cut = ", cut down to its largest component" * (network.get("largest_component") is True)
    return f"{_graph(network.get('topology'))}{cut}{_size(study)}."


def _size(study: Study) -> str:
    sizes = study.manifest.get("subjects", {}).get("sizes")
    if not sizes:
        return "" if study.topology is None else f": {study.topology}" + _at_first(study)
    least, most = (f"{counted(nodes, 'node')} and {counted(links, 'link')}" for nodes, links in sizes)
    return f", with {least}" if least == most else f", from {least} to {most}"


def _at_first(study: Study) -> str:
    return " at the first point" * any(is_within(key, "network.topology") for key in study.keys)


def _model(role: str, given: Any) -> Iterator[str]:
    if isinstance(given, list):
        for each in given:
            yield from _model(role, each)
        return
    if given == _VARIED:
        yield f"The {key_words(f'network.{role}')} varies."
        return
    if stands_for_object(given):
        yield f"The {_ROLES[role]} follow {_object(given)}."
        return
    if not isinstance(given, Mapping):
        given = {"kind": SHORTHANDS[role][0], SHORTHANDS[role][1]: given}
    kind, value = given.get("kind", _DEFAULT_KINDS.get(role)), given.get("p", given.get("value"))
    is_simple = given.keys() <= {"kind", "p", "value"}
    if kind == "iid" and is_simple:
        if value != 0:
            chance = "a probability that varies" if value == _VARIED else f"probability {value}"
            yield f"{_BY_CHANCE[role]} with {chance}."
    elif kind == "constant" and is_simple:
        unit = " s" * (not isinstance(value, str))
        yield "The link delay varies." if value == _VARIED else f"Each link delays by {value}{unit}."
    elif kind in (None, _VARIED):
        yield f"The model of {_ROLES[role]} varies."
    else:
        text = _KINDS.get((role, kind)) or f"The {_ROLES[role]} follow the model {kind}"
        yield f"{text}{_settings(given, 'kind')}."


def _faults(faults: Any) -> Iterator[str]:
    def told(fault: Any) -> str:
        if not isinstance(fault, Mapping) or stands_for_object(fault):
            return "one that varies" if fault == _VARIED else _object(fault)
        shown = {key: fault[key] for key in (*_ROLES, "at", "until") if key in fault}
        return f"{'one that varies' if fault['kind'] == _VARIED else fault['kind']}{_settings(shown)}"

    if faults == _VARIED:
        yield "The scripted faults vary."
    elif isinstance(faults, list) and faults:
        more = f", and {len(faults) - _MOST_FAULTS:,} more" * (len(faults) > _MOST_FAULTS)
        yield f"Scripted faults: {', '.join(map(told, faults[:_MOST_FAULTS]))}{more}."


def network(study: Study, scenario: dict[str, Any]) -> str:
    """`scenario` is the common one."""
    given, subjects = scenario.get("network") or {}, study.manifest.get("subjects", {})
    models, faults = subjects.get("models"), list(_faults(scenario.get("fault")))
    if given == _VARIED or stands_for_object(given):
        name = "The network varies" if given == _VARIED else f"The network {_object(given)}"
        sentences, given = [f"{name}{_size(study)}."], {}
    else:
        sentences = [_topology(study, given)]
    links = [text for role in _ROLES if given.get(role) is not None for text in _model(role, given[role])]
    # These come from an object, from the graph's file, or from settings for single links.
    if others := [words for role, words in _ROLES.items() if role in (models or ()) and role not in given]:
        links.append(f"There are {'also ' * bool(links)}{', '.join(others)}.")
    if subjects.get("uneven") or given.get("link") not in (None, [], _VARIED):
        links.append("Some links differ, for they have settings of their own.")
    elif given.get("link") == _VARIED:
        links.append("The settings of single links vary.")
    extras = {
        "in_order": "Links keep messages in order.",
        "clocks": "Each node has a clock of its own, which may be wrong.",
    }
    links += [
        text if given[key] != _VARIED else f"The {key_words(f'network.{key}')} varies."
        for key, text in extras.items()
        if given.get(key)
    ]
    if not links and models == {}:
        links = [
            f"{'But for the faults, the' if faults else 'The'} links are ideal: they lose and delay nothing."
        ]
    changes = ["The script may change this as it runs."] * (scenario.get("script") is not None)
    return " ".join([*sentences, *links, *faults, *changes])


def length(study: Study, scenario: dict[str, Any]) -> str:
    """How long a run is, and what a slot is."""
    if scenario.get("script") is not None:
        return "A run lasts until the script ends."
    slots, duration = scenario.get("slots"), scenario.get("duration")
    if _VARIED in (slots, duration):
        lasts = "The length of a run varies. "
    elif slots is not None:
        lasts = f"A run lasts {counted(slots, 'slot')}. "
    else:
        lasts = f"A run lasts {_seconds(duration)} of simulated time. " if duration is not None else ""
    known = study.manifest.get("subjects", {}).get("slots") or [scenario.get("slot")]
    size = "" if len(known) > 1 or known[0] in (None, _VARIED) else f", here {_seconds(known[0])}"
    return f"{lasts}A slot is the time for one round of messages{size}."


def _seconds(value: Any) -> str:
    return value if isinstance(value, str) else format_seconds(value)
