"""What really happened in a session, from the user's own systems or from an evaluation event."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct

from otelmetrics.store.database import Database

OUTCOMES_AN_INSERT = 100_000
SUCCESS_WORDS = ("true", "yes", "pass", "passed", "success", "succeeded", "correct")
FAILURE_WORDS = ("false", "no", "fail", "failed", "failure", "incorrect")

# With this joined to `session_rows`, SUCCESS is 1, 0 or NULL. Hashes keep a million outcomes small.
JOIN_OUTCOMES = """
    LEFT JOIN (
        SELECT cityHash64(session_id) AS told_id, toNullable(toUInt8(success)) AS told_success,
            if(test_case = '', 0, cityHash64(test_case)) AS told_case
        FROM outcome_rows FINAL
    ) AS told ON told_id = cityHash64(session_id)"""
SUCCESS = f"""
    coalesce(told_success, arrayLast(verdict -> verdict IS NOT NULL, arrayMap(event -> multiIf(
        lowerUTF8(event.1) != lowerUTF8(%(evaluation)s), NULL,
        lower(event.3) IN {SUCCESS_WORDS}, 1,
        lower(event.3) IN {FAILURE_WORDS}, 0,
        event.2 BETWEEN 0 AND 1, event.2 >= 0.5,
        NULL), evaluations)))"""
CASE = """
    multiIf(told_case != 0, told_case, test_case != '', cityHash64(test_case),
        input_hash != '', cityHash64(input_hash, 1), cityHash64(session_id, 2))"""


class Outcome(Struct, gc=False):
    session_id: Annotated[str, Meta(min_length=1)]
    success: bool
    case: str | None = None  # runs of one case are tries at the same task


def write_outcomes(database: Database, outcomes: Iterable[Outcome]) -> None:
    """Of several for one session, the last counts."""
    remaining = iter(outcomes)
    while latest := {outcome.session_id: outcome for outcome in islice(remaining, OUTCOMES_AN_INSERT)}:
        rows = [{"session_id": o.session_id, "success": o.success, "test_case": o.case or ""} for o in latest.values()]
        database.insert("outcome_rows", rows)


def count_unmatched(database: Database) -> int:
    """The outcomes that no stored session has."""
    sql = "SELECT count() FROM outcomes WHERE session_id NOT IN (SELECT session_id FROM sessions)"
    return int(database.column(sql)[0])
