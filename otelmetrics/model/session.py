"""A session with its calls resolved: what metrics, judges and the page read."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import Struct

from otelmetrics.model.span import Evaluation, Kind, Message, Span, ToolRequest, Usage

MIXED = "(mixed)"  # what a session has where its spans disagree
SENT_ID = "sent_id"  # the dimension of a session that had no room under its id
LONGEST_SENT_ID = 200


class Cost(Struct, gc=False):
    usd: float
    source: str  # the price entry that gave it
    whole: bool = True  # false where the reply lacks a count that its price needs
    saved: float | None = None  # what its cached tokens would have cost more, where they and their price are known
    upper_bound: bool = False  # some of its input may have been cached, and cost less


class Step(Struct, gc=False):
    """One span in its place in the session."""

    span: Span  # with the content of its log records and of other descriptions of the same call
    kind: Kind  # what it counts as: a second description of a call, a false tool or a wrapper is "other"
    name: str  # of the model, tool or agent, else of the span
    agent: str  # the agent that owns it
    depth: int
    failed: bool = False
    usage: Usage | None = None  # set only where it counts
    cost: Cost | None = None
    delegated: bool = False  # it ran inside a tool call
    scopes: tuple[str, ...] = ()  # of a call: the instrumentation that described it
    outermost: bool = False  # in a trace with a failure: it is the root, or the top of a framework's spans
    dimensions: dict[str, str] = {}  # its own or inherited, and those of its call

    @property
    def used_nothing(self) -> bool:
        """An error in the middle of a reply can have the same status as a request that was turned away."""
        return self.failed and self.span.rejected and not self.usage and not self.span.output


Said = tuple[Message, Step | None]  # what only a model's input holds has no step of its own


@dataclass(slots=True)
class Turn:
    """One user input and all that it set off."""

    input: str
    output: str
    latency_ms: float | None
    steps: list[Step]
    failure: Step | None = None  # the error that it ended in


@dataclass(slots=True)
class Session:
    """A whole session or, where `agent` is set, one agent's share of it. Every list of steps is in span order."""

    id: str
    service: str
    service_version: str = ""
    agent: str = ""
    case: str = ""
    dimensions: dict[str, str] = field(default_factory=dict)
    start: int = 0
    end: int = 0

    steps: list[Step] = field(default_factory=list)  # every span
    llm_calls: list[Step] = field(default_factory=list)
    tool_calls: list[Step] = field(default_factory=list)
    agent_runs: list[Step] = field(default_factory=list)
    # The model calls, and any other span whose usage counts because nothing beneath it reports any.
    billable: list[Step] = field(default_factory=list)
    agents: list["Session"] = field(default_factory=list)  # shares, by first appearance

    llm_traced: bool = True  # false where the stack records no model calls, so their count is unknown
    tools_traced: bool = True  # false where the model asked for tools and the stack recorded none

    coding: bool = False  # it is a coding agent's, whose turns do not follow its traces
    turns: list[Turn] = field(default_factory=list)
    input: str = ""  # the first user text
    output: str = ""  # the last answer
    input_hash: str = ""
    schema_valid: bool | None = None
    evaluations: list[Evaluation] = field(default_factory=list)  # oldest first, with only a name, score and label
    feedback: list[Evaluation] = field(default_factory=list)  # those that are not our judges', with their comments

    closed: bool = True  # false while more spans are awaited
    unfinished_traces: frozenset[str] = frozenset()  # those that lack a parent span
    partial: str = ""  # why spans are missing: "expired", or "capped" in a monitor and in the first release's records
    # Oddities worth showing, each with a count: session_id_conflicts, dropped_attributes, usage_mismatches.
    notes: dict[str, int] = field(default_factory=dict)

    @property
    def path(self) -> list[str]:
        return [call.name for call in self.tool_calls]

    @property
    def moves(self) -> list[str]:
        """Agent runs and tool calls by name, with equal neighbours collapsed."""
        names: list[str] = []
        for step in self.steps:
            if step.kind in ("agent", "tool") and (not names or names[-1] != step.name):
                names.append(step.name)
        return names

    def conversation(self) -> list[Message]:
        """What was said, once and in order, with tool calls and their results."""
        return [message for message, _ in self.transcript() if message.text or message.tool_requests]

    def transcript(self) -> Iterator[Said]:
        """The conversation with each message's step. A failure that said nothing has an empty message."""
        prompts: set[str] = set()
        return (said for turn in self.turns for said in _said(turn, prompts))


def _said(turn: Turn, prompts: set[str]) -> Iterator[Said]:
    first = next((step for step in turn.steps if step.kind == "llm"), None)
    yield from _new_prompts(first, prompts) if first else ()
    yield Message("user", turn.input), None

    # Where tool spans hold the results, the copies in the next model input are left out.
    results_traced = any(step.kind == "tool" and (step.span.result or step.span.error) for step in turn.steps)
    waiting: defaultdict[str, deque[str]] = defaultdict(lambda: deque(maxlen=512))  # request ids by tool name
    heard = {turn.input, *(message.text for message in first.span.input)} if first else {turn.input}
    answer = ""
    for step in turn.steps:
        span = step.span
        if step.kind == "llm":
            yield from _new_prompts(step, prompts)
            for message in span.input:
                if message.role == "tool" and not results_traced:
                    yield message, None
                elif message.role == "user" and message.text not in heard:
                    heard.add(message.text)
                    if span.has_history and not step.delegated and step is not first:
                        yield message, None
            for message in span.output:
                for request in message.tool_requests:
                    waiting[request.name].append(request.id)
                answer = message.text
                yield message, step
            if step.failed and not span.output:
                yield Message("assistant"), step
        elif step.kind in ("tool", "retrieval") and (span.arguments or span.result or step.kind == "tool"):
            call_id = span.tool_call_id
            if asked := waiting[step.name]:
                call_id = call_id if call_id in asked else asked[0]
                asked.remove(call_id)
            else:
                yield Message("assistant", tool_requests=(ToolRequest(step.name, call_id, span.arguments),)), step
            yield Message("tool", span.result or span.error, tool_call_id=call_id), step
    if turn.output != answer:
        yield Message("assistant", turn.output), next((step for step in turn.steps if step.kind == "agent"), None)
    if turn.failure and turn.failure.kind not in ("llm", "tool"):
        yield Message("assistant"), turn.failure


def _new_prompts(call: Step, prompts: set[str]) -> Iterator[Said]:
    for message in call.span.input:
        if message.role == "system" and message.text not in prompts:
            prompts.add(message.text)
            yield message, None
