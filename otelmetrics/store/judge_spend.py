"""What the judge has spent in a day, in the store, where every process and every restart sees it."""

from datetime import date

from msgspec import Struct, structs

from otelmetrics.store.database import Database


class Spend(Struct, frozen=True):
    calls: int = 0
    tokens: int = 0
    usd: float = 0.0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.calls + other.calls, self.tokens + other.tokens, self.usd + other.usd)

    def __sub__(self, other: "Spend") -> "Spend":
        return Spend(self.calls - other.calls, self.tokens - other.tokens, self.usd - other.usd)


def record_spend(database: Database, day: date, attempt: str, spend: Spend, *, settled: bool) -> None:
    database.insert(
        "judge_attempts", [structs.asdict(spend) | {"day": day, "attempt": attempt, "settled": int(settled)}]
    )


def spent_on(database: Database, day: date) -> Spend:
    sql = "SELECT calls, tokens, cost_usd AS usd FROM judge_spend WHERE day = %(day)s"
    return sum(database.select(Spend, sql, {"day": day.isoformat()}), Spend())
