"""The keys of a scenario's `[study]` table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from netsim.core.errors import InputError
from netsim.core.settings import SettingError, Settings
from netsim.scenario.overrides import TOPOLOGY_SOURCES
from netsim.study.values import Span, label


def _dotted(table: Any, above: str = "") -> Any:
    """TOML reads an unquoted `a.b = 1` as nested tables. A table that names its kind or source is a value."""
    if not isinstance(table, Mapping):
        return table
    flat: dict[str, Any] = {}
    for name, value in table.items():
        key = above + name
        is_nested = isinstance(value, Mapping) and value and "." not in name
        if is_nested and (not above or value.keys().isdisjoint(TOPOLOGY_SOURCES)):
            flat |= _dotted(value, f"{key}.")
        else:
            flat[key] = value
    return flat


def _checked_ends(ends: list[Any]) -> list[Any]:
    Span.between(ends)
    return ends


Ends = Annotated[list[Any], AfterValidator(_checked_ends)]


class BreakingPointSettings(Settings):
    key: str
    between: Ends
    limit: float
    steps: Annotated[int, Field(ge=1, le=30)] = 7
    """How often the range is halved."""


class SensitivitySettings(Settings):
    ranges: Annotated[dict[str, Ends], Field(min_length=2)]
    method: Literal["morris", "sobol"] = "morris"
    samples: Annotated[int, Field(ge=4, le=2**16)] = 16
    """Morris trajectories, or Sobol base samples."""

    _flatten = field_validator("ranges", mode="before")(lambda table: _dotted(table))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.method == "sobol" and self.samples & (self.samples - 1):
            raise SettingError(("samples",), "the Sobol sequence needs a power of two, such as 64")
        return self


class StudySettings(Settings):
    replications: PositiveInt = 10
    sweep: dict[str, list[Any]] = {}  # noqa: RUF012 (pydantic copies defaults)
    cases: list[dict[str, Any]] = []  # noqa: RUF012
    baseline: dict[str, Any] = {}  # noqa: RUF012
    metric: str | None = None
    """The metric that findings, targets and questions are about. By default, the protocol's first."""
    maximise: list[str] = []  # noqa: RUF012
    """The metrics of which more is better."""
    statistic: Literal["mean", "median"] | None = None
    """What the report leads with. By default the mean, or the median if some run counts as worst."""
    target: float | None = None
    effort: str | None = None
    """A metric that adds up what a run has spent, in which the report gives the time to `target`."""
    precision: PositiveFloat | None = None
    """Replicate until the interval of the metric's mean is within this share of the mean."""
    max_replications: PositiveInt = 1000
    breaking_point: BreakingPointSettings | None = None
    critical: Literal["links", "nodes"] | None = None
    sensitivity: SensitivitySettings | None = None

    _flatten = field_validator("sweep", "baseline", mode="before")(lambda table: _dotted(table))

    @field_validator("cases")
    @classmethod
    def _name_cases(cls, cases: list[dict[str, Any]]) -> list[dict[str, Any]]:
        named = [{"name": f"case {number}", **_dotted(case)} for number, case in enumerate(cases, start=1)]
        _check_distinct([case["name"] for case in named], "the names of the cases")
        return named

    @field_validator("sweep")
    @classmethod
    def _check_sweep(cls, sweep: dict[str, list[Any]]) -> dict[str, list[Any]]:
        for key, values in sweep.items():
            if not values:
                raise InputError(f"{key} has no values")
            _check_distinct(values, f"the values of {key}")
        return sweep

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.target is None and self.effort is not None:
            raise SettingError(("effort",), "this has no effect without target")
        if self.precision is None and self.gives("max_replications"):
            raise SettingError(("max_replications",), "this has no effect without precision")
        if self.precision is not None and not 5 <= self.replications <= self.max_replications:
            raise SettingError(("replications",), "with precision, start from 5 up to max_replications")
        return self

    def gives(self, key: str) -> bool:
        return key in self.model_fields_set and getattr(self, key) not in (None, {}, [])


def _check_distinct(values: list[Any], what: str) -> None:
    seen = set()
    for value in map(label, values):
        if value in seen:
            raise InputError(f"{value} is twice among {what}")
        seen.add(value)
