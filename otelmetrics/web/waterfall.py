"""A session's spans as nested bars on one axis."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from otelmetrics.model.session import Step

IDLE_NANOSECONDS = 10**9  # a shorter gap is drawn as it was


@dataclass(frozen=True)
class Bar:
    step: Step
    left: float | None = None  # percentages; None where the span has no usable times
    width: float = 0


@dataclass(frozen=True)
class Waterfall:
    bars: list[Bar]
    start_ms: float
    end_ms: float
    idle_ms: float  # left out of the whole session


def key(step: Step) -> tuple[str, str]:
    return step.span.trace_id, step.span.span_id


def nested(steps: Sequence[Step]) -> list[Step]:
    """Each step followed by those beneath it."""
    depths = {key(step): step.depth for step in steps}
    children: defaultdict[tuple[str, str] | None, list[Step]] = defaultdict(list)
    for step in reversed(steps):
        parent = step.span.trace_id, step.span.parent_id
        children[parent if depths.get(parent, step.depth) < step.depth else None].append(step)
    ordered, waiting = [], children[None]
    while waiting:
        ordered.append(step := waiting.pop())
        waiting += children.get(key(step), ())
    return ordered


class _BusyClock:
    """Stands still while no span runs, or a user who thinks for a minute would shrink every bar to a line."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._resumed: list[int] = []
        self._skipped: list[int] = []
        busy_until = skipped = 0
        for start, end in sorted((step.span.start, step.span.end) for step in steps if step.span.start):
            if not self._resumed or start - busy_until > IDLE_NANOSECONDS:
                skipped += start - busy_until
                self._resumed.append(start)
                self._skipped.append(skipped)
            busy_until = max(busy_until, end)
        self.idle = skipped - self._skipped[0] if self._skipped else 0

    def at(self, time: int) -> int:
        return time - self._skipped[bisect_right(self._resumed, time) - 1]


def waterfall(steps: Sequence[Step], shown: Sequence[Step]) -> Waterfall:
    """The axis fits the steps that are shown, so a parent whose children go on to the next page is cut short."""
    clock = _BusyClock(steps)
    times = {key(step): (clock.at(step.span.start), clock.at(step.span.end)) for step in shown if step.span.start}
    unfinished = {(step.span.trace_id, step.span.parent_id) for step in steps if key(step) not in times}
    parents = {key(step): (step.span.trace_id, step.span.parent_id) for step in shown}
    for each in reversed(parents):
        if each in unfinished:
            unfinished.add(parents[each])
    first = min((start for start, _ in times.values()), default=0)
    finished = [end for each, (_, end) in times.items() if each not in unfinished]
    last = max([first + 1, *(start for start, _ in times.values()), *(finished or (end for _, end in times.values()))])

    def bar(step: Step) -> Bar:
        if key(step) not in times:
            return Bar(step)
        left, right = (100 * (min(time, last) - first) / (last - first) for time in times[key(step)])
        return Bar(step, left, right - left)

    return Waterfall(list(map(bar, shown)), first / 1e6, last / 1e6, clock.idle / 1e6)
