"""Generated agent traffic, in the GenAI conventions and in OpenInference, with the totals that it must give."""

import json
import random
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.spans import EPOCH, message, request, span

SPANS_A_REQUEST = 500
TEMPLATES = 48
TOOLS = ("find_order", "search_policy", "check_stock", "issue_refund")
_VOCABULARY = "the order parcel refund customer policy arrived late item store credit days please check we will send"
_SESSION, _TRACE = b"session-############", b"trace-#########"  # stand-ins that each copy overwrites


@dataclass
class Template:
    body: bytes
    totals: Counter[str]  # by session metric

    def copy(self, number: int) -> bytes:
        """Ids keep their length, so the protobuf framing holds. A trace's last byte tells it from its siblings."""
        unique = random.Random(number).randbytes(len(_TRACE))
        return self.body.replace(_TRACE, unique).replace(_SESSION, b"session-" + unique[:6].hex().encode())


class Conversation:
    """One session's spans. Each model call repeats the history so far, as real ones do."""

    def __init__(self, seed: int) -> None:
        self._dice = random.Random(seed)
        self._openinference = seed % 2 == 1
        self._numbers = count(1)
        self._now = time.time() - EPOCH / 1e9 - 600
        self._history = [("system", self._text(160))]
        self.spans: list[Span] = []
        self.totals: Counter[str] = Counter()
        for turn in range(self._dice.randint(1, 3)):
            self._turn(int.from_bytes(_TRACE + bytes([turn])))
        self.totals["span_count"] = len(self.spans)

    def _turn(self, trace: int) -> None:
        root, start, question = next(self._numbers), self._now, self._text(25)
        self._history.append(("user", question))
        for _ in range(self._dice.randint(1, 3)):
            tool = self._dice.choice(TOOLS)
            arguments = json.dumps({"order": self._dice.randrange(10**6)})
            self._add(trace, root, self._model_call("", (tool, arguments)))
            failed = self._dice.random() < 0.05
            self._add(trace, root, self._tool_call(tool, arguments), error="timed out" if failed else None)
            self.totals.update(tool_calls=1, tool_errors=failed)
        self._add(trace, root, self._model_call(answer := self._text(50)))
        if self._openinference:
            about = {"openinference.span.kind": "AGENT", "agent.name": "support"}
            about |= {"input.value": question, "output.value": answer}
        else:
            about = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
        self.spans.append(span(root, about, trace=trace, start=start, end=self._now, session=_SESSION.decode()))

    def _add(self, trace: int, parent: int, attributes: dict[str, object], error: str | None = None) -> None:
        start, self._now = self._now, self._now + self._dice.uniform(0.05, 1)
        attributes |= {
            "user.id": "customer-1",
            "app.region": "eu-west",
            "app.attempt": 1,
            "app.plan": "pro",
            "app.beta": False,
        }
        number = next(self._numbers)
        self.spans.append(span(number, attributes, trace=trace, parent=parent, start=start, end=self._now, error=error))

    def _model_call(self, answer: str, asked: tuple[str, str] | None = None) -> dict[str, object]:
        tokens = self._dice.randint(500, 4000), self._dice.randint(20, 400)
        self.totals.update(llm_calls=1, input_tokens=tokens[0], output_tokens=tokens[1])
        schemas = json.dumps([{"name": name, "description": self._text(20)} for name in TOOLS])
        describe = self._as_openinference if self._openinference else self._as_genai
        attributes = describe(tokens, schemas, answer, asked)
        self._history.append(("assistant", answer or "Let me look."))
        return attributes

    def _as_genai(self, tokens: tuple[int, int], schemas: str, answer: str, asked: tuple[str, str] | None) -> dict:
        reply = message("assistant", answer)
        if asked:
            reply["parts"] = [{"type": "tool_call", "id": "call", "name": asked[0], "arguments": asked[1]}]
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.request.temperature": 0.2,
            "gen_ai.response.model": "gpt-4o-2024-08-06",
            "gen_ai.response.id": f"{_SESSION.decode()}-{len(self.spans)}",
            "gen_ai.response.finish_reasons": ["tool_calls" if asked else "stop"],
            "gen_ai.usage.input_tokens": tokens[0],
            "gen_ai.usage.output_tokens": tokens[1],
            "gen_ai.tool.definitions": schemas,
            "gen_ai.input.messages": json.dumps([message(*said) for said in self._history]),
            "gen_ai.output.messages": json.dumps([reply]),
        }

    def _as_openinference(
        self, tokens: tuple[int, int], schemas: str, answer: str, asked: tuple[str, str] | None
    ) -> dict:
        reply = "llm.output_messages.0.message"
        attributes = {
            "openinference.span.kind": "LLM",
            "llm.provider": "anthropic",
            "llm.model_name": "claude-sonnet-4-5",
            "llm.token_count.prompt": tokens[0],
            "llm.token_count.completion": tokens[1],
            "llm.invocation_parameters": schemas,
            "input.value": json.dumps([{"role": role, "content": text} for role, text in self._history]),
            f"{reply}.role": "assistant",
        }
        for place, (role, text) in enumerate(self._history):
            attributes[f"llm.input_messages.{place}.message.role"] = role
            attributes[f"llm.input_messages.{place}.message.content"] = text
        if not asked:
            return attributes | {f"{reply}.content": answer}
        function = f"{reply}.tool_calls.0.tool_call.function"
        return attributes | {f"{function}.name": asked[0], f"{function}.arguments": asked[1]}

    def _tool_call(self, tool: str, arguments: str) -> dict[str, object]:
        result = json.dumps({"found": self._text(40)})
        self._history.append(("tool", result))
        if self._openinference:
            names = "openinference.span.kind", "tool.name", "tool.description", "input.value", "output.value"
        else:
            names = "gen_ai.operation.name", "gen_ai.tool.name", "gen_ai.tool.description"
            names += "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
        kind = "TOOL" if self._openinference else "execute_tool"
        return dict(zip(names, (kind, tool, self._text(20), arguments, result), strict=True))

    def _text(self, words: int) -> str:
        return " ".join(self._dice.choices(_VOCABULARY.split(), k=words))


class Traffic:
    """Copies of a few dozen sessions under fresh ids, cheap enough that the sender does not slow the server."""

    def __init__(self) -> None:
        conversations = map(Conversation, range(TEMPLATES))
        self._templates = [Template(request(*each.spans).SerializeToString(), each.totals) for each in conversations]
        self.totals: Counter[str] = Counter()
        self.sessions = 0

    @property
    def spans(self) -> int:
        return self.totals["span_count"]

    def requests(self, spans: int) -> Iterator[bytes]:
        """Serialised requests, until about that many more spans have been given."""
        goal = self.spans + spans
        while self.spans < goal:
            bodies, full = [], self.spans + SPANS_A_REQUEST
            while self.spans < min(full, goal):
                template = self._templates[self.sessions % TEMPLATES]
                bodies.append(template.copy(self.sessions))
                self.totals += template.totals
                self.sessions += 1
            yield b"".join(bodies)  # protobuf reads messages in a row as one


def floor_seconds(body: bytes) -> float:
    """The least that any processor does: parse a request and read each attribute. For one span, best of three."""

    def once() -> float:
        started, spans = time.thread_time(), 0
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            for each in (each for scoped in group.scope_spans for each in scoped.spans):
                values = ((item.key, item.value) for item in each.attributes)
                spans += bool({key: getattr(value, value.WhichOneof("value")) for key, value in values})
        return (time.thread_time() - started) / spans

    return min(once() for _ in range(3))
