"""Guesses, from its name alone, what an attribute that no convention reads may hold."""

import re
from collections.abc import Container, Iterable
from functools import lru_cache

Unread = tuple[tuple[str, str], ...]  # each a field, and the key that looks like it

OF_SESSIONS = ("session", "user")
MOST_OF_A_SPAN = 12
_LONGEST_NAME = 100

# A key with other characters, or with a number in it, may hold data. Only names are kept.
_NAME = re.compile(r"(?!.*\d\d)(?!.*[./:]\d)[A-Za-z_][\w./:-]+", re.ASCII)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# OpenTelemetry's own namespaces, in which these words mean other things.
_ELSEWHERE = re.compile(
    r"(?:db|http|url|net|network|server|client|rpc|messaging|process|thread|code|faas|aws|cloud|k8s|container|host|os"
    r"|mcp|telemetry|device|exception|build|vcs)\."
)
_ID = "(?: (?:id|uuid|key|ref))"
_TOKENS = "(?=.* (?:tokens?|toks?|usage) )(?!.* (?:max|limit|budget|remaining|time|ms|per|rate|cost|price|usd|id) )"
_PART = "(?!.* (?:audio|text|image|video|accepted|rejected|miss|uncached|non|total|aggregated|estimated?) )"
# The first that matches the key's words, each with a space on both sides.
_LOOKS = {
    field: re.compile(pattern)
    for field, pattern in {
        "cache_write_tokens": f"{_TOKENS}{_PART}(?=.* cached? ).* (?:write|writes|written|creation|created) ",
        "cache_read_tokens": f"{_TOKENS}{_PART}.* (?:cached|cache (?:reads?|hits?|tokens)) ",
        "reasoning_tokens": f"{_TOKENS}{_PART}.* (?:reasoning|thinking|thoughts?) ",
        "output_tokens": f"{_TOKENS}{_PART}.* (?:output|out|completion|generated|candidates|received) ",
        "input_tokens": f"{_TOKENS}{_PART}.* (?:input|in|prompt|sent) ",
        "model": "(?!.* (?:embedding|data|device) ).* model(?: (?:name|id))? $",
        "tool": ".* (?:tool|tools? (?:call )?name|function name) $",
        "session": f"(?!.* parent ).* (?:(?:session|conversation|conv|dialog){_ID}?|(?:chat|thread){_ID}) $",
        "user": f".* (?:user|enduser|username)(?:{_ID}| name| email)? $",
    }.items()
}


def find_unread(keys: Iterable[str], known: Container[str], given: Container[str]) -> Unread:
    """`known` are the keys that are read, and `given` the fields that they give."""
    found = []
    for key in keys:
        field = key not in known and len(key) <= _LONGEST_NAME and _looks_like(key)
        if field and field not in given and not (field.endswith("_tokens") and "usage_json" in given):
            found.append((field, key))
    return tuple(sorted(found)[:MOST_OF_A_SPAN])


@lru_cache(4096)
def _looks_like(key: str) -> str:
    if not _NAME.fullmatch(key) or _ELSEWHERE.match(key):
        return ""
    words = f" {' '.join(_WORD.findall(key)).lower()} "
    return next((field for field, looks in _LOOKS.items() if looks.match(words)), "")


@lru_cache(1024)
def telling(unread: Unread, kind: str, *, says_its_kind: bool) -> Unread:
    """Runs and wrappers often repeat what their calls say, so only calls count, and spans that could be anything."""
    if kind == "llm":
        return tuple([each for each in unread if each[0] != "tool"])
    if kind == "other" and not says_its_kind:
        return unread
    return tuple([each for each in unread if each[0] in OF_SESSIONS])
