"""Population metrics, from the store's aggregates."""

from datetime import datetime

from otelmetrics.config.settings import Settings
from otelmetrics.model.row import Row
from otelmetrics.store.database import Database


def population_rows(database: Database, settings: Settings, until: datetime | None) -> list[Row]:
    """Over the window that ends at `until`, or with None over all that the store holds."""
    return []
