"""Runs every metric over one session."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from math import isfinite
from typing import TypeVar

from otelmetrics.config.metrics import MetricSettings
from otelmetrics.metrics.context import Context
from otelmetrics.metrics.feedback import feedback_results
from otelmetrics.metrics.plugins import describe, load_plugins
from otelmetrics.metrics.pricing import Pricing
from otelmetrics.metrics.registry import Computed, Metric, Unknown, Value, catalog
from otelmetrics.metrics.time_budget import Budgeted, watching
from otelmetrics.model.row import Result, Scores
from otelmetrics.model.session import Session

T = TypeVar("T")
_Plan = list[tuple[str, str, Callable[..., Computed]]]  # name, unit and function, unpacked once for speed


class Scorer:
    def __init__(self, settings: MetricSettings) -> None:
        self._settings = settings
        self._plugins, self.signal_plugins = load_plugins(settings.plugins)
        self.pricing = Pricing(settings)
        self._make_plans()

    def within_budget(self) -> "Scorer":
        """A copy for a server's stream, which sets a slow plugin aside for a while."""
        limited, seconds = copy(self), self._settings.plugin_seconds
        limited._plugins = [
            replace(each, compute=Budgeted(f"metric {each.name}", each.compute, seconds))
            for each in self._plugins
            if each.compute
        ]
        limited.signal_plugins = [
            replace(each, find=Budgeted(f"signal {each.name}", each.find, seconds))
            for each in self.signal_plugins
            if each.find
        ]
        limited._make_plans()
        return limited

    def watched(self, work: Callable[[], T]) -> T:
        """Work that scores sessions. Within a budget, not even a plugin that never returns can hold it up."""
        functions = [each.compute for each in self._plugins] + [each.find for each in self.signal_plugins]
        return watching([each for each in functions if isinstance(each, Budgeted)], work)

    def _make_plans(self) -> None:
        of_span = [each for each in self.metrics if each.level == "span"]
        self._call = _plan(of_span)
        self._plain_span = _plan(each for each in of_span if self._reads_more_than_calls(each))
        of_session = [each for each in self.metrics if each.level == "session"]
        per_agent = [each for each in of_session if each.per_agent]
        self._agent = _plan(per_agent)
        # An agent that made all the calls has the session's results, but for these.
        own = [each for each in per_agent if self._reads_more_than_calls(each)]
        self._sole_agent = _plan(own)
        self._shared = _plan(each for each in per_agent if each not in own)
        self._unshared = _plan(each for each in of_session if each in own or not each.per_agent)

    @property
    def metrics(self) -> list[Metric]:
        return catalog() + self._plugins

    def score(self, session: Session) -> Scores:
        """Also sets the cost of each billable step."""
        for step in session.billable:
            try:
                step.cost = self.pricing.cost_of(step)
            except OverflowError:  # more tokens than a float holds
                step.cost = None

        context = Context(session, self._settings, self.pricing)
        shared = _run(self._shared, session, context)
        results = shared + _run(self._unshared, session, context)
        if session.feedback:
            results += feedback_results(session.feedback)
        shared, plan = (shared, self._sole_agent) if _has_sole_agent(session) else ([], self._agent)
        agents = {share.agent: shared + _run(plan, share, context) for share in session.agents}
        spans = [
            _run(self._call if step.kind in ("llm", "tool") or step.usage else self._plain_span, step, context)
            for step in session.steps
        ]
        return Scores(results, agents, spans, len(shared))

    def _reads_more_than_calls(self, metric: Metric) -> bool:
        return metric.name == "duration_ms" or metric in self._plugins


def _plan(metrics: Iterable[Metric]) -> _Plan:
    return [(each.name, each.unit, each.compute) for each in metrics if each.compute]


def _has_sole_agent(session: Session) -> bool:
    if len(session.agents) != 1:
        return False
    share = session.agents[0]
    return (
        len(share.llm_calls) == len(session.llm_calls)
        and len(share.tool_calls) == len(session.tool_calls)
        and len(share.billable) == len(session.billable)
        and len(share.agent_runs) == len(session.agent_runs)
        and share.llm_traced == session.llm_traced
        and share.tools_traced == session.tools_traced
    )


def _run(plan: _Plan, subject: object, context: Context) -> list[Result]:
    results = []
    for name, unit, compute in plan:
        try:
            outcome = compute(subject, context)
            if outcome is None:
                continue
            if type(outcome) is Value:
                value = float(outcome.value)
                result = Result(name, unit, value, "ok", "", outcome.label, outcome.details)
                if outcome.details and type(share := outcome.details.get("coverage")) is float:
                    result.coverage = share
            elif type(outcome) is Unknown:
                results.append(Result(name, unit, None, "unknown", outcome.reason, "", outcome.details))
                continue
            else:
                value = float(outcome)  # type: ignore[arg-type]
                result = Result(name, unit, value)
            if not isfinite(value):
                raise ValueError(f"the value is {value}")
        except (Exception, SystemExit) as error:
            result = Result(name, unit, None, "error", describe(error))
        results.append(result)
    return results
