"""Telemetry in its stored form, free of any attribute convention.

These structs are written to the inbox and the store as JSON, so a field may be added, with a default, but never
renamed or given another meaning.
"""

from typing import Literal

from msgspec import Struct, json

Kind = Literal["llm", "tool", "agent", "retrieval", "other"]


class ToolRequest(Struct, omit_defaults=True, gc=False):
    """A tool call that a model asked for."""

    name: str = ""
    id: str = ""
    arguments: str = ""


class Message(Struct, omit_defaults=True, gc=False):
    role: str  # system, user, assistant or tool
    text: str = ""
    tool_requests: tuple[ToolRequest, ...] = ()
    tool_call_id: str = ""


class Usage(Struct, omit_defaults=True, gc=False):
    """Input includes cache reads and writes, and output includes reasoning. None means not reported."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    cache_added: bool = False  # the span reported its input without the cache buckets


class Logprobs(Struct, gc=False):
    mean: float
    lowest: float
    highest: float


class Evaluation(Struct, omit_defaults=True, gc=False):
    """A `gen_ai.evaluation.result` event."""

    name: str
    score: float | None = None
    label: str = ""


class Span(Struct, omit_defaults=True, gc=False):
    trace_id: str
    span_id: str
    parent_id: str = ""
    name: str = ""
    start: int = 0  # nanoseconds since the epoch; both are 0 where the reported times are impossible
    end: int = 0
    service: str = ""
    service_version: str = ""
    scope: str = ""
    kind: Kind = "other"
    session_id: str = ""
    case: str = ""  # test.case.name
    agent: str = ""
    failure: str = ""  # the evidence that it failed: status, error.type, isError or pattern
    error: str = ""
    dropped_attributes: int = 0

    provider: str = ""
    model: str = ""
    response_id: str = ""
    usage: Usage | None = None
    reported_cost: float | None = None
    logprobs: Logprobs | None = None
    input: tuple[Message, ...] = ()
    output: tuple[Message, ...] = ()
    input_hash: str = ""  # of the user's text, normalised
    schema_valid: bool | None = None  # of the answer

    tool: str = ""
    tool_call_id: str = ""
    arguments: str = ""
    result: str = ""
    arguments_hash: str = ""  # hashes are taken before text is redacted or cut, and are empty with nothing recorded
    result_hash: str = ""

    evaluations: tuple[Evaluation, ...] = ()

    @property
    def duration_ms(self) -> float | None:
        return (self.end - self.start) / 1e6 if self.start else None


class Event(Struct, omit_defaults=True, gc=False):
    """What one log record adds to the span that it names."""

    span_id: str = ""
    time: int = 0
    session_id: str = ""
    input: tuple[Message, ...] = ()
    output: tuple[Message, ...] = ()
    evaluation: Evaluation | None = None


class Part(Struct, omit_defaults=True, gc=False):
    """What one request held of one trace: the unit of the inbox and of the store."""

    trace_id: str
    spans: list[Span] = []
    events: list[Event] = []


encode_part = json.Encoder().encode
decode_part = json.Decoder(Part).decode
