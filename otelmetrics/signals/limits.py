"""Sessions that use too much."""

from collections.abc import Iterator

from otelmetrics.metrics.spend import context_use
from otelmetrics.model.session import SENT_ID, Session
from otelmetrics.model.signal import Signal, signal
from otelmetrics.signals.context import Context

SERIOUS_MULTIPLE = 10


@signal(
    "full_context",
    title="The context of {subject} is nearly full",
    description="A call filled `metrics.pressure_threshold` of its model's context window. Minor.",
)
def full_context(session: Session, context: Context) -> Iterator[Signal]:
    threshold = context.settings.metrics.pressure_threshold
    for call in session.llm_calls:
        tokens, window = context_use(call, context.pricing)
        if tokens and window and tokens / window >= threshold:
            yield Signal(call, call.name)


@signal(
    "runaway_cost",
    title="The cost of {subject} runs away",
    description="One turn cost `signals.runaway_usd`. Serious at ten times that.",
)
def runaway_cost(session: Session, context: Context) -> Iterator[Signal]:
    limit = context.settings.signals.runaway_usd
    for turn in session.turns:
        spent = 0.0
        for step in turn.steps:
            if step.cost and (spent := spent + step.cost.usd) >= limit:
                yield Signal(step, step.agent or session.service, serious=spent >= SERIOUS_MULTIPLE * limit)


@signal(
    "overused_id",
    title="The session id {subject} looks wrong: too much is sent under it",
    description="The session is a trace that had no room under its id, by `limits.session_traces` or "
    "`limits.session_spans`. Minor.",
)
def overused_id(session: Session, _: Context) -> Iterator[Signal]:
    if sent := session.dimensions.get(SENT_ID):
        yield Signal(session.steps[0], sent)
