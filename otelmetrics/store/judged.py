"""Which sessions are for the judge, and which it has dealt with."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct

from otelmetrics.config.judge import JudgeSettings
from otelmetrics.store.database import Database

WATERMARK = "judge watermark"
MARGIN_SECONDS = 120  # a row is stamped when its insert starts, and is seen when that ends
BUCKETS = 1_000_000


class Judged(Struct):
    session_id: str
    revision: int
    content: str = ""  # a hash of what the judge was shown


class _Waiting(Struct):
    session_id: str
    revision: int
    arrival: int


class Backlog:
    """Closed sessions that the judge has not seen in their latest revision. A restart loses none."""

    def __init__(self, database: Database, settings: JudgeSettings) -> None:
        self._database = database
        self._settings = settings
        self._since = self._saved = int(database.recall(WATERMARK) or 0)

    def next(self, limit: int) -> dict[str, int]:
        """Revisions by session id, the longest waiting first. One that was judged and is no more is among them."""
        (now,) = self._database.column("SELECT toUnixTimestamp(now())")
        self._since = self._since or now - MARGIN_SECONDS  # history is for `recompute`
        chosen, parameters = _choice(self._settings)
        recent = "SELECT session_id FROM session_rows WHERE stored >= toDateTime(%(since)s) AND final"
        sql = f"""
            WITH seen AS (SELECT session_id, revision FROM judged_sessions WHERE session_id IN ({recent}))
            SELECT session_id, revision, toUnixTimestamp(stored) AS arrival FROM session_rows FINAL
            WHERE session_id IN ({recent}) AND final AND (session_id, revision) NOT IN seen
                AND (live AND ({chosen}) OR session_id IN (SELECT session_id FROM seen))
            ORDER BY arrival, session_id LIMIT %(limit)s"""
        parameters |= {"since": self._since, "limit": limit}
        waiting = (
            self._database.select(_Waiting, sql, parameters)
            if self._database.column(f"{recent} LIMIT 1", parameters)
            else []
        )
        self._since = max(self._since, min([now - MARGIN_SECONDS, *(each.arrival for each in waiting)]))
        if self._since - self._saved > MARGIN_SECONDS:
            self._database.remember(WATERMARK, str(self._since))
            self._saved = self._since
        return {each.session_id: each.revision for each in waiting}


def chosen_among(database: Database, settings: JudgeSettings, session_ids: Collection[str]) -> dict[str, int]:
    """Revisions by session id."""
    chosen, parameters = _choice(settings)
    sql = f"""
        SELECT session_id, revision FROM session_rows FINAL
        WHERE session_id IN %(ids)s AND live AND final AND ({chosen}) ORDER BY session_id"""
    found = database.select(Judged, sql, parameters | {"ids": tuple(session_ids)})
    return {each.session_id: each.revision for each in found}


def judged_contents(database: Database, session_ids: Collection[str]) -> dict[str, str]:
    sql = "SELECT session_id, revision, content FROM judged_sessions FINAL WHERE session_id IN %(ids)s"
    return {each.session_id: each.content for each in database.select(Judged, sql, {"ids": tuple(session_ids)})}


def mark_judged(database: Database, marks: Sequence[Judged]) -> None:
    database.insert("judged_sessions", marks)


def erase_judged(database: Database, session_ids: Collection[str]) -> None:
    for table in ("scheduled_rows", "judged_sessions"):
        database.execute(f"ALTER TABLE {table} DELETE WHERE session_id IN %(ids)s", {"ids": tuple(session_ids)})


def _choice(settings: JudgeSettings) -> tuple[str, dict[str, Any]]:
    conditions = [f"modulo(xxh3(session_id), {BUCKETS}) < %(sampled)s"]
    parameters: dict[str, Any] = {"sampled": round(settings.sample * BUCKETS)}
    for place, (metric, limit) in enumerate(settings.always_above.items()):
        conditions.append(f"mapContains(values, %(metric{place})s) AND values[%(metric{place})s] > %(limit{place})s")
        parameters |= {f"metric{place}": metric, f"limit{place}": limit}
    return " OR ".join(conditions), parameters
