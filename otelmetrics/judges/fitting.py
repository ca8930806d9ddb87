"""Fits entries into the judge's context, and says what that took."""

import re
from bisect import bisect_right
from collections.abc import Callable

from msgspec import json

from otelmetrics.judges.errors import TooLong
from otelmetrics.judges.evidence import Entry

SHORTEST = 300  # characters. Sooner than cut a text further, whole entries go.
_CUT_ON_ARRIVAL = re.compile(r"\[cut: (\d{1,15}) more characters\]$")


def cut_on_arrival(text: str) -> int:
    """How many of its characters were never stored."""
    return int(mark[1]) if (mark := _CUT_ON_ARRIVAL.search(text[-50:])) else 0


def fit(entries: list[Entry], room: int) -> tuple[list[Entry], int]:
    """At most `room` bytes of JSON, and how many characters the judge will not see.

    The longest texts lose their middles, and then the conversation loses its own. The request and the last answer
    keep the most.
    """
    lost = sum(cut_on_arrival(text) for entry in entries for text in entry.values())
    if len(json.encode(entries)) <= room:
        return entries, lost

    roles = [entry["role"] for entry in entries]
    request = [place for place, role in enumerate(roles) if role == "user"][:1]
    answer = [place for place, role in enumerate(roles) if role == "assistant"][-1:]
    vital = {*request, *answer}

    def shortened(length: int, ends: int, vital_length: int) -> tuple[list[Entry], int]:
        places = sorted({*range(len(entries))[:ends], *range(len(entries))[-ends:], *vital})
        kept: list[Entry] = []
        shown = 0
        for before, place in zip([-1, *places], places, strict=False):
            if place > before + 1:
                kept.append({"role": "gap", "text": f"[{place - before - 1} entries left out]"})
            limit = max(length, vital_length) if place in vital else length
            kept.append({name: _clip(text, limit) for name, text in entries[place].items()})
            shown += sum(min(len(text), limit) for text in entries[place].values())
        return kept, shown

    def most(choices: range, build: Callable[[int], tuple[list[Entry], int]], limit: int) -> int | None:
        fitting = bisect_right(choices, limit, key=lambda choice: len(json.encode(build(choice)[0])))
        return choices[fitting - 1] if fitting else None

    lengths = range(SHORTEST, max(room, SHORTEST) + 1)
    vital_length = most(lengths, lambda each: shortened(SHORTEST, 1, each), room // 2) or SHORTEST
    ends = most(range(1, min(len(entries), room) + 1), lambda each: shortened(SHORTEST, each, vital_length), room)
    if ends is None:
        raise TooLong
    length = most(lengths, lambda each: shortened(each, ends, vital_length), room) or SHORTEST
    kept, shown = shortened(length, ends, vital_length)
    return kept, lost + sum(len(text) for entry in entries for text in entry.values()) - shown


def _clip(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return f"{text[: length - length // 2]}[{len(text) - length} characters left out]{text[-(length // 2) :]}"
