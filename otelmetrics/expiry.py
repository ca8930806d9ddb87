"""Removes conversations' text, wherever it is, once their spans have expired."""

import asyncio
import logging
import time
from contextlib import suppress

from otelmetrics.judges.cache import ReplyCache
from otelmetrics.metrics import catalog
from otelmetrics.stages import Stages
from otelmetrics.store.retention import apply_retention, clear_expired_text
from otelmetrics.store.schema import is_empty

log = logging.getLogger(__name__)

STORE_INTERVALS = 240  # clearing rewrites columns, so by default it is as rare as ClickHouse's own expiry: 4 hours


async def keep_expiring(stages: Stages) -> None:
    settings, due = stages.settings, 0.0
    with suppress(Exception):  # the loop tries again, and logs a failure
        await asyncio.to_thread(_set_up_new_store, stages)
    while True:
        await asyncio.sleep(settings.schedule_interval)
        before = time.time() - settings.retention.span_days * 86400
        try:
            await asyncio.to_thread(_expire_own_files, stages, before)
            if stages.leads() and time.monotonic() >= due:
                await asyncio.to_thread(_expire_store, stages, before)
                due = time.monotonic() + STORE_INTERVALS * settings.schedule_interval
        except Exception:
            log.exception("Expired text could not be removed, and will be tried again")


def textless_metrics() -> set[str]:
    """All but the judges' and plugins'."""
    return {metric.name for metric in catalog() if metric.compute}


def _set_up_new_store(stages: Stages) -> None:
    """At once, since a change of retention rewrites all that is stored."""
    if stages.leads() and is_empty(stages.database):
        apply_retention(stages.database, stages.settings.clickhouse, stages.settings.retention)


def _expire_own_files(stages: Stages, before: float) -> None:
    stages.set_aside.expire(before)
    ReplyCache(stages.settings).expire(before)


def _expire_store(stages: Stages, before: float) -> None:
    apply_retention(stages.database, stages.settings.clickhouse, stages.settings.retention)
    clear_expired_text(stages.database, before, textless_metrics())
