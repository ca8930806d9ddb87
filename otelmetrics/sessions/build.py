"""From a set of traces to a `Session`."""

from collections import defaultdict
from collections.abc import Iterable

from otelmetrics.model.session import MIXED, Session, Step
from otelmetrics.model.span import Evaluation
from otelmetrics.render.wording import single_spaced
from otelmetrics.sessions import coding, dimensions
from otelmetrics.sessions.calls import merge_model_calls, merge_tool_calls
from otelmetrics.sessions.overflow import sent_id
from otelmetrics.sessions.resolve import span_order
from otelmetrics.sessions.trace import Trace
from otelmetrics.sessions.turns import Exchange, exchange_of, exchanges

UNKNOWN_AGENT = "unknown"


def build_session(session_id: str, traces: Iterable[Trace]) -> Session:
    """A pure function of the traces' spans and events. Its steps are fresh, so the caller may change them."""
    traces = sorted(traces, key=lambda trace: trace.id)
    steps = [step.__copy__() for trace in traces for step in trace.resolved.steps]  # type: ignore[attr-defined]
    if len(traces) > 1:
        steps.sort(key=span_order)
    _own_by_workflow(steps)
    if told := [step for step in steps if step.span.tells]:
        coding.merge_accounts(told)
        coding.drop_totals(steps)
    merge_model_calls([step for step in steps if step.kind == "llm"])
    merge_tool_calls([step for step in steps if step.kind == "tool"])

    session = Session(session_id, "")
    session.unfinished_traces = frozenset([trace.id for trace in traces if trace.missing_parent])
    by_trace: defaultdict[str, list[Step]] = defaultdict(list)
    dropped = 0
    for step in steps:
        span = step.span
        by_trace[span.trace_id].append(step)
        dropped += span.dropped_attributes
        if span.case and not session.case:
            session.case = single_spaced(span.case)
    if steps:
        session.service = next((step for step in steps if step.kind != "other"), steps[0]).span.service
        _set_dimensions(session, [trace for trace in traces if trace.id in by_trace], by_trace)
    if evaluations := [each for trace in traces for each in trace.resolved.evaluations]:
        evaluations.sort(key=lambda each: (each[0], each[1].name, each[1].label, each[1].comment, each[1].score or 0))
        session.evaluations = [Evaluation(each.name, each.score, each.label) for _, each in evaluations]
        session.feedback = [each for _, each in evaluations if not each.echoed]
    notes = {
        "session_id_conflicts": sum(len(trace.claims) > 1 for trace in traces),
        "dropped_attributes": dropped,
        "usage_mismatches": sum(trace.resolved.usage_mismatches for trace in traces),
    }
    session.notes = {name: count for name, count in notes.items() if count}

    # An app that runs a coding agent among calls of its own has turns of its own.
    session.coding = bool(told) and all(step.span.tells or step.kind == "other" for step in steps)
    turns = coding.turns_of(steps) if session.coding else exchanges(by_trace.values())
    _fill(session, steps, turns)
    session.llm_traced = bool(session.llm_calls)
    session.tools_traced = any(step.span.tool for step in steps) or not (
        _tools_ran(session.llm_calls) or any(field == "tool" for step in steps for field, _ in step.span.unread)
    )
    session.agents = _shares(session)
    return session


def _set_dimensions(session: Session, traces: list[Trace], steps: dict[str, list[Step]]) -> None:
    said = []
    turns: list[dimensions.Dimensions] = []
    plain: list[dimensions.Dimensions] = []
    for trace in traces:
        said.append(dimensions.of_trace(trace.resolved.claims, trace.resolved.resources, session.service))
        (turns if trace.agentic else plain).append(said[-1])
    found = dimensions.of_session(turns, plain)
    if found.get("environment") == MIXED:  # services in one trace name it differently, and its identity has chosen
        found = found | {"environment": min(each.sender for each in traces if each.sender.environment).environment}
    if sent := sent_id(session.id, traces):
        found = found | sent
    session.dimensions, session.service_version = found, found.get("version", "")
    for trace, its in zip(traces, said, strict=True):
        dimensions.complete(steps[trace.id], trace.resolved.resources, found | its)


def _own_by_workflow(steps: list[Step]) -> None:
    """An agent's span can be in another trace than its calls, which then name it only as their workflow."""
    if orphans := [step for step in steps if step.span.workflow and not step.agent]:
        agents = {step.agent for step in steps if step.kind == "agent"}
        for step in orphans:
            step.agent = step.span.workflow if step.span.workflow in agents else ""


def _fill(session: Session, steps: list[Step], turns: list[Exchange]) -> None:
    session.steps = steps
    start = end = 0
    for step in steps:
        span, kind = step.span, step.kind
        start = start or span.start
        if span.end > end:
            end = span.end
        if kind == "llm":
            session.llm_calls.append(step)
        elif kind == "tool":
            session.tool_calls.append(step)
        elif kind == "agent":
            session.agent_runs.append(step)
        if step.usage or (kind == "llm" and not step.used_nothing):
            session.billable.append(step)
    session.start, session.end = start, end
    for exchange in turns:
        session.turns.append(turn := exchange.turn())
        if exchange.question and not session.input_hash:
            session.input, session.input_hash = turn.input, exchange.question.input_hash
        if exchange.answer:
            session.output, session.schema_valid = turn.output, exchange.answer.schema_valid


def _tools_ran(calls: list[Step]) -> bool:
    """Whether the model calls show that tools were, or may have been, run."""
    asking = [position for position, call in enumerate(calls) if _asks_for_tools(call)]
    if not asking:  # some stacks record only a reply's text
        return any(message.role == "tool" for call in calls[1:] for message in call.span.input)
    # Where the model went on and no result ever came back, the request was only a way to get structured output.
    later = [call.span.input for call in calls[asking[0] + 1 :]]
    went_on = bool(later) and all(later) and asking[-1] < len(calls) - 1
    return not went_on or any(message.role == "tool" for messages in later for message in messages)


def _asks_for_tools(call: Step) -> bool:
    if not call.span.output:
        return call.span.asked_for_tools
    # A framework carries out a handoff itself, so no tool span is owed for one.
    requests = (request for message in call.span.output for request in message.tool_requests)
    return any(not request.name.startswith("transfer_to_") for request in requests)


def _by_owner(steps: list[Step]) -> dict[str, list[Step]]:
    owned: defaultdict[str, list[Step]] = defaultdict(list)
    for step in steps:
        if step.agent:
            owned[step.agent].append(step)
        elif step.usage or step.kind in ("llm", "tool"):
            owned[UNKNOWN_AGENT].append(step)
    return owned


def _shares(session: Session) -> list[Session]:
    if not any(step.agent and (step.kind != "other" or step.usage) for step in session.steps):
        return []
    turns: defaultdict[str, list[Exchange]] = defaultdict(list)
    for turn in session.turns:
        for agent, steps in _by_owner(turn.steps).items():
            turns[agent].append(exchange_of(steps, is_share=True))
    shares = []
    for agent, steps in _by_owner(session.steps).items():
        if any(step.kind != "other" or step.usage for step in steps):
            share = Session(
                session.id, session.service, session.service_version, agent, session.case, session.dimensions
            )
            share.llm_traced, share.tools_traced = session.llm_traced, session.tools_traced
            share.partial = session.partial
            _fill(share, steps, turns[agent])
            shares.append(share)
    return shares
