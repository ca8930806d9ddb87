"""Recommendations: what to look at first, with the tool or path at fault and sessions that show it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from otelmetrics.config.metrics import MetricSettings
from otelmetrics.population.drift import Drift
from otelmetrics.population.measures import Measured
from otelmetrics.population.report_types import Recommendation, Release
from otelmetrics.population.wording import counted, described, percent, shortened
from otelmetrics.store import evidence
from otelmetrics.store.aggregates import IS_UNEXPECTED, expected_pairs
from otelmetrics.store.evidence import Culprit, details
from otelmetrics.store.runs import Runs

LOOP_CYCLES = 2  # two turns that take the same route already make one
MANY_REPEATS = 2
HIGH_ERROR_RATE = 0.05
HIGH_ENTROPY = 0.7


@dataclass(frozen=True)
class _Finding:
    metric: str
    culprits: Mapping[int, list[Culprit]]
    say: Callable[[Culprit, str, str], str]  # given also its name, and "3 sessions" with any release that they share


def advice(
    runs: Runs, services: list[Measured], settings: MetricSettings, with_releases: set[str]
) -> defaultdict[int, list[Recommendation]]:
    """By key, the gravest kind first. `with_releases` are the services that ran more than one."""
    found: defaultdict[int, list[Recommendation]] = defaultdict(list)
    for finding in _findings(runs, services, settings):
        for subject in (service.subject for service in services):
            for culprit in finding.culprits.get(subject.key, []):
                name, sessions = shortened(culprit.name), counted(culprit.sessions, "session")
                if culprit.version and subject.service in with_releases:
                    sessions += f" (only of release {shortened(culprit.version)})"
                text = finding.say(culprit, name, sessions)
                found[subject.key].append(Recommendation(finding.metric, name, text, culprit.examples))
    return found


def advice_on_changes(releases: Iterable[Release], drift: Drift | None) -> Iterator[Recommendation]:
    for previous, release in reversed(list(pairwise(releases))):
        name, old = (shortened(each.name) or "(no version)" for each in (release, previous))
        for change in release.changes or []:
            if (change.after < change.before) == (change.metric == "success_rate"):
                text = f"From release {old} to {name}, {described(change)}. Look at what that release changed."
                yield Recommendation(change.metric, name, text)
    if drift and drift.changes:
        changes = "; ".join(map(described, drift.changes))
        text = f"Against the period before, {changes}. Look for a change of prompt, model, tool or traffic."
        yield Recommendation("drift", drift.changes[0].metric, text)


def _findings(runs: Runs, services: list[Measured], settings: MetricSettings) -> Iterator[_Finding]:
    def blamed(metric: str, names: str, above: float) -> Mapping[int, list[Culprit]]:
        own = f"own_values['{metric}']"
        return evidence.blamed(runs, names.format(details(metric)), f"{own} > {above}", own)

    yield _Finding(
        "retry_explosion",
        blamed("retry_streak", "[JSONExtractString({}, 'tool')]", settings.retry_threshold),
        lambda _, tool, sessions: (
            f"In {sessions}, {tool} failed more than {settings.retry_threshold} times in a row with the same "
            "arguments. Limit its retries, and give the model an error that it can act on."
        ),
    )
    block = "[arrayStringConcat(JSONExtract({}, 'block', 'Array(String)'), ' → ')]"
    yield _Finding(
        "cycles_count",
        blamed("cycles_count", block, LOOP_CYCLES - 1),
        lambda _, steps, sessions: (
            f"In {sessions}, the steps {steps} went round in a loop. Unless that is the job, limit the steps."
        ),
    )
    yield _Finding(
        "tool_error_rate",
        evidence.failing_tools(runs, HIGH_ERROR_RATE),
        lambda culprit, tool, sessions: (
            f"{tool} failed in {culprit.count:,} of {culprit.calls:,} calls ({percent(culprit.count / culprit.calls)}),"
            f" in {sessions}. Read its errors, and check the arguments that it is given."
        ),
    )
    yield _Finding(
        "token_budget_pressure",
        blamed("token_budget_pressure", "[JSONExtractString({}, 'model')]", settings.pressure_threshold),
        lambda _, model, sessions: (
            f"In {sessions}, a call to {model or 'a model'} filled over {settings.pressure_threshold:.0%} of its "
            "context window. Trim the history or the tool results."
        ),
    )
    yield _Finding(
        "repeated_calls",
        blamed("repeated_calls", "JSONExtractKeys({}, 'counts')", MANY_REPEATS - 1),
        lambda _, tool, sessions: (
            f"In {sessions}, {tool} was called again with the same arguments and gave the same result. "
            "Keep its result in the model's context."
        ),
    )
    yield from _inconsistencies(runs, services)


def _inconsistencies(runs: Runs, services: list[Measured]) -> Iterator[_Finding]:
    expected = expected_pairs({service.subject.key: service.expected_tools for service in services})
    strays = f"arrayFilter(tool -> {IS_UNEXPECTED}, arrayDistinct(own_path))"
    yield _Finding(
        "tool_variance",
        evidence.blamed(runs, strays, "true", "0", expected=expected),
        lambda _, tool, sessions: (
            f"{tool} is not among the expected tools, and ran in {sessions}. If it belongs, set "
            "population.expected_tools."
        ),
    )
    yield _Finding(
        "branch_instability",
        evidence.branching_inputs(runs),
        lambda culprit, case, sessions: (
            f"{f'The case {case}' if case else 'One input'} took {culprit.count:,} different paths in {sessions}. "
            "Compare these sessions to see where they part."
        ),
    )
    scattered = [
        service.subject
        for service in services
        if service.value("reliability_score") is not None and (service.value("path_entropy") or 0) > HIGH_ENTROPY
    ]
    yield _Finding(
        "path_entropy",
        evidence.commonest_paths(runs.of(scattered)) if scattered else {},
        lambda _, path, sessions: (
            f"Few sessions take the same path: the commonest, {path or 'with no tool call'}, has {sessions}. "
            "If the tasks are alike, spell out the steps in the prompt."
        ),
    )
