"""The traces that are held in memory, each with the ids of the stored parts that it was built from."""

from collections.abc import Collection, Iterable
from functools import reduce
from operator import xor

from otelmetrics.model.archive import Archive
from otelmetrics.model.records import TraceMark
from otelmetrics.model.span import Part, decode_part
from otelmetrics.sessions.trace import Trace

# Memory beyond the stored bytes: Python's objects, the resolved calls and the last rows.
BYTES_A_SPAN = 2500
BYTES_A_TRACE = 12_000
BYTES_WHEN_EMPTY = 1000


class HeldTrace:
    __slots__ = ("parts", "session_id", "size", "trace")

    def __init__(self, trace_id: str) -> None:
        self.trace = Trace(trace_id)
        self.parts: set[int] = set()
        self.session_id = ""  # where it was last placed
        self.size = BYTES_WHEN_EMPTY

    @property
    def mark(self) -> TraceMark:
        return TraceMark(self.trace.id, reduce(xor, self.parts), len(self.parts))


class TraceCache:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._held: dict[str, HeldTrace] = {}
        self.size = 0

    def __contains__(self, trace_id: str) -> bool:
        return trace_id in self._held

    def add(self, part_id: int, part: Part, size: int) -> HeldTrace:
        held = self._held.get(part.trace_id)
        if held is None:
            held = self._held[part.trace_id] = HeldTrace(part.trace_id)
            self.size += held.size
        if part_id not in held.parts:
            size += BYTES_A_SPAN * len(part.spans) + (0 if held.parts else BYTES_A_TRACE - BYTES_WHEN_EMPTY)
            held.parts.add(part_id)
            held.trace.add(part)
            held.size += size
            self.size += size
        return held

    def complete(self, trace_ids: Collection[str]) -> list[HeldTrace]:
        """The traces with all that the store has of them, which another replica may have put there."""
        stored = self._archive.part_ids(trace_ids)
        behind = [each for each, parts in stored.items() if each not in self._held or parts - self._held[each].parts]
        for part_id, data in self._archive.parts(behind):
            self.add(part_id, decode_part(data), len(data))
        return [held for each in trace_ids if (held := self._held.get(each)) and held.parts]

    def empty(self, trace_ids: Iterable[str]) -> None:
        """Keeps only which session each is in."""
        for each in trace_ids:
            if (held := self._held.get(each)) and held.parts:
                self.size -= held.size - BYTES_WHEN_EMPTY
                held.trace, held.parts, held.size = Trace(each), set(), BYTES_WHEN_EMPTY

    def size_of(self, trace_ids: Iterable[str]) -> int:
        return sum(self._held[each].size for each in trace_ids if each in self._held)

    def drop(self, trace_ids: Iterable[str]) -> None:
        for each in trace_ids:
            if held := self._held.pop(each, None):
                self.size -= held.size
