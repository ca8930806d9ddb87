"""Population metrics as rows."""

import time
from dataclasses import replace
from datetime import datetime, timedelta

from msgspec import structs

from otelmetrics.metrics.population import POPULATION
from otelmetrics.model.records import About
from otelmetrics.model.row import Row
from otelmetrics.population.drift import add_drift
from otelmetrics.population.groups import Population
from otelmetrics.population.measures import measure_with_agents
from otelmetrics.query.dataset import Dataset
from otelmetrics.query.terms import EVERYTHING, Query
from otelmetrics.store.changes import store_mark


def population_rows(dataset: Dataset, query: Query = EVERYTHING, now: datetime | None = None) -> list[Row]:
    """Given `now`, over the window up to it. That is left open, so a session whose sender's clock runs ahead counts."""
    options = dataset.settings.population
    since = now - timedelta(hours=options.window_hours) if now else query.since
    population = Population(dataset, replace(query, since=since))
    services, agents, capped = measure_with_agents(population, options.max_subjects)
    if not services:
        return []
    add_drift(population, services, now)
    add_drift(population.by("agent"), agents, now)
    end, revision, rows = now or max(each.last for each in services), time.time_ns() // 1000, list[Row]()
    for each in services + agents:
        service, environment, *_ = each.key
        each.results["session_count"].details = {"subjects_capped_at": options.max_subjects} if capped else None
        dimensions = {"environment": environment} if environment else {}
        about = About("population", service, "", end, True, revision, each.part, dimensions=dimensions)
        rows += about.rows([each.results[name] for name in POPULATION])
    return rows


class TrailingRows:
    """Those of the window up to now. While its sessions and the earlier window's are the same, only the time is new."""

    def __init__(self) -> None:
        self._last: tuple[list[str], list[Row]] = [], []

    def at(self, dataset: Dataset, now: datetime) -> list[Row]:
        window, (last_marks, rows) = timedelta(hours=dataset.settings.population.window_hours), self._last
        marks = [store_mark(dataset.database, now - windows * window) for windows in (1, 2)]
        if marks == last_marks:
            revision = time.time_ns() // 1000
            return [structs.replace(row, time=now, revision=revision) for row in rows]
        rows = population_rows(dataset, now=now)
        self._last = marks, rows
        return rows
