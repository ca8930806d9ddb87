"""What expires, and when. Time counts from arrival, the `stored` column, so that an old file can be imported."""

from collections.abc import Collection
from typing import NamedTuple

from otelmetrics.config.store import ClickHouseSettings, RetentionSettings
from otelmetrics.model.row import FAILURE_RISK
from otelmetrics.store.archive import IDS_A_QUERY
from otelmetrics.store.database import Database
from otelmetrics.store.engine import on_cluster
from otelmetrics.store.schema import tables_with

# The last two only take older servers' writes.
SPAN_TABLES = ("trace_parts", "trace_words", "call_links", "unread_names", "span_rows", "session_rows")


class Text(NamedTuple):
    """A column that can quote a conversation, in a row that can outlive the spans."""

    table: str
    column: str
    cleared: str  # SQL for the column without that text
    said: str = "0"  # SQL for the text's own time in nanoseconds, if it may be later than its session's start


def _results(column: str) -> str:
    """Our own metrics give names and figures. A plugin may put anything in its reason and details.

    A risk quotes words only where it is learned.
    """
    bare = "(r.metric, r.unit, r.value, r.status, '', r.label, '', r.coverage)"
    textless = f"r.metric IN %(textless)s OR (r.metric, r.label) = ('{FAILURE_RISK}', 'signals')"
    return f"arrayMap(r -> if({textless}, r, {bare}), {column})"


_BEGAN_BEFORE = "live AND start < %(before)s * 1e9"
_TEXTLESS_ALERT = "session_id = '' OR metric IN %(textless)s"
_AGENT = f"(a.agent, {_results('a.results')}, a.path, a.moves, a.latencies, a.shared)"
_SIGNAL = """(s.problem, s.kind, s.subject, trim(concat(s.kind, ' ', s.subject)), s.serious, s.agents,
    s.trace_id, s.span_id, s.first, s.last)"""
_CASE_TEXT = r'"(input|output|expected|context|reason|error|title)":"(?:[^"\\\\]|\\\\.)*"'

TEXT = (
    Text("session_records", "input", "''"),
    Text("session_records", "output", "''", said="end"),
    Text("session_records", "results", _results("results")),
    Text("session_records", "agents", f"arrayMap(a -> {_AGENT}, agents)"),
    Text("session_records", "signals", f"arrayMap(s -> {_SIGNAL}, signals)"),
    Text("span_records", "error", "''", said="start"),
    Text("span_records", "results", _results("results"), said="start"),
    Text("scheduled_rows", "reason", "if(level = 'population' OR status IN ('unknown', 'error'), reason, '')"),
    Text("alert_rows", "message", f"if({_TEXTLESS_ALERT}, message, concat(metric, ' is ', toString(value)))"),
    Text("alert_rows", "details", f"if({_TEXTLESS_ALERT}, details, '{{}}')"),
    Text("run_parts", "data", rf"""if(position = 0, data, replaceRegexpAll(data, '{_CASE_TEXT}', '"\\1":""'))"""),
)


def apply_retention(database: Database, settings: ClickHouseSettings, retention: RetentionSettings) -> None:
    """Has ClickHouse itself remove whole rows."""
    for table in tables_with(database, "stored"):
        if table == "plain_parts":  # its migration gives it a day, which is the least that any setting allows
            continue
        ttl = f"stored + INTERVAL {retention.span_days if table in SPAN_TABLES else retention.row_days} DAY"
        if table == "span_records":  # calls last as long as sessions, or figures by model would lack the older ones
            ttl += f", stored + INTERVAL {retention.span_days} DAY WHERE NOT is_call"
        if database.recall(f"retention {table}") != ttl:
            database.execute(f"ALTER TABLE {table} {on_cluster(settings)} MODIFY TTL {ttl}")
            database.remember(f"retention {table}", ttl)


def clear_expired_text(database: Database, before: float, textless: Collection[str]) -> None:
    """Of the spans that arrived before that time. `textless` are the metrics whose results never quote any."""
    parameters = {"before": int(before), "textless": tuple(textless)}
    has_old = database.column(f"SELECT 1 FROM session_records WHERE {_BEGAN_BEFORE} LIMIT 1", parameters)
    for text in TEXT:
        held = f"{text.column} != {text.cleared}"
        _clear(database, text, f"stored < %(before)s AND {held}", parameters)
        if not has_old:
            continue
        # A row that was written later, as by `recompute`, a judge or a saved run, must not give the text a new life.
        late = f"stored >= %(before)s AND {text.said} < %(before)s * 1e9 AND {held}"
        ids = _sessions_that_lost_spans(database, f"SELECT session_id FROM {text.table} WHERE {late}", parameters)
        for first in range(0, len(ids), IDS_A_QUERY):
            batch = tuple(ids[first : first + IDS_A_QUERY])
            _clear(database, text, f"session_id IN %(ids)s AND {late}", parameters | {"ids": batch})


def _sessions_that_lost_spans(database: Database, among: str, parameters: dict[str, object]) -> list[str]:
    sql = f"""
        WITH used AS (
            SELECT session_id, mark.trace_id AS trace_id FROM session_records FINAL ARRAY JOIN traces AS mark
            WHERE {_BEGAN_BEFORE} AND mark.fingerprint != 0 AND session_id IN ({among}))
        SELECT DISTINCT session_id FROM used WHERE trace_id NOT IN (
            SELECT trace_id FROM trace_parts WHERE stored >= %(before)s AND trace_id IN (SELECT trace_id FROM used))
    """
    return database.column(sql, parameters)


def _clear(database: Database, text: Text, condition: str, parameters: dict[str, object]) -> None:
    if database.column(f"SELECT 1 FROM {text.table} WHERE {condition} LIMIT 1", parameters):
        database.mutate(f"ALTER TABLE {text.table} UPDATE {text.column} = {text.cleared} WHERE {condition}", parameters)
