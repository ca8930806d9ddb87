from collections.abc import Collection

from otelmetrics.store.database import Database


def live_sessions(database: Database, session_ids: Collection[str]) -> set[str]:
    """Those of the sessions that have rows in the store."""
    sql = "SELECT session_id FROM session_rows FINAL WHERE session_id IN %(ids)s AND live"
    return set(database.column(sql, {"ids": tuple(session_ids)}))
