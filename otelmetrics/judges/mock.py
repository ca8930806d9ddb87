"""A stand-in for an OpenAI-compatible model. It reads nothing, and fills in whatever schema it is given."""

import asyncio
import json
import random
import time
from dataclasses import dataclass, field
from typing import Any, Literal

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from otelmetrics.judges.client import MOCK_FINGERPRINT
from otelmetrics.judges.replies import SCHEMA_LEAD

Failure = Literal["error", "rate-limit", "cut", "not-json"]
REASONING = "Mock verdict: no model read this."


@dataclass
class MockModel:
    score: float = 0.75
    delay: float = 0
    failure_rate: float = 0
    failure: Failure = "error"
    chance: random.Random = field(default_factory=lambda: random.Random(0))

    def app(self) -> Starlette:
        return Starlette(routes=[Route("/{path:path}", self.respond, methods=["POST"])])

    async def respond(self, request: Request) -> Response:
        try:
            body = await request.json()
            text = json.dumps(self._answer(body))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return error_reply(400, "expected a chat completion request")
        await asyncio.sleep(self.delay)
        match self.failure if self.chance.random() < self.failure_rate else None:
            case "error":
                return error_reply(500, "mock failure")
            case "rate-limit":
                return error_reply(429, "mock rate limit")
            case "cut":
                return completion_reply(body, text[: len(text) // 2], "length")
            case "not-json":
                return completion_reply(body, REASONING)
        return completion_reply(body, text)

    def _answer(self, body: dict[str, Any]) -> object:
        schema = (body.get("response_format") or {}).get("json_schema", {}).get("schema")
        _, lead, stated = str(body["messages"][0]["content"]).rpartition(SCHEMA_LEAD)
        schema = schema or (json.loads(stated) if lead else None)
        return self._fill(schema, schema.get("$defs", {})) if schema else {"score": self.score, "reason": REASONING}

    def _fill(self, schema: dict[str, Any], definitions: dict[str, Any]) -> object:
        match schema:
            case {"$ref": reference}:
                return self._fill(definitions[reference.rpartition("/")[2]], definitions)
            case {"const": value} | {"enum": [value, *_]}:
                return value
            case {"anyOf": [first, *_]} | {"oneOf": [first, *_]}:
                return self._fill(first, definitions)
            case {"type": "object"}:
                return {name: self._fill(each, definitions) for name, each in schema.get("properties", {}).items()}
            case {"type": "array"}:
                return [self._fill(schema.get("items", {}), definitions)] * min(schema.get("minItems") or 1, 100)
            case {"type": "number" | "integer" as kind}:
                lowest = schema.get("minimum", 0)
                number = lowest + self.score * (schema.get("maximum", lowest + 1) - lowest)
                return round(number) if kind == "integer" else number
            case {"type": "boolean"}:
                return self.score >= 0.5
        return REASONING


def completion_reply(request: dict[str, Any], text: str, finish_reason: str = "stop") -> Response:
    given, written = len(json.dumps(request["messages"])) // 4, len(text) // 4
    return JSONResponse(
        {
            "id": "chatcmpl-mock",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request.get("model", "mock"),
            "system_fingerprint": MOCK_FINGERPRINT,
            "choices": [
                {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
            ],
            "usage": {"prompt_tokens": given, "completion_tokens": written, "total_tokens": given + written},
        }
    )


def error_reply(status: int, message: str) -> Response:
    return JSONResponse({"error": {"message": message, "type": "mock_error"}}, status)
