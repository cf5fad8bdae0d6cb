"""The keys of a scenario's `[study]` table."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from netsim.core.errors import InputError
from netsim.core.settings import SettingError, Settings, under
from netsim.scenario.overrides import TOPOLOGY_SOURCES, stands_for_object
from netsim.study.values import Span, label

_OF_A_CASE = {"name", "sweep", "tune"}
_TRIAL_REPLICATIONS = 5


def _dotted(table: Any, above: str = "") -> Any:
    """TOML reads an unquoted `a.b = 1` as nested tables. A table that names its kind or source is a value."""
    if not isinstance(table, Mapping):
        return table
    flat: dict[str, Any] = {}
    for name, value in table.items():
        key = above + name
        is_nested = isinstance(value, Mapping) and value and "." not in name and not stands_for_object(value)
        if is_nested and (not above or value.keys().isdisjoint(TOPOLOGY_SOURCES)):
            flat |= _dotted(value, f"{key}.")
        else:
            flat[key] = value
    return flat


def _candidates(table: Any) -> Any:
    """A `sweep` or a `tune`."""
    if not isinstance(table, Mapping):
        raise InputError(f'should be a table such as {{ "protocol.step" = [0.1, 0.3] }}, not {table!r:.60}')
    for key, values in (flat := _dotted(table)).items():
        if not isinstance(values, list):
            raise SettingError((key,), f"should be a list of values, not {values!r:.60}")
        if not values:
            raise InputError(f"{key} has no values")
        _check_distinct(values, f"the values of {key}")
    return flat


def _named(tables: list[dict[str, Any]], noun: str) -> list[dict[str, Any]]:
    named = []
    for number, table in enumerate(tables):
        named.append({"name": f"{noun} {number + 1}", **_dotted(fixed_by(table))})
        for key in table.keys() & _OF_A_CASE:
            with under(number, key):
                if key != "name" and noun != "case":
                    raise InputError(f"only the study and its cases have a {key}")
                named[-1][key] = table[key] if key == "name" else _candidates(table[key])
    _check_distinct([table["name"] for table in named], f"the names of the {noun}s")
    return named


def fixed_by(case: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a case or a condition."""
    return {key: value for key, value in case.items() if key not in _OF_A_CASE}


def _checked_ends(ends: list[Any]) -> list[Any]:
    Span.between(ends)
    return ends


Ends = Annotated[list[Any], AfterValidator(_checked_ends)]


class BreakingPointSettings(Settings):
    key: str
    """The dotted key to search along."""
    between: Ends
    """The two ends of the search: numbers, durations, data rates or percentages."""
    limit: float
    """The value that the metric must not pass."""
    steps: Annotated[int, Field(ge=1, le=30)] = 7
    """How often the range is halved, for the median and for each end of its interval."""


class SensitivitySettings(Settings):
    ranges: Annotated[dict[str, Ends], Field(min_length=2)]
    """The two ends of each of two or more dotted keys."""
    method: Literal["morris", "sobol"] = "morris"
    """Morris's screening needs few runs, and Sobol's indices many."""
    samples: Annotated[int, Field(ge=4, le=2**16)] = 16
    """The number of Morris trajectories, or of Sobol base samples, which must be a power of two."""

    _flatten = field_validator("ranges", mode="before")(lambda table: _dotted(table))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.method == "sobol" and self.samples & (self.samples - 1):
            raise SettingError(("samples",), "the Sobol sequence needs a power of two, such as 64")
        return self


class StudySettings(Settings):
    replications: PositiveInt = 10
    """The number of runs at each point."""
    sweep: dict[str, list[Any]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """A list of values for each dotted key. Every combination is run."""
    cases: list[dict[str, Any]] = []  # noqa: RUF012
    """Named tables of settings, such as algorithms. Every case runs at every combination."""
    conditions: list[dict[str, Any]] = []  # noqa: RUF012
    """Named tables of settings, such as kinds of network. Every case runs under each."""
    tune: dict[str, list[Any]] = {}  # noqa: RUF012
    """A list of candidates for each dotted key. Each point is measured with its best combination."""
    tune_by: str | None = None
    """A metric, count or time that ranks candidates. By default the time to `target`, or else `metric`."""
    tune_replications: PositiveInt | None = None
    """The number of runs of each candidate. By default `replications`, up to 5."""
    baseline: dict[str, Any] = {}  # noqa: RUF012
    """The point from which differences are taken. By default the first of each series."""
    metric: str | None = None
    """The metric or count that findings, targets and questions are about. By default the protocol's first."""
    maximise: list[str] = []  # noqa: RUF012
    """The metrics of which more is better."""
    statistic: Literal["mean", "median"] | None = None
    """What the report leads with. By default the mean, or the median if some run counts as worst."""
    target: float | None = None
    """Measure the time that the metric takes to reach this value and stay there."""
    effort: str | None = None
    """A metric that adds up what a run has spent, in which the report gives the time to `target`."""
    precision: PositiveFloat | None = None
    """Double a point's replications until the interval of its mean is within this share of the mean."""
    max_replications: PositiveInt = 1000
    """The most replications that `precision` may lead to."""
    breaking_point: BreakingPointSettings | None = None
    """Find the value of one key at which the metric crosses a limit."""
    critical: Literal["links", "nodes"] | None = None
    """Rank the links or the nodes by the harm that the loss of each does."""
    sensitivity: SensitivitySettings | None = None
    """Rank several keys by how much the metric depends on them."""

    _flatten = field_validator("baseline", mode="before")(lambda table: _dotted(table))
    _check_candidates = field_validator("sweep", "tune", mode="before")(lambda table: _candidates(table))
    _name_cases = field_validator("cases")(lambda tables: _named(tables, "case"))
    _name_conditions = field_validator("conditions")(lambda tables: _named(tables, "condition"))

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.target is None and self.effort is not None:
            raise SettingError(("effort",), "this has no effect without target")
        for key in () if self.tuned_keys else filter(self.gives, ("tune_by", "tune_replications")):
            raise SettingError((key,), "this has no effect without tune")
        if self.tune and not self.tune.keys() & self.tuned_keys:
            raise SettingError(("tune",), "this has no effect, for every case sets these keys itself")
        if self.precision is None and self.gives("max_replications"):
            raise SettingError(("max_replications",), "this has no effect without precision")
        if self.precision is not None and not 5 <= self.replications <= self.max_replications:
            raise SettingError(("replications",), "with precision, start from 5 up to max_replications")
        return self

    def gives(self, key: str) -> bool:
        return key in self.model_fields_set and getattr(self, key) not in (None, {}, [])

    def sweep_of(self, case: Mapping[str, Any]) -> dict[str, list[Any]]:
        """The study's and the case's own. An empty table takes a case out of the study's."""
        return {} if case.get("sweep") == {} else self.sweep | case.get("sweep", {})

    def tune_of(self, case: Mapping[str, Any]) -> dict[str, list[Any]]:
        """Likewise, but for the keys that the case sets or sweeps itself."""
        taken = {*case, *case.get("sweep", ())}
        inherited = {key: values for key, values in self.tune.items() if key not in taken}
        return {} if case.get("tune") == {} else inherited | case.get("tune", {})

    @cached_property
    def tuned_keys(self) -> set[str]:
        return {key for case in self.cases or [{}] for key in self.tune_of(case)}

    @cached_property
    def implied_keys(self) -> set[str]:
        """Those that a reader does not need to tell points apart, for a name or tuning has settled them."""
        fixed = {key for table in (*self.cases, *self.conditions) for key in fixed_by(table)}
        return (fixed | self.tuned_keys).difference(*map(self.sweep_of, self.cases))

    @property
    def trial_replications(self) -> int:
        return self.tune_replications or min(self.replications, _TRIAL_REPLICATIONS)

    @property
    def compares_algorithms(self) -> bool:
        """Whether there are cases that have protocols of their own, or are tuned."""
        names_one = any(case.keys() & {"protocol", "protocol.name"} for case in self.cases)
        return len(self.cases) > 1 and (names_one or bool(self.tuned_keys))


def _check_distinct(values: list[Any], what: str) -> None:
    seen = set()
    for value in map(label, values):
        if value in seen:
            raise InputError(f"{value} is twice among {what}")
        seen.add(value)
