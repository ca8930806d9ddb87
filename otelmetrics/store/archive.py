"""The store as the session buffer's state: spans in, look-ups, and revisions out."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from typing import TypeVar

from msgspec import Struct, json

from otelmetrics.model.archive import CallLink, Revision, StoredPart, retracted
from otelmetrics.model.records import SessionRecord, SessionState, SpanRecord
from otelmetrics.model.row import Row
from otelmetrics.store.database import Database, columns
from otelmetrics.store.scheduled import select_scheduled, write_scheduled
from otelmetrics.store.schema import tables_with

T = TypeVar("T", bound=Struct)
IDS_A_QUERY = 20_000


class _PartId(Struct, gc=False):
    trace_id: str
    part: int
    in_session: bool


class _PartData(Struct, gc=False):
    part: int
    data: str


class _Id(Struct, gc=False):
    id: str


class StoreArchive:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, parts: list[StoredPart], links: list[CallLink]) -> None:
        self._database.insert("call_links", links)
        self._database.insert("trace_parts", parts)

    def part_ids(self, trace_ids: Collection[str]) -> dict[str, set[int]]:
        ids, in_session = defaultdict(set), set()
        for found in self._find(_PartId, "trace_parts", "trace_id", trace_ids):
            ids[found.trace_id].add(found.part)
            if found.in_session:
                in_session.add(found.trace_id)
        return {trace_id: ids[trace_id] for trace_id in in_session}

    def parts(self, trace_ids: Collection[str]) -> Iterator[tuple[int, str]]:
        return ((found.part, found.data) for found in self._find(_PartData, "trace_parts", "trace_id", trace_ids))

    def links(self, keys: Collection[int]) -> list[CallLink]:
        return list(self._find(CallLink, "call_links", "key", keys))

    def states(self, session_ids: Collection[str]) -> list[SessionState]:
        return list(self._find(SessionState, "session_rows FINAL", "session_id", session_ids))

    def deleted(self, ids: Collection[str]) -> set[str]:
        return {found.id for found in self._find(_Id, "deletions", "id", ids)}

    def session_records(self, session_ids: Collection[str]) -> list[SessionRecord]:
        return list(self._find(SessionRecord, "session_rows FINAL", "session_id", session_ids))

    def span_records(self, trace_ids: Collection[str]) -> list[SpanRecord]:
        return list(self._find(SpanRecord, "span_rows FINAL", "trace_id", trace_ids))

    def judged_rows(self, session_ids: Collection[str]) -> list[Row]:
        if not session_ids:
            return []
        condition = "level != 'population' AND session_id IN %(ids)s"
        return select_scheduled(self._database, condition, {"ids": tuple(session_ids)})

    def mark_deleted(self, ids: Collection[str]) -> None:
        self._database.insert("deletions", [_Id(each) for each in ids])

    def write(self, revision: Revision) -> None:
        """Session records go last: until they are written, the sweep sees their traces as work to do."""
        self._database.insert("span_rows", revision.spans)
        write_scheduled(self._database, [retracted(row, revision.number) for row in revision.orphans])
        self.mark_deleted(revision.erased_traces)
        self._erase("trace_id", revision.erased_traces)
        # A deleted session stays listed until the end, so that a deletion which was cut short can be asked for again.
        kept = [record for record in revision.sessions if record.session_id not in revision.erased_sessions]
        self._database.insert("session_rows", kept)
        self._erase("session_id", revision.erased_sessions)

    def _erase(self, column: str, ids: set[str]) -> None:
        """Rewrites the files that hold the rows, where a plain DELETE would only hide them."""
        if ids:
            for table in tables_with(self._database, column):
                self._database.execute(f"ALTER TABLE {table} DELETE WHERE {column} IN %(ids)s", {"ids": tuple(ids)})

    def _find(self, record: type[T], table: str, key: str, ids: Collection[object]) -> Iterator[T]:
        # ClickHouse reads a JSON list three times faster than a list of literals. `key` leads the table's sorting key,
        # so filtering by it before FINAL is safe.
        listed = f"JSONExtract(%(ids)s, 'Array({'UInt64' if key == 'key' else 'String'})')"
        sql = f"SELECT {columns(record)} FROM {table} PREWHERE {key} IN {listed}"
        remaining = iter(ids)
        while batch := tuple(islice(remaining, IDS_A_QUERY)):
            yield from self._database.select(record, sql, {"ids": json.encode(batch).decode()})
