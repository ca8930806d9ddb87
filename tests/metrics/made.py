"""Sessions made by hand, so that a metric is tested apart from how spans are resolved."""

from datetime import UTC, datetime

from otelmetrics.config.metrics import MetricSettings
from otelmetrics.metrics import Scorer
from otelmetrics.model.session import Session, Step, Turn
from otelmetrics.model.span import Span, Usage

START = int(datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()) * 10**9
# A dollar for a thousand input tokens and two for a thousand output tokens keeps sums easy to check.
PRICES = {"plain": {"input": 1_000, "output": 2_000}}


def step(kind, name, agent="a", failed=False, ms=10, **fields):
    fields.setdefault("failure", "status" if failed else "")
    span = Span("t" * 32, "", name=name, kind=kind, end=ms * 10**6, **fields)
    return Step(span, kind, name, agent, 0, failed, fields.get("usage"))


def llm(input=100, output=10, model="plain", **fields):
    fields.setdefault("usage", None if input is None else Usage(input, output))
    return step("llm", model, model=model, **fields)


def tool(name="search", arguments="q", result="r", **fields):
    return step("tool", name, arguments_hash=arguments, result_hash="" if fields.get("failed") else result, **fields)


def run(name, **fields):
    return step("agent", name, agent=name, **fields)


def session(*steps, **fields):
    """Steps start a second apart, and a span's id is its place."""
    for place, each in enumerate(steps):
        if not each.span.span_id:
            each.span.span_id = str(place)
            each.span.start = START + place * 10**9
            each.span.end += each.span.start
    whole = _part(steps, "", fields)
    whole.turns = whole.turns or [Turn("", "", None, whole.steps)]
    names = dict.fromkeys(each.agent for each in steps if each.agent)
    whole.agents = [_part([each for each in steps if each.agent == name], name, fields) for name in names]
    return whole


def _part(steps, agent, fields):
    return Session(
        "s",
        "shop",
        agent=agent,
        start=min((each.span.start for each in steps), default=0),
        end=max((each.span.end for each in steps), default=0),
        steps=list(steps),
        llm_calls=[each for each in steps if each.kind == "llm"],
        tool_calls=[each for each in steps if each.kind == "tool"],
        agent_runs=[each for each in steps if each.kind == "agent"],
        billable=[each for each in steps if each.kind == "llm" or each.usage],
        **fields,
    )


def scorer(**settings):
    return Scorer(MetricSettings(**{"prices": PRICES} | settings))


SCORER = scorer()


def by_name(results):
    return {result.metric: result for result in results}


def score(*steps, **fields):
    return by_name(SCORER.score(session(*steps, **fields)).session)


def values(results, *names):
    return [results[name].value for name in names]
