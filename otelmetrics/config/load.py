"""Reads settings from flags, then `OTELMETRICS_*` variables, then a YAML file."""

import os
import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from otelmetrics.config.settings import Settings
from otelmetrics.model.errors import UserError

PREFIX = "OTELMETRICS_"
# A plain value for one of these sections sets its main field, as the flag of the same name does.
MAIN_FIELDS = {"clickhouse": "url", "kafka": "brokers"}
# Kubernetes sets such variables for any Service whose name starts with ours. TEST_ ones steer the test suite.
NOT_SETTINGS = re.compile(r"CONFIG|TEST_.*|(?!.*__)(.*_)?(SERVICE_HOST|SERVICE_PORT(_.*)?|PORT(_\d+_.*)?)")


def load_settings(config: str | Path | None = None, **flags: object) -> Settings:
    config = config or os.environ.get(f"{PREFIX}CONFIG")
    given: dict[str, Any] = {}
    for source in (read_yaml(Path(config)) if config else {}, _read_environment(), flags):
        given = _overlay(given, {key: _expand(key, value) for key, value in source.items()})
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        if first["type"] == "extra_forbidden":
            raise UserError(f"unknown setting {name}") from None
        problem = first["msg"].removeprefix("Value error, ")
        raise UserError(f"setting {name}: {problem}" if name else problem) from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        document = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a secret
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise UserError(f"{path}, line {line}: {error.problem}") from None
    except yaml.YAMLError:
        raise UserError(f"{path}: not UTF-8 text") from None
    if not isinstance(document, dict | None):
        raise UserError(f"{path}: expected lines of the form `key: value`")
    return document or {}


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML would let the second of two equal keys win in silence."""
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"{name} is given twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


class _Variables(Settings, BaseSettings):  # type: ignore[misc]
    """The settings, in the form that pydantic-settings reads variables for."""


class _Environment(EnvSettingsSource):
    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> Any:
        if field_name in MAIN_FIELDS:
            return _expand(field_name, value)
        return super().decode_complex_value(field_name, field, value)


def _read_environment() -> dict[str, Any]:
    for variable in os.environ:
        name = variable.removeprefix(PREFIX)
        known = name.partition("__")[0].lower() in Settings.model_fields
        if variable.startswith(PREFIX) and not known and not NOT_SETTINGS.fullmatch(name):
            raise UserError(f"unknown setting {variable} (a section and its field are joined by two underscores)")
    try:
        return _Environment(_Variables, env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True)()
    except SettingsError as error:
        raise UserError(f"{PREFIX}* variables: {error}; write a list or a map as JSON") from None


def _expand(key: str, value: object) -> object:
    return {MAIN_FIELDS[key]: value} if key in MAIN_FIELDS and isinstance(value, str) else value


def _overlay(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _overlay(merged[key], value)
        elif value is not None:
            merged[key] = value
    return merged
