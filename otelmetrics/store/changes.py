"""Tells scheduled work that nothing has changed, for far less than doing it again."""

from datetime import datetime

from otelmetrics.store.database import Database

_MARK = """SELECT toString((
    (SELECT (count(), sum(revision)) FROM session_records FINAL WHERE time >= fromUnixTimestamp64Micro(%(since)s)),
    (SELECT (count(), max(stored)) FROM outcome_rows),
    (SELECT (count(), max(revision)) FROM scheduled_rows WHERE level != 'population'),
    (SELECT max(changed) FROM problem_states), (SELECT max(time) FROM deletions)))"""


def store_mark(database: Database, since: datetime) -> str:
    """It changes with whatever can change the figures or problems of the sessions since that time."""
    return str(database.column(_MARK, {"since": round(since.timestamp() * 1e6)}))
