"""Takes stored alerts to a sink, apart from the stream, so that no sink can hold up ingestion."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from otelmetrics.model.errors import UserError
from otelmetrics.sinks.delivery import deliver
from otelmetrics.store.alerts import Alert, mark_sent, owed_alerts
from otelmetrics.store.database import Database

POLL_SECONDS = 0.5
ALERTS_A_QUERY = 500


class Outbox:
    """An alert is sent again only if the process ends between sending it and storing the receipt."""

    def __init__(
        self,
        name: str,
        database: Database,
        send: Callable[[Alert], Awaitable[None]],
        *,
        alerts_a_receipt: int,
        leads: Callable[[], bool] | None,
    ) -> None:
        """With `leads`, several processes fill the outbox, and the one that leads empties it."""
        self.name = name
        self._database = database
        self._send = send
        self._alerts_a_receipt = alerts_a_receipt
        self._leads = leads
        self._filled = asyncio.Event()
        self.idle = asyncio.Event()

    def wake(self) -> None:
        self.idle.clear()
        self._filled.set()

    async def run(self) -> None:
        while True:
            self._filled.clear()
            while self._is_ours() and (owed := await self._owed()):
                await self._forward(owed)
                if len(owed) < ALERTS_A_QUERY:
                    break
            if not self._filled.is_set():
                self.idle.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS if self._leads else None):
                    await self._filled.wait()

    def _is_ours(self) -> bool:
        return self._leads is None or self._leads()

    async def _owed(self) -> list[Alert]:
        return await deliver(
            "clickhouse", lambda: asyncio.to_thread(owed_alerts, self._database, self.name, ALERTS_A_QUERY)
        )

    async def _forward(self, owed: list[Alert]) -> None:
        for start in range(0, len(owed), self._alerts_a_receipt):
            batch = owed[start : start + self._alerts_a_receipt]
            sending = asyncio.create_task(self._send_all(batch))
            try:
                while not (await asyncio.wait([sending], timeout=POLL_SECONDS))[0]:
                    if not self._is_ours():  # the new leader is sending the same alerts
                        return
            finally:
                sending.cancel()
            await sending
            await self._mark_sent(batch)

    async def _send_all(self, batch: list[Alert]) -> None:
        await asyncio.gather(*map(self._send, batch))

    async def _mark_sent(self, batch: list[Alert]) -> None:
        await deliver("clickhouse", lambda: asyncio.to_thread(mark_sent, self._database, self.name, batch))


def sender_name(folder: Path) -> str:
    """A name that lasts as long as the data folder, so that processes that share a store each send their own."""
    path = folder / "sender"
    try:
        if not path.exists() or not path.stat().st_size:
            path.write_text(uuid.uuid4().hex)
        return path.read_text()
    except OSError as error:
        raise UserError(f"cannot use {path}: {error.strerror}") from None
