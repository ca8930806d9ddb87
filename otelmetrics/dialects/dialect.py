from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from otelmetrics.model.span import Kind, Span

if TYPE_CHECKING:
    from otelmetrics.dialects.attributes import Attributes

Hook = Callable[[Span, "Attributes"], None]


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """One attribute convention. Several may apply to a span, and the first to offer a field gives it."""

    markers: tuple[str, ...] = ()  # it applies to a span with a key that starts with one of these,
    scopes: tuple[str, ...] = ()  # or whose instrumentation scope contains one of these
    kinds: Mapping[str, Mapping[str, Kind]] = field(default_factory=dict)  # by key, then by lower-case value
    fields: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # each field's keys, best first
    dimensions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # its own keys for them, best first
    people: tuple[str, ...] = ()  # where it applies, these keys name the user better than any convention's
    misused: tuple[str, ...] = ()  # and these hold no dimension, though elsewhere they do
    metadata: tuple[str, ...] = ()  # where an app's own keys go: a JSON object, or a prefix that ends in a dot
    chunk_events: tuple[str, ...] = ()  # the first span event with such a name marks a stream's first chunk
    flattened: tuple[str, str] | None = None  # prefixes of input and output messages spread over numbered keys
    quoted: bool = False  # strings arrive JSON-encoded
    log_prefix: str = ""  # of the names of all its events
    log_events: tuple[str, ...] = ()  # those that are read as spans, under its first scope
    internal: str = ""  # a span with this key is kept only for what it or its events tell of a prompt or a call
    classify: Hook | None = None  # corrects the kind and the names, before content is read
    refine: Hook | None = None  # corrects the rest


def applying(dialects: Iterable[Dialect], scope: str, keys: Iterable[str] = ()) -> list[Dialect]:
    """Each length of a flattened history has keys of its own, so this is asked often."""
    lines = "\n" + "\n".join(keys)
    return [
        each
        for each in dialects
        if any(part in scope for part in each.scopes) or any(f"\n{marker}" in lines for marker in each.markers)
    ]
