"""The last thing done to spans and events before they can be written anywhere."""

import re
from collections.abc import Callable
from typing import TypeVar

from msgspec import json
from msgspec.structs import replace

from otelmetrics.config.telemetry import TelemetrySettings
from otelmetrics.dialects.values import parse
from otelmetrics.model.span import Evaluation, Event, Message, Part, Span, ToolRequest

Item = TypeVar("Item", Span, Event)

MAX_ENCODED_BYTES = 500_000
_MAX_ITEMS = 512
_CONTENT = ("arguments", "result", "error", "tool_description")
_NAMES = ("name", "agent", "workflow", "tool", "case")
_ESCAPED = re.compile(r"(?:\\{1,8}u[0-9a-fA-F]{4})+")
_BACKSLASHES = re.compile(r"\\+")
_encode = json.Encoder().encode


class Privacy:
    def __init__(self, settings: TelemetrySettings) -> None:
        self._store_content = settings.store_content
        self._patterns = settings.redact
        self._max_length = settings.max_text_length
        self._hides = bool(self._patterns) or not self._store_content
        self._surely_fits = min(self._max_length, MAX_ENCODED_BYTES)

    def protect(self, part: Part) -> Part:
        if self._hides:
            part = _mapped(part, self._hidden, self._hidden)
        if len(part.encoded) <= self._surely_fits:
            return part
        fitted = _mapped(part, self._fitted, self._fitted)
        return part if fitted == part else fitted  # the first is already encoded

    def _fitted(self, item: Item) -> Item:
        if len(_encode(item)) <= self._surely_fits:
            return item
        length, count = self._max_length, _MAX_ITEMS
        while len(_encode(shortened := _shortened(item, length, count))) > MAX_ENCODED_BYTES:
            if length > 1000 or count == 1:
                length //= 2
            else:
                count //= 2
        return shortened

    def _hidden(self, item: Item) -> Item:
        item = _with_content(item, self._redacted if self._store_content else lambda _: "", self._redacted)
        if isinstance(item, Span):
            for name in _NAMES:
                setattr(item, name, self._redacted(getattr(item, name)))
            item.evaluations = tuple(map(self._redacted_evaluation, item.evaluations))
        elif item.evaluation:
            item.evaluation = self._redacted_evaluation(item.evaluation)
        return item

    def _redacted(self, text: str) -> str:
        # JSON inside a text may spell a name with escapes, which must not hide it from the patterns.
        if "\\u" in text:
            readable = _ESCAPED.sub(_unescaped, text)
            if any(pattern.search(readable) for pattern in self._patterns):
                text = readable
        for pattern in self._patterns:
            text = pattern.sub(lambda found: "[redacted]" if found[0] else "", text)
        return text

    def _redacted_evaluation(self, evaluation: Evaluation) -> Evaluation:
        return Evaluation(self._redacted(evaluation.name), evaluation.score, self._redacted(evaluation.label))


def _mapped(part: Part, span: Callable[[Span], Span], event: Callable[[Event], Event]) -> Part:
    return Part(part.trace_id, list(map(span, part.spans)), list(map(event, part.events)))


def _unescaped(found: re.Match[str]) -> str:
    return str(parse('"' + _BACKSLASHES.sub(r"\\", found[0]) + '"') or found[0])


def _shortened(item: Item, length: int, count: int) -> Item:
    def cut(text: str) -> str:
        return text if len(text) <= length else f"{text[:length]}[cut: {len(text) - length} more characters]"

    def fewer(messages: tuple[Message, ...]) -> tuple[Message, ...]:
        return tuple(replace(message, tool_requests=message.tool_requests[:count]) for message in messages[-count:])

    item = _with_content(replace(item, input=fewer(item.input), output=fewer(item.output)), cut, str)
    if isinstance(item, Span):
        item.evaluations = item.evaluations[:count]
    return item


def _with_content(item: Item, text: Callable[[str], str], name: Callable[[str], str]) -> Item:
    """A copy with each text, and each requested tool's name, passed through a function."""

    def changed(message: Message) -> Message:
        requests = tuple(ToolRequest(name(each.name), each.id, text(each.arguments)) for each in message.tool_requests)
        return Message(message.role, text(message.text), requests, message.tool_call_id)

    item = replace(item, input=tuple(map(changed, item.input)), output=tuple(map(changed, item.output)))
    if isinstance(item, Span):
        for field in _CONTENT:
            setattr(item, field, text(getattr(item, field)))
    return item
