"""The questions that a study can ask, each in a file of its own."""

from __future__ import annotations

from netsim.core.settings import SettingError
from netsim.study.questions.breaking_point import BreakingPoint
from netsim.study.questions.critical import Critical
from netsim.study.questions.question import Question
from netsim.study.questions.sensitivity import Sensitivity
from netsim.study.questions.sweep import Sweep
from netsim.study.settings import StudySettings

_QUESTIONS: tuple[type[Question], ...] = (Critical, Sensitivity, BreakingPoint)


def question_of(settings: StudySettings) -> Question:
    """What a `[study]` table asks. One that names no question is a sweep, if only of one point."""
    question = next((each for each in _QUESTIONS if settings.gives(each.key)), Sweep)
    others = list(filter(settings.gives, question.excludes))
    others += ["conditions"] * ("cases" in question.excludes and settings.gives("conditions"))
    for other in others + ["tune"] * (bool(settings.tuned_keys) and question is not Sweep):
        raise SettingError((other,), f"this does not go with {question.key}; make it a study of its own")
    return question(settings)
