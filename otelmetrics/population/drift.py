"""Whether two sets of sessions differ by more than chance, and by enough to matter."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from msgspec import Struct, to_builtins

from otelmetrics.config.population import PopulationSettings
from otelmetrics.population.groups import Key, Population
from otelmetrics.population.measures import Measured, earlier
from otelmetrics.population.samples import COMPARED, MIXES, common_categories, samples, tools_of
from otelmetrics.render import numbers
from otelmetrics.render.wording import shortened
from otelmetrics.stats.change import Difference, Sample, Shift, holm, of_counts, of_mixes, of_sums
from otelmetrics.stats.sizes import AMOUNTS, MIN_CHANGE

MIN_SESSIONS = 30  # on each side, for the tests' approximations to hold
MIN_MOVED = 0.1  # the share of sessions that would have to change path to restore the old mix
TRAFFIC_SHARE = 0.2  # of an amount; two days differ by less than this in what users ask
# While two adjoining windows slide by their own length, a z-score first passes u about 3u² times as often as one look
# finds it there (Pickands, 1969). At these levels, u is about 4.
LOOKS_A_WINDOW = 50
_EXPLAINS = 0.05  # the p-value under which one change is taken to explain another

Samples = Mapping[str, Sample]


class Change(Struct, omit_defaults=True):
    metric: str
    before: float
    after: float
    p_value: float  # adjusted for the number of tests
    # For a mix, `before` and `after` are the shares of the path or set of tools that moved most.
    tools: list[str] | None = None  # None where that is all the uncommon ones together
    moved: float | None = None

    @property
    def worse(self) -> bool:
        return self.metric in COMPARED and COMPARED[self.metric].worse * (self.after - self.before) > 0

    def __str__(self) -> str:
        unit = COMPARED[self.metric].unit if self.metric in COMPARED else "ratio"
        what = f"the mean {self.metric}" if unit in AMOUNTS else self.metric
        if self.moved is not None:
            noun, joint = ("path", " → ") if self.metric == "path_mix" else ("tool set", ", ")
            tools = f"the {noun} {shortened(joint.join(self.tools))}" if self.tools else "no tool call"
            what = f"the share of sessions with {f'an uncommon {noun}' if self.tools is None else tools}"
        surety = f"p = {numbers.p_value(self.p_value)}".replace("= <", "< ")
        before, after = (numbers.quantity(value, unit) for value in (self.before, self.after))
        return f"{what} went from {before} to {after} ({surety})"


class Drift(Struct):
    tested: list[str]
    changes: list[Change]  # the surest first
    sessions_before: int
    sessions_after: int
    alarming: bool = False


def find_drift(population: Population, groups: list[Measured], now: datetime | None = None) -> dict[Key, Drift]:
    """Against the period of the same length just before, for the groups that have enough sessions in both.

    A period with no start stands for its last window. With no end, it lasts until `now` or else its last session.
    """
    if not (keys := [each.key for each in groups if each.sessions >= MIN_SESSIONS]):
        return {}
    query, settings = population.query, population.settings
    end = query.until or now or min(datetime.now(UTC), max(each.last for each in groups) + timedelta(microseconds=1))
    start = query.since or earlier(end, timedelta(hours=settings.window_hours))
    first = earlier(start, end - start)
    # Counting is far cheaper than sampling, and a new service has nothing to be compared with.
    if not (keys := population.between(first, start).only(keys).with_at_least(MIN_SESSIONS)):
        return {}
    both = population.between(first, query.until).only(keys)
    divided = both.by(lambda run: f"r.time >= {run.time(start)}")
    sides = samples(divided.only((*key, is_later) for key in keys for is_later in "01"))
    enough = {key: each for key, each in sides.items() if each.sessions >= MIN_SESSIONS}
    keys = [key for key in keys if (*key, "0") in enough and (*key, "1") in enough]
    common = {mix: common_categories(both, mix, f"r.time >= {both.time(start)}") for mix in MIXES if keys}
    found = {}
    for key in keys:
        old, new = enough[*key, "0"], enough[*key, "1"]
        traced = round(old.samples["tool_calls"].values.n), round(new.samples["tool_calls"].values.n)
        shifts = {
            mix: shift for mix in MIXES if min(traced) >= MIN_SESSIONS and (shift := of_mixes(common[mix][key], traced))
        }
        tested, changes, alarming = drift_between(old.samples, new.samples, shifts, settings)
        for change in changes:
            if change.metric in shifts and (category := shifts[change.metric].category) is not None:
                change.tools = tools_of(both, change.metric, category)
        if tested:
            found[key] = Drift(tested, changes, old.sessions, new.sessions, alarming)
    return found


def add_drift(population: Population, groups: list[Measured], now: datetime | None = None) -> None:
    drifts = find_drift(population, groups, now)
    for each in groups:
        drift = drifts.get(each.key)
        why = f"it needs {MIN_SESSIONS} sessions in the window and {MIN_SESSIONS} in the one before"
        each.add("drift", drift.alarming if drift else None, why, to_builtins(drift))


def drift_between(
    before: Samples, after: Samples, shifts: Mapping[str, Shift], settings: PopulationSettings
) -> tuple[list[str], list[Change], bool]:
    """What could be tested, what changed, and whether that calls for an alert.

    A change with no good direction does, unless something seems to have improved: a fix changes paths too.
    """
    level = settings.drift_significance / (1 + LOOKS_A_WINDOW * 24 / settings.window_hours)
    tested, changes = compare(before, after, shifts, level, TRAFFIC_SHARE)
    if not changes or any(change.worse for change in changes):
        return tested, changes, bool(changes)
    improved = any(
        COMPARED[name].worse * each.change < 0 and each.matters() and each.p_value < settings.drift_significance
        for name, each in _differences(before, after).items()
    )
    return tested, changes, not improved


def compare(
    before: Samples, after: Samples, shifts: Mapping[str, Shift], level: float, share: float = MIN_CHANGE
) -> tuple[list[str], list[Change]]:
    """What could be tested, and what changed, with a chance under `level` of any false finding.

    `share` is the least by which an amount must change.
    """
    found = {}  # each with whether it is large enough
    for name, each in _differences(before, after).items():
        change = Change(name, _tidy(each.before), _tidy(each.after), each.p_value)
        found[name] = change, each.matters(share if each.unit in AMOUNTS else MIN_CHANGE)
    for name, shift in shifts.items():
        change = Change(name, _tidy(shift.before), _tidy(shift.after), shift.p_value, moved=_tidy(shift.moved))
        found[name] = change, shift.moved >= MIN_MOVED
    changes = []
    for (change, large), p_value in zip(found.values(), holm([c.p_value for c, _ in found.values()]), strict=True):
        if large and p_value < level:
            change.p_value = _tidy(p_value)
            changes.append(change)
    return list(found), sorted(changes, key=lambda change: change.p_value)


def _differences(before: Samples, after: Samples) -> dict[str, Difference]:
    """Without a saving that comes of runs that broke off early, or of sessions whose cost is not known."""
    found = {
        name: of_sums(COMPARED[name].unit, before[name], after[name])
        for name in before
        if min(before[name].values.n, after[name].values.n) >= MIN_SESSIONS
    }
    sessions = [max(each.values.n for each in side.values()) for side in (before, after)]
    for name, each in list(found.items()):
        if each.unit in AMOUNTS and _explains(found.get("completion_rate"), each):
            del found[name]
        elif each.unit in ("usd", "tokens"):
            known = of_counts((before[name].values.n, sessions[0]), (after[name].values.n, sessions[1]))
            if _explains(known, each):
                del found[name]
    return found


def _explains(share: Difference | None, amount: Difference) -> bool:
    return bool(share and share.matters() and share.p_value < _EXPLAINS and share.change * amount.change > 0)


def _tidy(number: float) -> float:
    """The last digits of a sum depend on the order in which ClickHouse read the rows."""
    return float(f"{number:.6g}")
