"""Which figures each question gets, and the section of the page that each goes in."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from netsim.report import breaking_figure, grid_figures, history_figures, question_figures, sweep_figures
from netsim.report.drawing import Plate
from netsim.report.study_tables import in_order, times_to_show
from netsim.study.questions.breaking_point import BreakingPoint
from netsim.study.questions.critical import Critical, points_of
from netsim.study.questions.question import Question
from netsim.study.questions.sensitivity import Sensitivity
from netsim.study.questions.sweep import Sweep
from netsim.study.results import Study
from netsim.study.series import Layout, layout

Plates = Iterator[tuple[str, Plate | None]]
_MAX_METRICS = 20


def plates(study: Study) -> Plates:
    if not study.counts:
        return iter([("network", question_figures.network(study))])
    return _FIGURES[type(study.question)](study, study.question)


def _leading_metrics(study: Study) -> list[str]:
    if study.compares_algorithms and study.settings.target is not None:
        return [*times_to_show(study), study.metric]
    is_about_effort = study.settings.effort is not None and isinstance(study.question, Sweep)
    return [study.leading_time] * is_about_effort + [study.metric]


def _other_metrics(study: Study) -> list[str]:
    return [name for name in study.metrics if name not in _leading_metrics(study)]


def undrawn(study: Study) -> list[str]:
    return _other_metrics(study)[_MAX_METRICS:]


def _network(study: Study, members: list[int]) -> Plates:
    yield "network", question_figures.network(study)
    yield "network", grid_figures.drops(study, members)


def _details(study: Study, lines: Layout) -> Plates:
    if not study.compares_algorithms or lines.across not in ("case", "condition"):
        yield from (("convergence", plate) for plate in history_figures.convergences(study, lines))
    for metric in _other_metrics(study)[:_MAX_METRICS]:
        yield "metrics", sweep_figures.against_key(study, lines, metric)
    yield from _network(study, in_order(study))


def _sweep(study: Study, question: Sweep) -> Plates:
    if (lines := study.layout) is None:
        yield "lead", history_figures.convergence(study, in_order(study))
        yield from _network(study, in_order(study))
        return
    if study.compares_algorithms:
        yield from (("comparison", plate) for plate in history_figures.races(study))
        if lines.across == "case" and study.settings.conditions:
            # Each algorithm then keeps its colour from figure to figure.
            lines = layout(study, "condition")
    for metric in _leading_metrics(study):
        yield "lead", sweep_figures.against_key(study, lines, metric)
    yield "lead", sweep_figures.bad_share(study, lines)
    yield "lead", grid_figures.heat_map(study, lines)
    yield from _details(study, lines)


def _breaking_point(study: Study, question: BreakingPoint) -> Plates:
    lines = question.layout(study)
    yield "lead", breaking_figure.close_up(study, lines, question.asked.limit)
    yield "lead", sweep_figures.against_key(study, lines, study.metric, question.asked.limit)
    yield "lead", sweep_figures.bad_share(study, lines)
    yield from _details(study, lines)


def _critical(study: Study, question: Critical) -> Plates:
    yield "lead", question_figures.ranking(study, question.what, splits=False)
    yield "lead", question_figures.network(study, question.what)
    yield "lead", question_figures.ranking(study, question.what, splits=True)
    order = [0, *points_of(study, [row for row in study.answer_rows if not row["splits"]][:4])]
    yield "convergence", history_figures.convergence(study, order, "removed")
    yield "network", grid_figures.drops(study, order)


def _sensitivity(study: Study, question: Sensitivity) -> Plates:
    yield "lead", question_figures.indices(study, question.asked.method)
    yield from _network(study, in_order(study)[:12])


_FIGURES: dict[type[Question], Callable[[Study, Any], Plates]] = {
    Sweep: _sweep,
    BreakingPoint: _breaking_point,
    Critical: _critical,
    Sensitivity: _sensitivity,
}
