"""What the judge is shown: a list of entries whose fields are all text."""

from otelmetrics.config.judge import Rubric
from otelmetrics.model.session import Session, Step, Turn
from otelmetrics.model.span import Message

Entry = dict[str, str]


def conversation(session: Session) -> list[Entry]:
    speakers = {id(message): step.agent for step in session.llm_calls for message in step.span.output}
    entries = [entry for message in session.conversation() for entry in _entries(message, speakers.get(id(message)))]
    failures = (step for step in session.steps if step.failed and step.kind != "other")
    return entries + [
        _entry("failure", of=step.name, call_id=step.span.tool_call_id, text=step.span.error) for step in failures
    ]


def lacking(rubric: Rubric, session: Session, entries: list[Entry]) -> str:
    """Why the rubric cannot be asked of this conversation, if it cannot."""
    said = {entry["role"] for entry in entries if "text" in entry or "arguments" in entry or entry["role"] == "failure"}
    if rubric.needs == "tools":
        if not session.tool_calls and not any(entry["role"] == "tool_call" for entry in entries):
            return "no tool was called"
        return "" if "tool_call" in said else "the tools' arguments were not recorded"
    if rubric.needs == "request":
        # An agent's share often starts with a handoff, and its instructions are then all that it was asked.
        if "user" not in said and not (session.agent and "system" in said):
            return "the request was not recorded"
        if said & {"tool_call", "failure"}:
            return ""
    return "" if "assistant" in said else "no answer was recorded"


def tool_call(step: Step, turn: Turn | None) -> list[Entry]:
    """Empty where nothing of the call was recorded."""
    span = step.span
    if not (span.arguments or span.result):
        return []
    return [
        *_request(turn),
        _entry("tool_call", agent=step.agent, tool=step.name, purpose=span.tool_description, arguments=span.arguments),
        _entry("failure" if step.failed else "tool", text=span.result or span.error),
    ]


def agent_run(step: Step, turn: Turn | None, session: Session) -> list[Entry]:
    """Empty where nothing of the agent's work was recorded."""
    span = step.span
    calls = [
        each.span
        for each in (turn.steps if turn else ())
        if each.kind == "llm" and each.agent == step.name and span.start <= each.span.start <= span.end
    ]
    given = calls[0].input if calls and calls[0].input else span.input
    said = [message for call in calls for message in call.output] or span.output
    work = [entry for message in said for entry in _entries(message, step.name)]
    if not any("text" in entry or "arguments" in entry for entry in work):
        return []
    team = ", ".join(share.agent for share in session.agents)
    task = [entry for message in given for entry in _entries(message, None)]
    request = [entry for entry in _request(turn) if entry not in task]
    return [*request, _entry("delegation", to=step.name, agents_in_session=team), *task, *work]


def _request(turn: Turn | None) -> list[Entry]:
    return [_entry("user", text=turn.input)] if turn and turn.input else []


def _entries(message: Message, agent: str | None) -> list[Entry]:
    text = [_entry(message.role, agent=agent, call_id=message.tool_call_id, text=message.text)] if message.text else []
    return text + [
        _entry("tool_call", agent=agent, call_id=request.id, tool=request.name, arguments=request.arguments)
        for request in message.tool_requests
    ]


def _entry(role: str, **fields: str | None) -> Entry:
    return {"role": role} | {name: text for name, text in fields.items() if text}
