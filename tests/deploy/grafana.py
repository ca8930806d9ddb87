"""Expands queries and links in the order and form of Grafana and its ClickHouse data source."""

import json
import re
import time
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, urlsplit

from tests.deploy.render import DEPLOY

FILES = sorted((DEPLOY / "grafana/dashboards").glob("*.json"))
DASHBOARDS = {board["uid"]: board for board in (json.loads(file.read_text()) for file in FILES)}
ALL = "$__all"
INTERVAL_SECONDS = 900
CONDITIONAL = "$__conditionalAll("


def now_ms():
    return time.time_ns() // 10**6


@dataclass
class View:
    """A dashboard as someone has it open."""

    dashboard: dict
    chosen: dict = field(default_factory=dict)
    since: int = field(default_factory=lambda: now_ms() - 86_400_000)
    until: int = field(default_factory=lambda: now_ms() + 1000)

    @property
    def variables(self):
        declared = self.dashboard["templating"]["list"]
        defaults = {each["name"]: each.get("current", {}).get("value", "otelmetrics") for each in declared}
        return {name: self.chosen.get(name, default) for name, default in defaults.items()}

    def sql(self, raw):
        """The browser resolves `$__conditionalAll`, then variables. The plugin's server resolves the other macros."""
        while (start := raw.rfind(CONDITIONAL)) >= 0:
            (condition, variable), end = _arguments(raw, start + len(CONDITIONAL))
            everything = self.variables[variable.strip().removeprefix("$")] in ("", ALL)
            raw = raw[:start] + ("1=1" if everything else condition) + raw[end:]
        sql = _interpolate(raw, self.variables)
        since, until = f"toDateTime({self.since // 1000})", f"toDateTime({self.until // 1000})"
        for macro, expansion in {
            r"timeFilter\((.*?)\)": rf"\1 >= {since} AND \1 <= {until}",
            r"timeInterval\((.*?)\)": rf"toStartOfInterval(toDateTime(\1), INTERVAL {INTERVAL_SECONDS} second)",
            r"fromTime_ms\b": f"fromUnixTimestamp64Milli({self.since})",
            r"toTime_ms\b": f"fromUnixTimestamp64Milli({self.until})",
            r"fromTime\b": since,
            r"toTime\b": until,
        }.items():
            sql = re.sub(rf"\$__{macro}", expansion, sql)
        assert "$" not in sql, sql
        return sql

    def follow(self, url, row, column):
        """The view that a click on one value of a result opens."""
        numbers = {"__from": self.since, "__to": self.until, "__interval_ms": INTERVAL_SECONDS * 1000}
        numbers |= {"__value.time": row.get("time"), "__url_time_range": f"from={self.since}&to={self.until}"}
        for name, value in numbers.items():
            url = url.replace(f"${{{name}}}", str(value))
        texts = self.variables | {"__value.raw": row[column]}
        texts |= {f"{scope}.{name}": row[name] for name in row for scope in ("__data.fields", "__field.labels")}
        address = urlsplit(_interpolate(url, texts))
        assert "$" not in address.query and not address.fragment, url
        query = dict(parse_qsl(address.query, keep_blank_values=True))
        chosen = {name.removeprefix("var-"): value for name, value in query.items() if name.startswith("var-")}
        period = [int(query[end]) for end in ("from", "to") if end in query]
        opened = View(DASHBOARDS[address.path.removeprefix("/d/")], chosen, *period)
        assert chosen.keys() <= opened.variables.keys()
        return opened


def _interpolate(text, values):
    """Knows only the formats that leave no quote or backslash, so any other is left for the caller to notice."""

    def encoded(found):
        name, form = found.groups()
        return (f"var-{name}=" if form == "queryparam" else "") + quote(values[name], safe="")

    return re.sub(r"\$\{([\w.]+):(percentencode|queryparam)\}", encoded, text)


def _arguments(text, start):
    """A macro's arguments, and where it ends."""
    arguments, depth = [""], 0
    for place, character in enumerate(text[start:], start):
        depth += {"(": 1, ")": -1}.get(character, 0)
        if depth < 0:
            return arguments, place + 1
        if character == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += character
    raise AssertionError(f"an unclosed macro in {text}")
