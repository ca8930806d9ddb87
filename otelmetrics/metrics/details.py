"""Evidence for a row's details, kept small whatever the size of the session."""

from bisect import bisect_right
from collections.abc import Collection
from itertools import accumulate, islice
from typing import Any

from otelmetrics.model.session import Step

MAX_ITEMS = 1_000
MAX_CHARACTERS = 50_000
MAX_NAME = 256


def capped(details: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Cut the lists of names, or dicts by name, under these keys, and flag any cut."""
    for key in keys:
        items = details[key]
        if len(items) > MAX_ITEMS or len("".join(items)) > MAX_CHARACTERS:
            keep = _fitting(items)
            details[key] = dict(islice(items.items(), keep)) if isinstance(items, dict) else items[:keep]
            details["truncated"] = True
    return details


def _fitting(names: Collection[str]) -> int:
    return bisect_right(list(accumulate(map(len, islice(names, MAX_ITEMS)))), MAX_CHARACTERS)


def set_off_by(step: Step, **evidence: Any) -> dict[str, Any]:
    """Alerts take their id from this span, so it must stay the same as the session grows."""
    return {"trace_id": step.span.trace_id, "span_id": step.span.span_id, **evidence}
