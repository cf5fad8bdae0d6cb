"""What every question offers to the runner, the tables and the report."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

from netsim.study.evidence import Evidence, Row
from netsim.study.plan import Plan, Point
from netsim.study.series import Layout
from netsim.study.settings import StudySettings
from netsim.study.wording import Table


class Question(ABC):
    key: ClassVar[str]
    """The key of `[study]` that asks it."""
    excludes: ClassVar[tuple[str, ...]] = ()
    """The keys of `[study]` that do not go with it."""
    statistic: ClassVar[str | None] = None
    """What the report leads with, if the question decides that."""
    refines: ClassVar[bool] = False
    """Whether `refine` may add points."""

    def __init__(self, settings: StudySettings) -> None:
        self.settings = settings

    @abstractmethod
    def begin(self, plan: Plan) -> None:
        """Add the first points."""

    def refine(self, plan: Plan, study: Evidence) -> bool:
        """Add the points that the runs so far call for. False once there are none."""
        return False

    def points(self, planned: list[Point]) -> list[Point]:
        """The points to report, of those that were planned."""
        return planned

    def layout(self, study: Evidence) -> Layout | None:
        """How the points line up along one key, if they do."""
        return None

    def answer(self, study: Evidence) -> list[Row]:
        """The rows of `answer.csv`, once the study is complete."""
        return []

    @abstractmethod
    def findings(self, study: Evidence, answer: list[Row]) -> list[str]:
        """The answer in sentences."""

    def tables(self, study: Evidence, answer: list[Row]) -> list[Table]:
        """An answer that has rows, for people to read."""
        return []
