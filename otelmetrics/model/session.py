"""A session with its calls resolved: what metrics, judges and the page read."""

from dataclasses import dataclass, field

from msgspec import Struct

from otelmetrics.model.span import Evaluation, Kind, Message, Span, Usage


class Cost(Struct, gc=False):
    usd: float
    source: str  # the price entry that gave it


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


@dataclass(slots=True)
class Turn:
    """One user input and all that it set off."""

    input: str
    output: str
    latency_ms: float | None
    steps: list[Step]


@dataclass(slots=True)
class Session:
    """A whole session or, where `agent` is set, one agent's share of it. Every list of steps is in span order."""

    id: str
    service: str
    service_version: str = ""
    agent: str = ""
    case: str = ""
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

    turns: list[Turn] = field(default_factory=list)
    input: str = ""  # the first user text
    output: str = ""  # the last answer
    input_hash: str = ""
    schema_valid: bool | None = None
    evaluations: list[Evaluation] = field(default_factory=list)

    partial: str = ""  # why spans are missing: "capped" or "expired"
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
        raise NotImplementedError
