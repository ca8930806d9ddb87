"""Hard caps. An attempt reserves its worst case before it starts, and settles for what it came to."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime

from otelmetrics.config.judge import Caps
from otelmetrics.judges.errors import JudgeError, OverBudget
from otelmetrics.model.errors import StoreError
from otelmetrics.store.database import Database
from otelmetrics.store.judge_spend import Spend, record_spend, spent_on

TRUSTED_SECONDS = 5.0  # so that a spent budget costs the store one query, not one for each refusal


@dataclass
class Reservation:
    worst: Spend
    actual: Spend  # the worst, until the holder knows better
    day: date = date.min
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class Budget:
    """The cap of one run, in memory."""

    _setting = "per_run"

    def __init__(self, caps: Caps) -> None:
        self.spent = Spend()
        self._caps = caps
        self._changed = threading.Condition()
        self._in_flight = 0
        self._closed = False

    def close(self) -> None:
        """No attempt starts after this, and those in flight stay at their worst case."""
        with self._changed:
            self._closed = True

    @contextmanager
    def reserve(self, worst: Spend) -> Iterator[Reservation]:
        held = Reservation(worst, worst)
        with self._changed:
            while not self._closed and (cap := self._take(held)):
                if not self._in_flight:
                    raise OverBudget(f"the judge's budget is spent (judge.{self._setting}.{cap})")
                self._changed.wait()  # what is in flight mostly settles for less
            if self._closed:
                raise JudgeError("the judge has stopped")
            self._in_flight += 1
        try:
            yield held
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()
                if not self._closed:
                    self._settle(held)

    def _take(self, held: Reservation) -> str:
        """Returns the cap that stands in the way, if any."""
        if not (cap := self._exceeded(self.spent + held.worst)):
            self.spent += held.worst
        return cap

    def _settle(self, held: Reservation) -> None:
        self.spent += held.actual - held.worst

    def _exceeded(self, total: Spend) -> str:
        return next((cap for cap in Spend.__struct_fields__ if getattr(total, cap) > getattr(self._caps, cap)), "")


class DailyBudget(Budget):
    """Each process writes its reservation before it reads the total, so no two can take the same remainder."""

    _setting = "daily"

    def __init__(
        self, caps: Caps, database: Database, today: Callable[[], date] = lambda: datetime.now(UTC).date()
    ) -> None:
        super().__init__(caps)
        self._database = database
        self._today = today
        self._read_for, self._read_at = date.min, 0.0

    def _take(self, held: Reservation) -> str:
        held.day, held.id = self._today(), uuid.uuid4().hex
        try:
            if held.day != self._read_for or time.monotonic() - self._read_at > TRUSTED_SECONDS:
                self._read(held.day)
            if cap := self._exceeded(self.spent + held.worst):
                return cap
            record_spend(self._database, held.day, held.id, held.worst, settled=False)
            self._read(held.day)
            if cap := self._exceeded(self.spent):
                record_spend(self._database, held.day, held.id, Spend(), settled=True)
                self.spent -= held.worst
        except StoreError:
            raise JudgeError("the judge's budget could not be reserved in the store") from None
        return cap

    def _settle(self, held: Reservation) -> None:
        with suppress(StoreError):  # the worst case then stands
            record_spend(self._database, held.day, held.id, held.actual, settled=True)
            if held.day == self._read_for:
                super()._settle(held)

    def _read(self, day: date) -> None:
        self.spent = spent_on(self._database, day)
        self._read_for, self._read_at = day, time.monotonic()
