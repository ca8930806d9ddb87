"""Finds failures that were tried again unchanged."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct


class Streak(Struct):
    """Calls are given by their place in the input."""

    longest: list[int]
    first_over: int | None  # the first call that took any streak over the threshold
    certain: bool  # false where failures without arguments could make a longer one


def longest_streak(calls: Iterable[tuple[str, str, bool]], threshold: int = 3) -> Streak:
    """Over (tool, arguments or their hash, failed), with "" for arguments that were not recorded.

    A streak is the failures of one tool with equal arguments, and only its success ends it. Other calls in between do
    not, or parallel retries would hide each other.
    """
    running: dict[tuple[str, str], list[int]] = {}
    longest: list[int] = []
    first_over = None
    failures: list[str] = []
    unrecorded: set[str] = set()
    for place, (tool, arguments, failed) in enumerate(calls):
        if not failed:
            running.pop((tool, arguments), None)
            continue
        failures.append(tool)
        if not arguments:
            unrecorded.add(tool)
            continue
        streak = running.setdefault((tool, arguments), [])
        streak.append(place)
        if len(streak) > len(longest):
            longest = streak
        if len(streak) > threshold and first_over is None:
            first_over = place
    possible = max(Counter(tool for tool in failures if tool in unrecorded).values()) if unrecorded else 0
    return Streak(longest, first_over, possible <= len(longest))
