"""Calls and runs that failed."""

from collections import defaultdict
from collections.abc import Iterator

from otelmetrics.metrics.retries import longest_streak
from otelmetrics.model.causes import cause_of, is_error
from otelmetrics.model.session import Session, Step
from otelmetrics.model.signal import Signal, signal
from otelmetrics.model.span import REFUSED
from otelmetrics.signals.context import Context, is_over, last_call


def went_wrong(call: Step) -> bool:
    span = call.span
    return call.failed or (call.kind == "tool" and (bool(span.hidden_cause) or is_error(span.result)))


@signal(
    "tool_error",
    title="Tool {subject} fails",
    description="A tool call failed. Serious unless a later call of that tool worked, or it is a coding agent's own "
    "tool, such as its shell.",
)
def tool_error(session: Session, _: Context) -> Iterator[Signal]:
    return _failures(session, "tool", {id(call) for call in session.tool_calls if call.failed})


@signal(
    "error_result",
    title="Tool {subject} returns an error",
    description='A tool\'s span is OK, but its result is itself an error, such as `{"error": "not found"}` or '
    "`Error: ...`. Serious unless a later call of that tool worked.",
)
def error_result(session: Session, _: Context) -> Iterator[Signal]:
    return _failures(session, "tool", {id(call) for call in session.tool_calls if not call.failed and went_wrong(call)})


@signal(
    "retriever_error",
    title="Retriever {subject} fails",
    description="A retrieval failed. Serious unless a later retrieval worked.",
)
def retriever_error(session: Session, _: Context) -> Iterator[Signal]:
    return _failures(
        session, "retrieval", {id(each) for each in session.steps if each.failed and each.kind == "retrieval"}
    )


def _failures(session: Session, kind: str, meant: set[int]) -> Iterator[Signal]:
    """Of the calls of one kind, by `id()`."""
    if not meant:
        return
    worked: set[str] = set()
    for turn in reversed(session.turns):
        over = is_over(session, turn)
        for call in (step for step in reversed(turn.steps) if step.kind == kind):
            name = call.name if kind == "tool" else ""  # one retriever can stand in for another
            if id(call) in meant:
                serious = over and name not in worked and not call.span.routine
                yield Signal(call, call.name, cause_of(call.span), serious=serious)
            elif not went_wrong(call) and not call.span.declined:
                worked.add(name)


@signal(
    "model_error",
    title="Model {subject} fails",
    description="A model call failed. Serious if the turn ended with it.",
)
def model_error(session: Session, _: Context) -> Iterator[Signal]:
    if failed := [call for call in session.llm_calls if call.failed and call.span.finish_reason not in REFUSED]:
        endings = {id(turn.failure) for turn in session.turns if turn.failure and is_over(session, turn)}
        yield from (Signal(call, call.name, cause_of(call.span), serious=id(call) in endings) for call in failed)


@signal(
    "run_failed",
    title="{subject} crashes",
    description="A turn ended in an error that no other signal explains. Serious.",
)
def run_failed(session: Session, _: Context) -> Iterator[Signal]:
    for turn in session.turns:
        if (run := turn.failure) and is_over(session, turn):
            cause = run if run.kind == "llm" else last_call(turn)
            yield Signal(run, run.agent or session.service, cause_of(run.span), serious=True, unless=cause)


@signal(
    "retry_storm",
    title="{subject} is retried again and again",
    description="A tool with equal arguments, or a model, failed more than `metrics.retry_threshold` times in a row. "
    "With a coding agent's own tools, no other call worked in between. Serious.",
)
def retry_storm(session: Session, context: Context) -> Iterator[Signal]:
    threshold = context.settings.metrics.retry_threshold
    for calls in (session.tool_calls, session.llm_calls):
        if len(calls) <= threshold or sum(map(went_wrong, calls)) <= threshold:
            continue
        by_name: defaultdict[tuple[str, int], list[Step]] = defaultdict(list)
        successes = 0
        for call in calls:
            successes += not went_wrong(call)
            if not call.span.routine:
                by_name[call.name, 0].append(call)
            elif call.span.arguments_hash:  # tests that fail again after an edit were not merely retried
                by_name[call.name, successes].append(call)
        for (name, _), own in by_name.items():
            attempts = (
                (name, each.span.arguments_hash, cause_of(each.span) if went_wrong(each) else None) for each in own
            )
            if (over := longest_streak(attempts, threshold).first_over) is not None:
                yield Signal(own[over], name, serious=True)
