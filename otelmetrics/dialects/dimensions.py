"""What sessions and calls can be told apart by, and how a span or a resource says it.

A key names an attribute or, with `metadata.` in front, a member of any framework's metadata. The user's name either.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import defstruct, json

from otelmetrics.config.settings import Settings
from otelmetrics.dialects.dialect import Dialect, applying
from otelmetrics.dialects.values import as_text, is_placeholder, parse
from otelmetrics.model.errors import UserError
from otelmetrics.model.session import SENT_ID

_MEMBER = "metadata."


def _metadata(*members: str) -> list[str]:
    return [_MEMBER + member for member in members]


# Of sessions and spans, each with the keys that hold it under any convention, best first.
SHARED: dict[str, tuple[str, ...]] = {
    "environment": ("deployment.environment.name", "deployment.environment"),
    "version": ("service.version",),
    "user": ("user.id", "enduser.id", "enduser.pseudo.id", "user.hash", *_metadata("user.id", "user_id", "userId")),
    "tenant": ("tenant.id", *_metadata("tenant.id", "tenant_id", "tenantId", "tenant")),
    "prompt": ("gen_ai.prompt.name", *_metadata("prompt_name")),
}
# Of calls alone, each with the kinds of call that have it.
OF_CALLS = {
    "model": ("llm",),
    "provider": ("llm",),
    "finish_reason": ("llm",),
    "tool": ("tool",),
    "error_type": ("llm", "tool", "retrieval"),
}
# A dialect may also give these, which go into a dimension.
PROMPT_VERSION = "prompt.version"
RELEASE = "version.fallback"  # it stands in where the resource names no version, as it may be that of only a part

_RESERVED = ("service", "agent", "session_id", "case", "kind", "time", "problem", "signal", SENT_ID, *OF_CALLS)
_LONGEST_CACHED = 200
_OWN, _PERSON = 2 << 20, 1 << 20  # how much better than a convention's such a key ranks

_Use = tuple[int, str]  # a key's rank, and the dimension that it gives


def check_names(settings: Settings, metrics: Iterable[str]) -> None:
    """A condition names a metric or a dimension, so no name can be both."""
    taken = {*_RESERVED, *metrics, *(rubric.name for rubric in settings.judge.rubrics)}
    for name in settings.telemetry.dimensions:
        if name in taken:
            raise UserError(f"setting telemetry.dimensions: {name} already names a metric or a field; choose another")


class Places(NamedTuple):
    """Where the dimensions are in one list of attributes."""

    values: list[tuple[int, str, int]]  # by rank: that, a dimension and a position
    objects: list[int]  # the positions of metadata in JSON


class DimensionReader:
    """Keys that hold a dimension are read on any span, since apps set them on plain ones."""

    def __init__(
        self, own: Mapping[str, Sequence[str]], dialects: Sequence[Dialect], protect: Callable[[str], str]
    ) -> None:
        self._protect = protect
        self._particular = [dialect for dialect in dialects if dialect.people or dialect.misused]
        self._remembered = lru_cache(4096)(self._stored)
        metadata = [key for dialect in dialects for key in dialect.metadata]
        self._objects = {key for key in metadata if not key.endswith(".")}
        self._keys: defaultdict[str, list[_Use]] = defaultdict(list)
        self._paths: defaultdict[str, list[tuple[_Use, list[str]]]] = defaultdict(list)  # by outermost member
        tables = own, SHARED, *(dialect.dimensions for dialect in dialects)
        ranked = ((name, key, table is own) for table in tables for name, keys in table.items() for key in keys)
        for place, (name, key, is_own) in enumerate(ranked):
            rank = place - _OWN * is_own
            self._keys[key].append(use := (rank, name))
            if is_own or key.startswith(_MEMBER):
                member = key.removeprefix(_MEMBER)
                for prefix in set(metadata) - self._objects:
                    self._keys[prefix + member].append(use)
                self._paths[member].append((use, []))
                outer, *inner = member.split(".")
                self._paths[outer] += [(use, inner)] if inner else []
        # Metadata is mostly the framework's own, and a struct skips what it has no field for.
        self._members = {f"member{place}": member for place, member in enumerate(self._paths)}
        members = defstruct("Members", [(each, Any, None) for each in self._members], rename=self._members, gc=False)
        self._decoder, self._no_members = json.Decoder(members), members()

    def locate(self, scope: str, keys: Sequence[str]) -> Places | None:
        dialects = applying(self._particular, scope, keys)
        misused = [key for dialect in dialects for key in dialect.misused]
        misused += ["gen_ai.prompt.name"] if "mcp.method.name" in keys else []
        known = ((index, key) for index, key in enumerate(keys) if key in self._keys and key not in misused)
        people = enumerate(key for dialect in dialects for key in dialect.people if key in keys)
        values = [(rank - _PERSON, "user", keys.index(key)) for rank, key in people]
        values = sorted(values + [(*use, index) for index, key in known for use in self._keys[key]])
        objects = [index for index, key in enumerate(keys) if key in self._objects]
        return Places(values, objects) if values or objects else None

    def read(self, places: Places, at: Callable[[int], str], *, versioned: bool) -> dict[str, str]:
        """`versioned` says that the resource has a version."""
        given = [(rank, name, at(index)) for rank, name, index in places.values] if places.values else []
        for index in places.objects:
            if (members := parse(at(index), self._decoder)) and members != self._no_members:
                given = sorted(given + self._in_members(members))
        found: dict[str, str] = {}
        if not given:
            return found
        for _, name, text in given:
            if name not in found and (
                value := (self._stored if len(text) > _LONGEST_CACHED else self._remembered)(text)
            ):
                found[name] = value
        if PROMPT_VERSION in found:
            version = found.pop(PROMPT_VERSION)
            found["prompt"] = f"{found['prompt']}@{version}" if "prompt" in found else version
        if RELEASE in found and (release := found.pop(RELEASE)) and not versioned:
            found.setdefault("version", release)
        return found

    def _in_members(self, members: object) -> list[tuple[int, str, str]]:
        given = []
        for field, member in self._members.items():
            if (outer := getattr(members, field)) is not None:
                for use, path in self._paths[member]:
                    value = outer
                    for step in path:
                        value = value.get(step) if isinstance(value, dict) else None
                    given.append((*use, as_text(value)))
        return given

    def _stored(self, text: str) -> str:
        decoded = parse(text) if text.startswith(('"', "[", "{")) else None
        match decoded:
            case str():
                text = decoded
            case [{"name": str(name), "version": str() | int() as version}, *_]:  # MLflow's linked prompts
                text = f"{name}@{version}"
            case dict() | []:
                return ""
        text = as_text(text.strip())
        return "" if is_placeholder(text) else self._protect(text)
