"""Telemetry in its stored form, free of any attribute convention.

These structs are written to the inbox and the store as JSON, so a field may be added, with a default, but never
renamed or given another meaning.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Literal, TypeVar

from msgspec import Struct, json

Kind = Literal["llm", "tool", "agent", "retrieval", "other"]
Told = Literal["", "prompt", "request", "llm", "tool"]  # a request is the start of a model call
Lack = Literal["", "cache_write", "reasoning", "calls"]
LOGGED = "log events"  # the scope of a span that was made of one
FINISH_REASONS = (
    "refusal",
    "content_filter",
    "length",
    "error",
    "tool_calls",
    "other",
    "stop",
    "",
)  # most telling first
CUT_OFF = frozenset({"length"})
REFUSED = frozenset({"content_filter", "refusal"})
SUCCESS_WORDS = ("true", "yes", "pass", "passed", "success", "succeeded", "correct")
FAILURE_WORDS = ("false", "no", "fail", "failed", "failure", "incorrect")
VERDICTS = dict.fromkeys(SUCCESS_WORDS, True) | dict.fromkeys(FAILURE_WORDS, False)
_Item = TypeVar("_Item")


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
    cache_unseen: bool = False  # its instrumentor cannot report cached tokens, so there may have been some
    lacks: Lack = ""  # what else it may leave out, so that the true cost may be higher
    # Parts of the counts above that may have a price of their own.
    cache_write_1h: int | None = None
    cache_read_audio: int | None = None
    input_audio: int | None = None  # the cached too
    input_image: int | None = None
    output_audio: int | None = None
    output_image: int | None = None
    compaction: "Usage | None" = None  # of a pass that summarised the context before the reply
    unexplained: int | None = None  # tokens that only the span's total has, and that may be of any kind


class Logprobs(Struct, gc=False):
    mean: float
    lowest: float
    highest: float


class Evaluation(Struct, omit_defaults=True, gc=False):
    """A named score or label, from a person or an evaluator."""

    name: str
    score: float | None = None
    label: str = ""
    comment: str = ""
    echoed: bool = False  # our own judges gave it, and it came back to us


class Span(Struct, omit_defaults=True, gc=False):
    trace_id: str
    span_id: str
    parent_id: str = ""
    name: str = ""
    start: int = 0  # nanoseconds since the epoch; both are 0 where the reported times are impossible
    end: int = 0
    service: str = ""
    service_version: str = ""  # its resource's
    scope: str = ""
    environment: str = ""  # its own, else its resource's
    remote_parent: bool = False  # its parent is in another process, which may send us nothing
    resource: tuple[tuple[str, str], ...] = ()  # its resource's other dimensions
    dimensions: dict[str, str] = {}  # those that it states itself
    kind: Kind = "other"
    session_id: str = ""
    case: str = ""  # test.case.name
    agent: str = ""
    workflow: str = ""  # of a call: its owner if it has no other and an agent of the session has this name
    maybe_wrapper: bool = False  # a graph or one of its nodes: an agent only if it owns a call
    handed_over: bool = False  # another agent ran just before it, in another trace
    paused: bool = False  # it stopped to wait, as for an approval
    is_outcome: bool = False  # it tells how a call ended that an earlier span began
    may_be_total: bool = False  # its usage may include that of the call before it in a tool loop
    failure: str = ""  # the evidence that it failed: status, error.type, isError or pattern
    hides_failure: bool = False  # of a tool: it would look the same had it failed
    error: str = ""
    error_hash: str = ""
    hidden_cause: str = ""  # with content off, a keyed hash of why it failed, or of the error that is its result
    error_type: str = ""  # a class or a code, and never free text
    rejected: bool = False  # the provider answered with an error status, so the request used nothing
    dropped_attributes: int = 0
    unread: tuple[tuple[str, str], ...] = ()  # fields that it lacks, each with a key of its own that looks like it

    provider: str = ""
    model: str = ""
    requested_model: str = ""  # where the reply names another
    response_id: str = ""
    usage: Usage | None = None
    service_tier: str = ""  # in lower case, such as flex, priority, fast or batch; empty for the standard one
    reported_cost: float | None = None  # a client's own estimate
    charged_cost: float | None = None  # what a gateway says that it charged
    logprobs: Logprobs | None = None
    finish_reason: str = ""  # one of FINISH_REASONS
    ttft_ms: float | None = None  # the wait for the first chunk of a streamed reply
    input: tuple[Message, ...] = ()  # the system prompt and what is new since the model last spoke
    output: tuple[Message, ...] = ()
    has_history: bool = False  # the input went on from an earlier reply
    asked_for_tools: bool = False  # by its finish reason, which is there even where messages are not
    input_hash: str = ""  # of the user's text, normalised
    schema_valid: bool | None = None  # of the answer

    tool: str = ""  # also set on a framework's own tools, whose kind is "other"
    tool_call_id: str = ""
    tool_description: str = ""
    arguments: str = ""
    result: str = ""
    arguments_hash: str = ""  # hashes are taken before text is redacted or cut, and are empty with nothing recorded
    result_hash: str = ""

    tells: Told = ""  # only a coding agent's: what it is one account of, or with the kind "other" a part of one
    turn_id: str = ""
    aside: bool = False  # a subagent's work, or a chore such as writing a title
    declined: bool = False  # the user refused or stopped it
    routine: bool = False  # of a tool whose failures are ordinary work, as those of a shell are

    evaluations: tuple[Evaluation, ...] = ()
    graph_determinism: float | None = None  # as the app's own graph reports them
    graph_dynamism: float | None = None

    @property
    def duration_ms(self) -> float | None:
        """An event that gives no duration has only its moment."""
        return (self.end - self.start) / 1e6 if self.start and (self.start < self.end or not self.tells) else None


class Event(Struct, omit_defaults=True, gc=False):
    """What one log record adds to the span that it names."""

    span_id: str = ""
    time: int = 0
    session_id: str = ""
    service: str = ""
    environment: str = ""
    input: tuple[Message, ...] = ()
    output: tuple[Message, ...] = ()
    evaluation: Evaluation | None = None
    has_history: bool = False
    input_hash: str = ""
    schema_valid: bool | None = None
    finish_reason: str = ""


class Part(Struct, omit_defaults=True, frozen=True, dict=True):
    """What one request held of one trace: the unit of the inbox and of the store. Nothing in it may be changed."""

    trace_id: str
    spans: list[Span] = []
    events: list[Event] = []

    @cached_property
    def encoded(self) -> bytes:
        return json.encode(self)


def without_history(
    items: Sequence[_Item], read: Callable[[_Item], Sequence[Message]]
) -> tuple[tuple[Message, ...], bool]:
    """A model's input less what it repeats, and whether it repeated any. The history itself is never read."""
    new: list[Message] = []
    for item in reversed(items):
        for message in reversed(read(item)):
            if message.role != "assistant":
                new.append(message)
            elif new:
                return (*_system_prompts(map(read, items)), *new[::-1]), True
    return tuple(new[::-1]), False


def _system_prompts(items: Iterable[Sequence[Message]]) -> list[Message]:
    prompts: list[Message] = []
    for messages in items:
        for message in messages:
            if message.role != "system":
                return prompts
            prompts.append(message)
    return prompts


def user_text(messages: Sequence[Message]) -> str:
    """People often send several messages before they get a reply."""
    return "\n".join([message.text for message in messages if message.role == "user" and message.text])


def answer_in(output: Sequence[Message]) -> Message | None:
    """The last message, unless it asks for tools."""
    return output[-1] if output and not output[-1].tool_requests else None


def most_telling(*finish_reasons: str) -> str:
    return min(finish_reasons, key=FINISH_REASONS.index)


decode_part = json.Decoder(Part).decode


def received_part(encoded: bytes) -> Part:
    """One that is to be stored. It keeps its bytes, whose hash is its id whichever release wrote or reads it."""
    part = decode_part(encoded)
    part.__dict__["encoded"] = encoded
    return part
