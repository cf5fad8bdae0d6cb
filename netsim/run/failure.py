"""What a failed run says about itself, and the replay that fills in what an untraced run did not keep."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace

from netsim.core.blocks import contextmanager
from netsim.core.description import printable, shortened
from netsim.core.journal import MOST_TOLD
from netsim.core.notebook import Notebook
from netsim.core.time import NEVER
from netsim.core.words import listed
from netsim.kernel.events import Event, EventLog, read_journal
from netsim.network.ledger import Trace
from netsim.run.choice import MACHINE_ENGINES
from netsim.run.stamps import IS_MUTED

SHOWN_EVENTS = 20
_WATCHED = 50_000
"""The replay of a long run is on SimPy for about this many messages, at its end."""
KEY = "netsim_failure"
_LONGEST_MESSAGE = 2000
# These would crowd out the events that tell more.
_DULL = "set_timer", "cancel_timer"

_REPLAYING: ContextVar[Failure | None] = ContextVar("netsim_replaying", default=None)


@dataclass(frozen=True)
class Failure:
    """Why a run failed. `str` of it is the whole explanation."""

    error_type: str
    message: str
    seed: int
    replication: int
    time: float
    node: int | None
    events: EventLog
    sent: int
    """The number of messages until the run stopped."""
    stopped_at: float
    """Later than `time` if nothing awaited the task that failed."""
    leeway: float = 0.0
    """How much sooner Python may fail, since compiled code can take a slot's messages in another order."""
    command: str = ""
    remark: str = ""

    @property
    def error(self) -> str:
        return f"{self.error_type}: {self.message}" if self.message else self.error_type

    @property
    def headline(self) -> str:
        replication = f", replication {self.replication}," * bool(self.replication)
        node = "" if self.node is None else f", on node {printable(self.events.nodes[self.node])}"
        time = f"{self.time:.9f}".rstrip("0").rstrip(".")
        return f"Failed with seed {self.seed}{replication} at {time} s of simulated time{node}."

    @property
    def story(self) -> str:
        """The last events, and how to see them again."""
        log, lines = self.events, []
        if in_force := [each.text for each in log.faults if each.until is None]:
            lines.append(f"Faults in force: {printable(listed(in_force, 8))}")
        if last := [each for each in log[-50 * SHOWN_EVENTS : -1] if each.kind not in _DULL][-SHOWN_EVENTS:]:
            lines += ["The last events:", *map(log.line, last)]
        repeat = f"To repeat it: {self.command}" if self.command else ""
        return "\n".join(filter(None, [*lines, self.remark or log.gaps, repeat]))

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.error, self.headline, self.story]))

    def attach_to(self, error: BaseException) -> None:
        """As a note too, which a traceback shows. It takes the place of an earlier one."""
        if KEY in vars(error):
            vars(error)[KEY].remove_note_from(error)
        vars(error).update({KEY: self, "__notes__": [*vars(error).get("__notes__", ()), self._note]})

    def remove_note_from(self, error: BaseException) -> None:
        own = self._note
        vars(error)["__notes__"] = [note for note in vars(error).get("__notes__", ()) if note != own]

    @property
    def _note(self) -> str:
        return f"{self.headline}\n{self.story}".rstrip()


def witnessed(
    error: BaseException,
    notebook: Notebook,
    trace: Trace | None,
    sent: int,
    seed: int,
    replication: int,
    leeway: float,
) -> Failure:
    scene = notebook.scene_of(error)
    cause, node, page = scene.error, scene.node, scene.page
    name, time = type(cause).__name__, page.time / 1e9
    try:
        message = shortened(str(cause), _LONGEST_MESSAGE)
    except Exception:
        message = ""
    log = read_journal(notebook.topology, page, seed, replication, trace)
    if leeway and trace is None:
        log.gaps += " That may also show another node failing sooner in this slot."
    log.events.append(Event(time, "failure", node, label=name, text=message))
    return Failure(name, message, seed, replication, time, node, log, sent, notebook.clock.now / 1e9, leeway)


def failure_of(error: BaseException | None) -> Failure | None:
    """The Failure that an error carries, or one that caused it."""
    seen = set()
    while error is not None and id(error) not in seen:
        if KEY in vars(error):
            return vars(error)[KEY]
        seen.add(id(error))
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return None


def explain(
    error: BaseException, again: Callable[[], object] | None = None, command: str = ""
) -> Failure | None:
    """Why the run that raised this error failed, or None if no run did.

    If that run was not traced, `again` may be a function that runs it anew. It is called with a trace forced
    on and its output hidden, to get every event. Whatever else it does, such as write files, is done twice.
    """
    if (failure := failure_of(error)) is None:
        return None
    if again is not None and failure.events.gaps:
        failure = copy_context().run(_replayed, failure, again)
    return replace(failure, command=command or failure.command)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide what a run prints and logs."""
    token = IS_MUTED.set(True)
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        IS_MUTED.reset(token)


def _replayed(failure: Failure, again: Callable[[], object]) -> Failure:
    _REPLAYING.set(failure)
    try:
        with quietly():
            again()
        outcome = "did not fail"
    except Exception as error:
        if (twin := failure_of(error)) is not None and _is_the_same(twin, failure):
            too_long = f"The run sent {failure.sent:,} messages, too many to keep. These are its last events."
            return replace(twin, remark=too_long * (failure.sent > MOST_TOLD))
        outcome = f"ended with {type(error).__name__}" + (f" at {twin.time:g} s" if twin else "")
    cause = "So either compiled code is stricter here than Python, or" if failure.leeway else "So"
    return replace(
        failure,
        remark=f"A replay with the same seed differed: it {outcome}. {cause} the run depends on something "
        "besides its seed, such as a file, the wall clock, or the order of a set of strings. These events "
        "are those that the first run kept.",
    )


def plan_for_replay(engine: str, trace: bool) -> tuple[str, bool, int]:
    """A new run's engine and trace, which a replay overrules, and the time from which it must be on SimPy."""
    if (failure := _REPLAYING.get()) is None:
        return engine, trace, NEVER
    engine = "auto" if engine in MACHINE_ENGINES else engine
    if failure.sent <= MOST_TOLD or engine == "live":
        return engine, True, NEVER
    return engine, False, int(failure.time * 1e9 * (1 - _WATCHED / failure.sent)) - 1


def _is_the_same(twin: Failure, first: Failure) -> bool:
    """The message does not count, since it may hold an address."""
    if (twin.error_type, twin.seed, twin.replication) != (first.error_type, first.seed, first.replication):
        return False
    if first.leeway:
        return abs(first.stopped_at - twin.stopped_at) <= first.leeway
    return (twin.stopped_at, twin.sent) == (first.stopped_at, first.sent)
