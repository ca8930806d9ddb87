from collections.abc import Iterator
from datetime import datetime

from otelmetrics.config.settings import Settings
from otelmetrics.model.row import Row
from otelmetrics.pipeline.stages import Stages
from otelmetrics.store.database import Database


class Judging:
    def __init__(self, stages: Stages) -> None: ...

    async def run(self) -> None: ...


def judge_stored(
    database: Database, settings: Settings, *, since: datetime | None = None, until: datetime | None = None
) -> Iterator[list[Row]]:
    yield from ()
