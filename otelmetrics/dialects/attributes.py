"""Reads attributes by field. Spans come in few shapes, so where each field sits is worked out once a shape."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from otelmetrics.dialects.dialect import Dialect, applying
from otelmetrics.dialects.dimensions import DimensionReader, Places
from otelmetrics.dialects.flattened import Slots, find_slots
from otelmetrics.dialects.unread import find_unread
from otelmetrics.dialects.values import MAX_NAME, as_count, as_number, as_text, is_placeholder, parse, plain
from otelmetrics.model.span import Kind

_MAX_CACHED_CHARACTERS = 4_000_000


class Layout:
    """Where the fields are, for one scope and one list of keys."""

    def __init__(
        self, common: Dialect, dialects: Sequence[Dialect], scope: str, keys: tuple[str, ...], dimensions: Places | None
    ) -> None:
        self.dimensions = dimensions
        dialects = applying(dialects, scope, keys)
        position = {key: index for index, key in enumerate(keys)}
        self.recognised = bool(dialects)
        self.quoted = any(dialect.quoted for dialect in dialects)
        self.classifiers = [dialect.classify for dialect in dialects if dialect.classify]
        self.refiners = [dialect.refine for dialect in dialects if dialect.refine]
        self.chunk_events = {name for dialect in dialects for name in dialect.chunk_events}
        self.kinds = [(position[key], kinds) for d in dialects for key, kinds in d.kinds.items() if key in position]
        self.fields: dict[str, list[int]] = {}
        for dialect in (*dialects, common):
            for name, candidates in dialect.fields.items():
                if found := [position[key] for key in candidates if key in position]:
                    self.fields.setdefault(name, []).extend(found)
        self.has_usage = not self.fields.keys().isdisjoint(("input_tokens", "output_tokens", "usage_json"))
        self.has_ttft = not self.fields.keys().isdisjoint(("ttft_ms", "ttft_seconds", "first_chunk_time"))
        self.unread = find_unread(keys, *self._read(keys))
        for name, key in self.unread:
            self.fields.setdefault(f"unread_{name}", []).append(position[key])
        self.input_slots: list[Slots] = []
        self.output_slots: list[Slots] = []
        for dialect in dialects:
            if dialect.flattened:
                self.input_slots = self.input_slots or find_slots(keys, dialect.flattened[0])
                self.output_slots = self.output_slots or find_slots(keys, dialect.flattened[1])

    def _read(self, keys: tuple[str, ...]) -> tuple[set[str], set[str]]:
        """The keys that are read, and the fields and dimensions that they give."""
        places = [(name, index) for name, indexes in self.fields.items() for index in indexes]
        places += [(name, index) for _, name, index in self.dimensions.values] if self.dimensions else []
        return {keys[index] for _, index in places}, {name for name, _ in places}


class Attributes(Struct, gc=False):
    """The attributes of one span, event, log record or resource. A value is decoded only when it is asked for."""

    _items: Sequence[KeyValue]
    layout: Layout
    fields: dict[str, list[int]]  # the layout's

    def at(self, index: int) -> str:
        """Any value as text: a structured one as JSON."""
        value = self._items[index].value
        text = value.string_value
        if not text:
            return as_text(plain(value))
        if self.layout.quoted and text[0] == '"' and (unquoted := parse(text)) is not None:
            return as_text(unquoted)
        return text

    def text(self, field: str) -> str:
        if field in self.fields:
            for index in self.fields[field]:
                text = self._items[index].value.string_value
                if (text and not self.layout.quoted) or (text := self.at(index)):  # the first test only saves a call
                    return text
        return ""

    def words(self, field: str) -> str:
        """A list of texts as one, at a fraction of the cost of making JSON of it."""
        for index in self.fields.get(field, ()):
            value = self._items[index].value
            if text := value.string_value or " ".join([each.string_value for each in value.array_value.values[:]]):
                return text
        return ""

    def id(self, field: str) -> str:
        for index in self.fields.get(field, ()):
            if not is_placeholder(text := self.at(index)):
                return text
        return ""

    def name(self, field: str) -> str:
        return self.text(field)[:MAX_NAME] if field in self.fields else ""

    def number(self, field: str) -> float | None:
        for index in self.fields.get(field, ()):
            value = self._items[index].value
            if (number := as_number(value.double_value or plain(value))) is not None:
                return number
        return None

    def count(self, field: str) -> int | None:
        if field not in self.fields:
            return None
        for index in self.fields[field]:
            value = self._items[index].value
            whole = value.int_value
            if 0 < whole < 1 << 32 or (not whole and value.HasField("int_value")):
                return whole
            if (count := as_count(plain(value))) is not None:
                return count
        return None

    def by_key(self) -> dict[str, Any]:
        """Decodes them all, so it is for rare spans whose keys cannot be listed."""
        return {item.key: plain(item.value) for item in self._items}

    def kind(self) -> Kind | None:
        """What the span says it is, or None where it says nothing that is known."""
        kind = None
        for index, kinds in self.layout.kinds:
            kind = kinds.get(self.at(index).lower(), kind)
            if kind and kind != "other":
                break
        return kind


class AttributeReader:
    """Safe across threads: at worst two of them work out the same layout."""

    def __init__(self, common: Dialect, dialects: Sequence[Dialect], dimensions: DimensionReader) -> None:
        self._common = common
        self._dimensions = dimensions
        self._dialects = dialects
        self._layouts: dict[tuple[str, int, str], Layout] = {}
        self._cached_characters = 0

    def read(self, attributes: Sequence[KeyValue], scope: str) -> Attributes:
        items = attributes[:]  # much faster than iterating
        keys = [item.key for item in items]
        shape = scope, len(keys), "\0".join(keys)  # one text is quicker to hash than many
        layout = self._layouts.get(shape)
        if layout is None:
            places = self._dimensions.locate(scope, keys)
            layout = self._layouts[shape] = Layout(self._common, self._dialects, scope, tuple(keys), places)
            self._cached_characters += 1000 + sum(len(key) + 100 for key in keys)
            if self._cached_characters > _MAX_CACHED_CHARACTERS:
                self._layouts, self._cached_characters = {}, 0
        return Attributes(items, layout, layout.fields)
