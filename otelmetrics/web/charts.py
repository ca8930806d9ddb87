"""The axes of the charts."""

from dataclasses import dataclass
from datetime import UTC, datetime
from math import ceil, floor, log10

DAY = 86_400
MAX_SLOTS = 32
_STEPS = (60, 120, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)


@dataclass(frozen=True)
class TimeAxis:
    """`count` slots of `step` seconds."""

    start: int
    step: int
    count: int

    def edge(self, place: int) -> datetime:
        """Where a slot begins, counting from 0."""
        return datetime.fromtimestamp(self.start + place * self.step, UTC)

    def label(self, place: int) -> str:
        time, length = self.edge(place), self.step * self.count
        if length <= 1.1 * DAY:
            return f"{time:%H:%M}"
        return f"{time:%b %Y}" if length > 365 * DAY else f"{time.day} {time:%b}"


def time_axis(first: float, last: float) -> TimeAxis:
    """Round slots that cover both times, which are in seconds."""
    first = min(first, last - 15 * _STEPS[0])
    least = (last - first) / (MAX_SLOTS - 2)
    step = next((step for step in _STEPS if step >= least), ceil(least / DAY) * DAY)
    start = floor(first / step) * step
    return TimeAxis(start, step, floor((last - start) / step) + 1)


def round_up(value: float) -> float:
    """The top of a scale."""
    if value <= 0:
        return 1
    power = 10.0 ** floor(log10(value))
    return next(factor * power for factor in (1, 2, 3, 4, 5, 6, 8, 10, 20) if factor * power >= value)
