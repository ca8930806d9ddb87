"""A conversation as an app without OpenTelemetry posts it, and the spans that it would have sent."""

import json
import time
import uuid
from collections.abc import Iterator
from datetime import datetime
from itertools import count
from typing import Annotated, Any, Literal

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from pydantic import AfterValidator, AliasChoices, BaseModel, Field, JsonValue
from xxhash import xxh3_128_hexdigest

from otelmetrics.evals.spans import new_request, new_span, said
from otelmetrics.model.times import to_microseconds, zoned


def _in_range(moment: datetime) -> datetime:
    if not 1971 <= moment.year <= 2200:
        raise ValueError("expected a time from 1971 to 2200")
    return zoned(moment)


Name = Annotated[str, Field(max_length=500)]
Time = Annotated[datetime, AfterValidator(_in_range)]
Milliseconds = Annotated[float, Field(ge=0, le=1e9)]
Tokens = Annotated[int, Field(ge=0, le=10**12)]


class ToolCall(BaseModel):
    name: Name = Field(min_length=1)
    arguments: JsonValue = None
    result: JsonValue = None
    error: str | None = None
    latency_ms: Milliseconds | None = None

    @property
    def failure(self) -> str:
        result = self.result if isinstance(self.result, dict) else {}
        return self.error or _text(result.get("error") or None) or ("error" if result.get("status") == "error" else "")


class TurnCost(BaseModel):
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    total_cost: float | None = Field(None, ge=0, le=1e9)


class Turn(BaseModel):
    role: Literal["user", "agent", "assistant"]
    content: str = ""
    timestamp: Time | None = None
    model: Name | None = None
    tool_calls: list[ToolCall] = Field([], max_length=200)
    latency_ms: Milliseconds | None = None
    cost: TurnCost = TurnCost()


class Metadata(BaseModel):
    service: Name = "trajectories"
    version: Name = ""
    agent: Name = Field("agent", validation_alias=AliasChoices("agent", "agent_id"))
    model: Name | None = None
    case: Name | None = None


def _has_a_reply(turns: list[Turn]) -> list[Turn]:
    if all(turn.role == "user" for turn in turns):
        raise ValueError("at least one turn must be the agent's")
    if sum(len(turn.tool_calls) for turn in turns) > 10_000:
        raise ValueError("a trajectory has at most 10,000 tool calls")
    return turns


class Trajectory(BaseModel):
    id: Name = Field(
        default_factory=lambda: uuid.uuid4().hex, min_length=1, validation_alias=AliasChoices("id", "trajectory_id")
    )
    timestamp: Time | None = None
    turns: Annotated[list[Turn], Field(max_length=1000), AfterValidator(_has_a_reply)]
    metadata: Metadata = Metadata()


def to_request(trajectory: Trajectory, session_attribute: str) -> ExportTraceServiceRequest:
    """Ids follow from the trajectory's id and each turn's place, so posting it again counts nothing twice."""
    spans = _Writer(trajectory, session_attribute).spans()
    return new_request(spans, trajectory.metadata.service, trajectory.metadata.version)


class _Writer:
    def __init__(self, trajectory: Trajectory, session_attribute: str) -> None:
        self._trajectory = trajectory
        self._session_attribute = session_attribute
        replies = [turn for turn in trajectory.turns if turn.role != "user"]
        # A time of zero means unknown. Spans then keep their order by their ids.
        self._timed = all(turn.latency_ms is not None for turn in replies)
        length = sum(_nanoseconds(turn.latency_ms) for turn in replies)
        start = trajectory.turns[0].timestamp or trajectory.timestamp
        self._now = _since_epoch(start) if start else max(1, time.time_ns() - length)

    def spans(self) -> Iterator[Span]:
        exchanges: list[tuple[list[Turn], list[Turn]]] = []
        for turn in self._trajectory.turns:
            if not exchanges or (turn.role == "user" and exchanges[-1][1]):
                exchanges.append(([], []))
            exchanges[-1][turn.role != "user"].append(turn)
        stem = xxh3_128_hexdigest(f"trajectory {self._trajectory.id}".encode())[:28]
        for number, (asked, replies) in enumerate(exchanges):
            if replies:
                yield from self._exchange(f"{stem}{number:04x}", asked, replies)

    def _exchange(self, trace_id: str, asked: list[Turn], replies: list[Turn]) -> Iterator[Span]:
        metadata, ids = self._trajectory.metadata, (f"{number:016x}" for number in count(1))
        if stamp := next((turn.timestamp for turn in (*reversed(asked), *replies) if turn.timestamp), None):
            self._now = max(self._now, _since_epoch(stamp))
        root, start = next(ids), self._now
        question = said("user", "\n".join(turn.content for turn in asked))
        for turn in replies:
            end = self._now + _nanoseconds(turn.latency_ms)
            for call in turn.tool_calls:
                times = self._advance(min(end, self._now + _nanoseconds(call.latency_ms)))
                yield new_span((trace_id, next(ids), root), times, "execute_tool", _of_tool(call), call.failure)
            of_model = {
                "gen_ai.operation.name": "chat",
                "gen_ai.request.model": turn.model or metadata.model,
                "gen_ai.usage.input_tokens": turn.cost.input_tokens,
                "gen_ai.usage.output_tokens": turn.cost.output_tokens,
                "gen_ai.usage.cost": turn.cost.total_cost,
                "gen_ai.input.messages": question if turn is replies[0] else None,
                "gen_ai.output.messages": said("assistant", turn.content),
            }
            yield new_span((trace_id, next(ids), root), self._advance(end), "chat", of_model)
        of_agent = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": metadata.agent,
            "test.case.name": metadata.case,
            self._session_attribute: self._trajectory.id,
        }
        yield new_span((trace_id, root, ""), (start, self._now) if self._timed else (0, 0), "invoke_agent", of_agent)
        self._now += 1

    def _advance(self, end: int) -> tuple[int, int]:
        start, self._now = self._now, end
        return (start, end) if self._timed else (0, 0)


def _of_tool(call: ToolCall) -> dict[str, str | None]:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.call.arguments": _text(call.arguments),
        "gen_ai.tool.call.result": _text(call.result),
    }


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _nanoseconds(milliseconds: float | None) -> int:
    return round((milliseconds or 0) * 1e6)


def _since_epoch(moment: datetime) -> int:
    return to_microseconds(moment) * 1000
