"""Keeps a slow plugin from holding up the stream, which every app shares."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from math import inf
from typing import Any, Generic, TypeVar

from otelmetrics.health import SLOW_PLUGINS

log = logging.getLogger(__name__)
T = TypeVar("T")

PERIOD_SECONDS = 10
REST_SECONDS = 60
REST_TIMES = 10  # what it took, if that is longer
LOOK_SECONDS = 0.1


class TooSlow(Exception):
    pass


class _LeftBehind(BaseException):
    """Ends a thread whose work has been done again without it."""


class Budgeted(Generic[T]):
    """A plugin's function, which rests for a while once it has taken over `seconds` in one period."""

    def __init__(self, name: str, function: Callable[[object, object], T], seconds: float) -> None:
        self._name, self._function, self._seconds = name, function, seconds
        self._period_ends = self._rest_ends = -inf
        self._spent = 0.0
        self._called = inf  # when the call that is under way began
        self._deciding = threading.Lock()
        self._rests = SLOW_PLUGINS.labels(name)

    def __call__(self, subject: object, context: object) -> T:
        started = time.monotonic()
        if started < self._rest_ends:
            raise TooSlow(f"set aside for a while, as it took over metrics.plugin_seconds ({self._seconds:g} s)")
        if started >= self._period_ends:
            self._period_ends, self._spent = started + PERIOD_SECONDS, 0
        self._called = started
        try:
            return self._function(subject, context)
        finally:
            self._called = inf
            self._spent += time.monotonic() - started
            if self._spent > self._seconds:
                self._rest()

    def leave_if_stuck(self) -> bool:
        """A call cannot be interrupted. So no other is made until it returns, and its thread then ends."""
        with self._deciding:
            if is_stuck := self._rest_ends < inf and time.monotonic() - self._called > self._seconds:
                self._set_aside(inf, "until that call returns")
        return is_stuck

    def _rest(self) -> None:
        with self._deciding:
            was_left, rest = self._rest_ends == inf, max(REST_SECONDS, REST_TIMES * self._spent)
            self._set_aside(rest, f"for {rest:.0f} s")
        if was_left:
            raise _LeftBehind

    def _set_aside(self, seconds: float, how_long: str) -> None:
        self._rest_ends = time.monotonic() + seconds
        self._rests.inc()
        log.warning(
            "The plugin's %s took over metrics.plugin_seconds, and is set aside %s. "
            "`otelmetrics recompute` gives what is missed meanwhile.",
            *(self._name, how_long),
        )


def watching(plugins: list[Budgeted[Any]], work: Callable[[], T]) -> T:
    """Does work that calls them, and begins it again without any that gets stuck. It must be safe to repeat."""
    while plugins:
        outcome: Future[T] = Future()
        threading.Thread(target=_settle, args=(outcome, work), name="plugins", daemon=True).start()
        while not any(each.leave_if_stuck() for each in plugins):
            if wait([outcome], LOOK_SECONDS).done:
                return outcome.result()
    return work()


def _settle(outcome: Future[T], work: Callable[[], T]) -> None:
    try:
        outcome.set_result(work())
    except BaseException as error:
        outcome.set_exception(error)
