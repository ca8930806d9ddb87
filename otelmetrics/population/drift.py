"""Whether two sets of sessions differ by more than chance, and by enough to matter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import exp

from msgspec import Struct

from otelmetrics.config.population import PopulationSettings
from otelmetrics.population.inference import mixes_differ, ratios_differ
from otelmetrics.store.cohort import Cohort, Subject
from otelmetrics.store.samples import MIXES, Kind, Moments, common_kinds, moments, tools_of

MIN_SESSIONS = 30  # on each side, for the tests' approximations to hold
MIN_EXPECTED = 5  # sessions of one kind on each side, likewise
MIN_RATE_CHANGE = 0.02
MIN_FACTOR = 1.2
MIN_MOVED = 0.1  # the share of sessions that would have to change path to restore the old mix
TOOLS_NAMED = 30
RATES = ("tool_error_rate", "retry_explosion_rate", "success_rate")
MEANS = ("tool_calls",)  # the other quantities are compared by geometric mean, which one huge session cannot sway
RARE = 0  # the kind that stands for all the uncommon ones


class Change(Struct, omit_defaults=True):
    metric: str
    before: float
    after: float
    p_value: float  # multiplied by the number of tests
    # For a mix, `before` and `after` are the shares of the path or set of tools that moved most.
    tools: list[str] | None = None  # None where that is all the uncommon ones together
    moved: float | None = None


class Drift(Struct):
    tested: list[str]
    changes: list[Change]  # the surest first
    sessions_before: int
    sessions_after: int


def find_drift(
    earlier: Cohort, later: Cohort, subjects: list[Subject], settings: PopulationSettings
) -> dict[int, Drift]:
    """By key, for the subjects that have enough sessions in both periods."""
    sizes = []
    for period in (earlier, later):
        if subjects := [subject for subject in subjects if subject.sessions >= MIN_SESSIONS]:
            subjects = period.of(subjects).subjects(len(subjects))
        sizes.append({subject.key: subject.sessions for subject in subjects})
    if not (subjects := [subject for subject in subjects if subject.sessions >= MIN_SESSIONS]):
        return {}
    earlier, later = earlier.of(subjects), later.of(subjects)
    before, after = (moments(period, settings.outcome_evaluation) for period in (earlier, later))
    kinds = {mix: common_kinds(earlier, later, mix) for mix in MIXES}
    found, unnamed = {}, []
    for key in before.keys() & after.keys():
        sessions = round(before[key]["tool_calls"].n), round(after[key]["tool_calls"].n)
        mixes = {mix: _categories(kinds[mix][key], *sessions) for mix in MIXES}
        tested, changes = compare(before[key], after[key], mixes, settings.drift_significance)
        if tested:
            found[key] = Drift(tested, changes, sizes[0][key], sizes[1][key])
        unnamed += [(change, _mover(mixes[change.metric]).kind) for change in changes if change.metric in MIXES]
    for mix in MIXES:
        if wanted := [(change, kind) for change, kind in unnamed if change.metric == mix]:
            names = tools_of(replace(later, since=earlier.since), mix, [kind for _, kind in wanted])
            for change, kind in wanted:
                change.tools = names[kind][:TOOLS_NAMED] if kind in names else None
    return found


def compare(
    before: Mapping[str, Moments], after: Mapping[str, Moments], mixes: Mapping[str, Sequence[Kind]], level: float
) -> tuple[list[str], list[Change]]:
    """What could be tested, and what changed. Bonferroni's correction keeps false alarms of any kind under `level`."""
    quantities = [name for name in before if min(before[name].n, after[name].n) >= MIN_SESSIONS]
    mixes = {name: kinds for name, kinds in mixes.items() if len(kinds) > 1}
    large = [
        *(_quantity_change(name, before[name], after[name]) for name in quantities),
        *(_mix_change(name, kinds) for name, kinds in mixes.items()),
    ]
    changes = [change for change in large if change and change.p_value * len(large) < level]
    for change in changes:
        change.p_value = _tidy(change.p_value * len(large))
    return [*quantities, *mixes], sorted(changes, key=lambda change: change.p_value)


def _quantity_change(name: str, before: Moments, after: Moments) -> Change | None:
    old, new = before.x / before.y, after.x / after.y
    if name not in RATES + MEANS:
        old, new = exp(old), exp(new)
    large = abs(new - old) >= MIN_RATE_CHANGE if name in RATES else max(old, new) > MIN_FACTOR * min(old, new)
    return Change(name, _tidy(old), _tidy(new), ratios_differ(before, after)) if large else None


def _mix_change(name: str, kinds: Sequence[Kind]) -> Change | None:
    before, after = sum(kind.before for kind in kinds), sum(kind.after for kind in kinds)
    moved = sum(abs(kind.after / after - kind.before / before) for kind in kinds) / 2
    if moved < MIN_MOVED:
        return None
    mover, p_value = _mover(kinds), mixes_differ([(kind.before, kind.after) for kind in kinds])
    return Change(name, _tidy(mover.before / before), _tidy(mover.after / after), p_value, moved=_tidy(moved))


def _categories(common: Sequence[Kind], before: int, after: int) -> list[Kind]:
    """The kinds that are common enough for the test, and one for the rest if that is too."""
    if min(before, after) < MIN_SESSIONS:
        return []
    least = MIN_EXPECTED * (before + after) / min(before, after)
    kept = [kind for kind in common if kind.before + kind.after >= least]
    left = before - sum(kind.before for kind in kept), after - sum(kind.after for kind in kept)
    rest = Kind(0, RARE, max(0, left[0]), max(0, left[1]))  # sessions may have closed between the queries
    return [*kept, rest] if rest.before + rest.after >= least else kept


def _mover(kinds: Sequence[Kind]) -> Kind:
    """The kind whose share changed most. Of equals, one that has a name, then one that grew."""
    before, after = sum(kind.before for kind in kinds), sum(kind.after for kind in kinds)

    def rank(kind: Kind) -> tuple[int, bool, int]:
        growth = kind.after * before - kind.before * after
        return abs(growth), kind.kind != RARE, growth

    return max(kinds, key=rank)


def _tidy(number: float) -> float:
    """The last digits of a sum depend on the order in which ClickHouse read the rows."""
    return float(f"{number:.6g}")
