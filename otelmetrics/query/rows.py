"""Reads current rows in pages, each served by a table's primary key."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from otelmetrics.model.records import DAY, HOUR, SessionRecord, SpanRecord
from otelmetrics.model.row import Level, Row
from otelmetrics.query.dataset import Dataset
from otelmetrics.query.paging import decode_cursor, encode_cursor, flat_conditions
from otelmetrics.query.scope import Scope
from otelmetrics.query.terms import EVERYTHING, Query
from otelmetrics.store.records import select_records
from otelmetrics.store.scheduled import select_scheduled, subject

Key = tuple[int, str, str]  # a record's, in its table
Position = tuple[int, Key, tuple[str, str]]  # a row's table, its record's key, and its place in the record
Records = list[tuple[Key, Iterator[Row]]]

START: Position = (0, (0, "", ""), ("", ""))
RECORDS_A_QUERY = 2000
_IN_NO_ROW = dict.fromkeys(("input", "output"), "''") | dict.fromkeys(("traces", "path", "moves", "signals"), "[]")


@dataclass(frozen=True)
class RowQuery:
    query: Query = EVERYTHING
    level: Level | None = None
    metric: str | None = None
    agent: str | None = None  # the row's own, where the condition `agent` selects whole sessions

    def allows(self, row: Row) -> bool:
        return self.level in (None, row.level) and self.agent in (None, row.agent)


def read_rows(dataset: Dataset, wanted: RowQuery) -> Iterator[Row]:
    return (row for _, row in _scan(dataset, wanted, START))


def page_rows(dataset: Dataset, wanted: RowQuery, limit: int, cursor: str | None) -> tuple[list[Row], str | None]:
    after = decode_cursor(cursor, Position) if cursor else START
    page = list(islice(_scan(dataset, wanted, after), limit + 1))
    return [row for _, row in page[:limit]], encode_cursor(page[limit - 1][0]) if len(page) > limit else None


def _scan(dataset: Dataset, wanted: RowQuery, after: Position) -> Iterator[tuple[Position, Row]]:
    for table, fetch in list(enumerate((_span_rows, _session_rows, _scheduled_rows)))[after[0] :]:
        key, comparison = (after if table == after[0] else START)[1], ">="
        while True:
            records = fetch(dataset, wanted, key, comparison)
            for key, rows in records:
                for row in sorted(filter(wanted.allows, rows), key=_place):
                    if (position := (table, key, _place(row))) > after:
                        yield position, row
            if len(records) < RECORDS_A_QUERY:
                break
            comparison = ">"


def _place(row: Row) -> tuple[str, str]:
    return row.agent if row.level == "agent" else "", row.metric


def _span_rows(dataset: Dataset, wanted: RowQuery, key: Key, comparison: str) -> Records:
    if wanted.level not in (None, "span"):
        return []
    scope = Scope(dataset, wanted.query.having(agent=wanted.agent), "span")
    hour = f"toDateTime({key[0] * 3600}, 'UTC')"
    clauses = _following(
        scope, {"toStartOfHour(time)": hour, "trace_id": scope.bind(key[1]), "span_id": scope.bind(key[2])}, comparison
    )
    results = _wanted_of("r.results", scope, wanted)
    found = select_records(dataset.database, SpanRecord, clauses, scope.parameters, results=results)
    return [((each.start // HOUR, each.trace_id, each.span_id), each.rows()) for each in found]


def _session_rows(dataset: Dataset, wanted: RowQuery, key: Key, comparison: str) -> Records:
    if wanted.level not in (None, "session", "agent"):
        return []
    scope = Scope(dataset, wanted.query)
    clauses = _following(scope, {"toDate(time)": f"toDate(0) + {key[0]}", "session_id": scope.bind(key[1])}, comparison)
    own, shared = (_wanted_of(each, scope, wanted) for each in ("its.results", "arraySlice(r.results, 1, its.shared)"))
    agents = f"arrayMap(its -> (its.agent, {own}, [], [], [], length({shared})), r.agents)"
    narrowed = {
        "results": _wanted_of("r.results", scope, wanted),
        "agents": "[]" if wanted.level == "session" else agents,
    }
    found = select_records(dataset.database, SessionRecord, clauses, scope.parameters, **_IN_NO_ROW, **narrowed)
    return [((each.end // DAY, each.session_id, ""), each.rows()) for each in found]


def _wanted_of(results: str, scope: Scope, wanted: RowQuery) -> str:
    """One metric is a small part of a record, and decoding the rest would take most of the time."""
    if wanted.metric is None:
        return results
    return f"arrayFilter(one -> one.metric = {scope.bind(wanted.metric)}, {results})"


def _following(scope: Scope, key: dict[str, str], comparison: str) -> str:
    """Spelt out, since a comparison of tuples does not use the index."""
    *leading, (column, value) = key.items()
    after = f"{column} {comparison} {value}"
    for column, value in reversed(leading):
        after = f"{column} > {value} OR {column} = {value} AND ({after})"
    return f"{scope.clauses(after)} ORDER BY {', '.join(key)} LIMIT {RECORDS_A_QUERY}"


def _scheduled_rows(dataset: Dataset, wanted: RowQuery, key: Key, comparison: str) -> Records:
    scope = Scope(dataset, wanted.query)
    equal: dict[str, Any] = {"level": wanted.level, "metric": wanted.metric, "agent": wanted.agent}
    conditions = [f"{name} = {scope.bind(value)}" for name, value in equal.items() if value is not None]
    conditions += [*flat_conditions(scope), f"(level, subject) {comparison} {scope.bind(key[1:])}"]
    tail = f"ORDER BY level, subject LIMIT {RECORDS_A_QUERY}"
    rows = select_scheduled(dataset.database, " AND ".join(conditions), scope.parameters, tail)
    return [((0, row.level, subject(row)), iter([row])) for row in rows]
