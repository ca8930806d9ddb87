"""Reading untrusted values. Nothing here raises: a value that cannot be used is absent."""

import re
from typing import Any
from uuid import UUID

from msgspec import Raw, json
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from xxhash import xxh3_64_hexdigest

MAX_NAME = 512
_MAX_DEPTH = 32
_MAX_NUMBER = 1e12
# What instrumentation writes where content capture is off.
_PLACEHOLDERS = {"<elided>", "__REDACTED__", "[REDACTED]", "<not specified>", "<not serializable>"}
_LONGEST_PLACEHOLDER = max(map(len, _PLACEHOLDERS))
_NULLS = {"", "none", "null", "nil", "<nil>", "undefined", "nan", "n/a", "unknown", "[object object]", str(UUID(int=0))}
_NULL_LENGTHS = set(map(len, _NULLS))
_ESCAPES = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)
_ANY = json.Decoder()
_encode = json.Encoder().encode
_encode_sorted = json.Encoder(order="sorted").encode


def plain(value: AnyValue, depth: int = 0) -> Any:
    match value.WhichOneof("value"):
        case "array_value" if depth < _MAX_DEPTH:
            return [item.string_value or plain(item, depth + 1) for item in value.array_value.values[:]]
        case "kvlist_value" if depth < _MAX_DEPTH:
            return {item.key: plain(item.value, depth + 1) for item in value.kvlist_value.values[:]}
        case "string_value" | "int_value" | "double_value" | "bool_value" as which:
            return getattr(value, which)
    return None


def parse(text: str | Raw, decoder: json.Decoder[Any] = _ANY) -> Any:
    """The JSON value, or None."""
    try:
        return decoder.decode(text)
    except (ValueError, RecursionError):
        text = text if isinstance(text, str) else str(text, "utf-8")
    try:  # a sender that cuts text can leave half an emoji, which should not cost the whole document
        return decoder.decode(_ESCAPES.sub(lambda found: found[1] or "\ufffd", text)) if "\\ud" in text else None
    except (ValueError, RecursionError):
        return None


def as_text(value: object, *, sort_keys: bool = False) -> str:
    if isinstance(value, str):
        return "" if len(value) <= _LONGEST_PLACEHOLDER and value in _PLACEHOLDERS else value
    try:
        text = (_encode_sorted if sort_keys else _encode)(value).decode()
    except RecursionError:
        return ""
    return "" if text == "null" else text


def is_placeholder(text: str) -> bool:
    """Code that has no value often sends the text of its language's null."""
    return len(text) in _NULL_LENGTHS and text.lower() in _NULLS


def as_name(value: object) -> str:
    return value[:MAX_NAME] if isinstance(value, str) else ""


def as_number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, (int, float, str)):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if abs(number) <= _MAX_NUMBER else None


def as_count(value: object) -> int | None:
    number = as_number(value)
    return int(number) if number is not None and number >= 0 else None


def digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode()) if text else ""
