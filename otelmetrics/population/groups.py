"""Closed sessions in groups: what every question across sessions starts from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from msgspec import Struct

from otelmetrics.query.breakdown import Amount, breakdown
from otelmetrics.query.dataset import Dataset
from otelmetrics.query.scope import Scope
from otelmetrics.query.terms import CLOSED, EVERYTHING, Condition, Figure, Query

Key = tuple[str, ...]  # a group's service, its environment, and its value of whatever divides those further
APART = ("service", "environment")  # no verdict mixes these


class OfGroup(Struct, gc=False):
    place: int  # in `Population.keys`


T = TypeVar("T", bound=OfGroup)


class Population(Scope):
    """A run is a whole session or, by agent, one agent's share of it.

    Open sessions are left out, since half a path would count as a new one.
    """

    def __init__(self, dataset: Dataset, query: Query = EVERYTHING, by: tuple[str, ...] = APART) -> None:
        where = [*query.where, CLOSED, *[Condition("agent", "!=", "")] * ("agent" in by)]
        query = replace(query, where=tuple(dict.fromkeys(where)), by=by, whole_sessions=True)
        super().__init__(dataset, query, "agent" if "agent" in by else "session")
        self.settings = dataset.settings.population
        self.keys: list[Key] = []

    def by(self, dimension: str | Callable[[Scope], str]) -> "Population":
        """Each group divided further, by a name or by SQL."""
        name = dimension if isinstance(dimension, str) else self.dataset.define(dimension, is_dimension=True)
        return Population(self.dataset, self.query, (*self.query.by, name))

    def between(self, since: datetime | None, until: datetime | None) -> "Population":
        return Population(self.dataset, replace(self.query, since=since, until=until), self.query.by)

    def only(self, keys: Iterable[Key]) -> "Population":
        """For SQL of one's own, which groups by a number. `figures` may also give others with the same values."""
        keys = list(keys)
        values = (tuple(set(column)) for column in zip(*keys, strict=True))
        narrowed = self.query.having(**dict(zip(self.query.by, values, strict=True)))
        chosen = Population(self.dataset, narrowed, self.query.by)
        chosen.keys = keys
        return chosen

    def figures(self, figures: Mapping[str, Figure], limit: int) -> dict[Key, dict[str, Amount]]:
        """By their labels, for the groups whose first figure is largest."""
        asked = replace(self.query, figures=tuple(replace(each, typed=label) for label, each in figures.items()))
        return {tuple(group.by.values()): group.figures for group in breakdown(self.dataset, asked, limit).groups}

    def figure(self, aggregate: str, value: Callable[[Scope], str]) -> Figure:
        """Of a value that is no metric, given as SQL."""
        return Figure(aggregate, self.dataset.define(value))

    def place(self, run: Scope) -> str:
        """SQL for the place of a run's group in `keys`, or -1."""
        own = ", ".join(f"toString({run.dimension(name)})" for name in self.query.by)
        hashes = ", ".join(f"cityHash64({', '.join(map(run.bind, key))})" for key in self.keys)
        return f"transform(cityHash64({own}), [{hashes}], range({len(self.keys)}), -1)"

    def runs(self, columns: str, where: str = "true") -> str:
        """A table of the columns and the `place`."""
        return self.table(f"{self.place(self)} AS place, {columns}", f"place >= 0 AND ({where})")

    def by_group(self, record: type[T], sql: str) -> defaultdict[Key, list[T]]:
        found = defaultdict(list)
        for each in self.select(record, sql):
            found[self.keys[each.place]].append(each)
        return found

    def with_at_least(self, runs: int) -> list[Key]:
        sql = f"SELECT place FROM {self.runs('1')} GROUP BY place HAVING count() >= {runs} ORDER BY place"
        return list(self.by_group(OfGroup, sql))

    def own(self, column: str) -> str:
        """Quicker than a scope's, since no share here is a whole session."""
        return f"own_{column}" if self.grain == "agent" else f"r.{column}"

    @property
    def path(self) -> str:
        return self.own("path")

    @property
    def has_path(self) -> str:
        """Without tool spans a path is unknown, not empty."""
        return f"{self.value('tool_calls')} IS NOT NULL"


def ended(_: Scope) -> str:
    """In microseconds, which a float holds exactly."""
    return "intDiv(r.end, 1000)"


def is_whole(scope: Scope, metric: str) -> str:
    """SQL for whether a run's sum is known, and lacks none of its calls."""
    return f"({scope.value(metric)} IS NOT NULL AND {scope.coverage(metric)} >= 1 AND r.partial = '')"


def fully_priced(scope: Scope) -> str:
    return is_whole(scope, "cost_usd")
