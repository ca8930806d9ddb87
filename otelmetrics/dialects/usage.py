"""Token counts. Only known keys are read, because breakdowns repeat what the totals hold."""

from typing import Any

from otelmetrics.dialects.attributes import Attributes
from otelmetrics.dialects.values import as_count, parse
from otelmetrics.model.span import Usage


def read_usage(attributes: Attributes, *, cache_exclusive: bool) -> Usage | None:
    fields, count = attributes.fields, attributes.count
    if "input_tokens" in fields or "output_tokens" in fields:
        usage = Usage(
            count("input_tokens"),
            count("output_tokens"),
            count("cache_read_tokens"),
            count("cache_write_tokens"),
            count("reasoning_tokens"),
        )
    elif "usage_json" in fields and isinstance(document := parse(attributes.text("usage_json")), dict):
        usage = _from_json(document)
        # Langfuse's own buckets exclude one another.
        cache_exclusive = cache_exclusive or "input" in document
        if "output" in document and usage.output is not None:
            usage.output += usage.reasoning or 0
    else:
        return None
    if usage.input is None and usage.output is None:
        return None

    cached = (usage.cache_read or 0) + (usage.cache_write or 0)
    if cached and usage.input is not None:
        in_total_only = count("total_tokens") == usage.input + cached + (usage.output or 0)
        if cache_exclusive or cached > usage.input or in_total_only:
            usage.input += cached
            usage.cache_added = True
    if usage.reasoning and usage.output is not None and usage.reasoning > usage.output:
        usage.output += usage.reasoning
    return usage


def _from_json(document: dict[str, Any]) -> Usage:
    counts = dict(document)
    for key, value in document.items():
        if key.endswith("_details") and isinstance(value, dict):
            counts |= value

    def first(*keys: str) -> int | None:
        return next((count for key in keys if key in counts and (count := as_count(counts[key])) is not None), None)

    return Usage(
        first("input_tokens", "prompt_tokens", "input"),
        first("output_tokens", "completion_tokens", "output"),
        first("cached_tokens", "cache_read_input_tokens", "input_cached_tokens", "input_cache_read"),
        first("cache_creation_input_tokens", "cache_write_tokens", "input_cache_creation"),
        first("reasoning_tokens", "output_reasoning_tokens", "output_reasoning"),
    )
