"""`contextlib.contextmanager`, for blocks in which the user's code may raise.

The standard one assigns to the `__traceback__` of an error that passes, which a frozen dataclass refuses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, wraps
from types import TracebackType
from typing import Any, Generic, ParamSpec, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
T = TypeVar("T")


class Block(Generic[T]):
    """For a `with` statement, or to decorate a function."""

    def __init__(self, start: Callable[[], Any]) -> None:
        self._start = start

    def __call__(self, function: F) -> F:
        @wraps(function)
        def within(*args: Any, **kwargs: Any) -> Any:
            with Block(self._start):
                return function(*args, **kwargs)

        return cast(F, within)

    def __enter__(self) -> T:
        self._steps = self._start()
        return next(self._steps)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            next(self._steps, None)
            return
        try:
            self._steps.throw(error)
        except BaseException as raised:
            # A generator turns a StopIteration into a RuntimeError.
            is_turned = isinstance(error, StopIteration) and type(raised) is RuntimeError
            if raised is not error and not is_turned:
                raise
        error.with_traceback(traceback)


def contextmanager(function: Callable[P, Iterator[T]]) -> Callable[P, Block[T]]:
    """The generator may raise another error in place of the block's, but cannot swallow it."""

    @wraps(function)
    def enter(*args: P.args, **kwargs: P.kwargs) -> Block[T]:
        return Block(partial(function, *args, **kwargs))

    return enter
