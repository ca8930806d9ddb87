"""Figures taken from text before it is redacted, cut or dropped."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from otelmetrics.dialects.patterns import timed_validator
from otelmetrics.dialects.tools import FINAL_ANSWER_TOOLS
from otelmetrics.dialects.values import as_number, digest, parse
from otelmetrics.model.span import Event, Logprobs, Message, Span, answer_in, user_text

_HASHES = {kind: [field for field in kind.__struct_fields__ if field.endswith("_hash")] for kind in (Span, Event)}


class Deriver:
    def __init__(self, schema: dict[str, Any] | None) -> None:
        self._validator = None if schema is None else timed_validator(schema)

    def derive(self, item: Span | Event) -> None:
        if item.input and (asked := _question(item)):
            item.input_hash = digest(asked)
        if item.output:
            if item.output[-1].tool_requests:
                item.output = _with_final_answer(item.output)
            if self._validator and (answer := answer_in(item.output)) and answer.text:
                item.schema_valid = self._is_valid(answer.text)

    def _is_valid(self, text: str) -> bool | None:
        from referencing.exceptions import Unresolvable

        assert self._validator
        value = parse(text)
        if value is None and text.strip() != "null":
            return False
        try:
            return bool(self._validator.is_valid(value))
        except (Unresolvable, RecursionError, ArithmeticError, TimeoutError):
            return None


def hashed_texts(item: Span | Event) -> dict[str, str]:
    """For each hash that the item has, by its field, the text that it stands for."""
    return {
        field: _question(item) if field == "input_hash" else getattr(item, field.removesuffix("_hash"))
        for field in _HASHES[type(item)]
        if getattr(item, field)
    }


def _question(item: Span | Event) -> str:
    return " ".join(user_text(item.input).casefold().split())


def _with_final_answer(output: Sequence[Message]) -> tuple[Message, ...]:
    """Some frameworks have the model give its answer as the arguments of a tool."""
    for request in output[-1].tool_requests:
        if request.name in FINAL_ANSWER_TOOLS:
            arguments = parse(request.arguments)
            answer = arguments.get("answer") if request.name == "final_answer" and isinstance(arguments, dict) else None
            return (*output[:-1], Message("assistant", answer if isinstance(answer, str) else request.arguments))
    return tuple(output)


def read_logprobs(text: str) -> Logprobs | None:
    """From the first list of token logprobs in a response."""
    pending = [parse(text)]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            tokens = node.get("logprobs")
            tokens = tokens.get("content") if isinstance(tokens, dict) else tokens
            if isinstance(tokens, list):
                found = (as_number(token.get("logprob")) for token in tokens if isinstance(token, dict))
                if values := [value for value in found if value is not None and value <= 0]:
                    return Logprobs(fmean(values), min(values), max(values))
            pending.extend(reversed(node.values()))
        elif isinstance(node, list):
            pending.extend(reversed(node))
    return None
