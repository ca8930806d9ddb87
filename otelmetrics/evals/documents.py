"""Reads what people write, and names the key, and in a YAML file the line, of whatever is wrong in it."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from otelmetrics.config.yaml_file import OTHER_BASE, READ_ERRORS, read_problem
from otelmetrics.model.errors import UserError

Model = TypeVar("Model", bound=BaseModel)

MAX_BYTES = 16 << 20
_MAX_NODES = 1_000_000  # with aliases spelled out
_TEXT_KEYS = {"question", "expected_answer", "context", "name", "description", "label", "key", "model"}
_TEXT_LISTS = {"tags", "contains", "excludes", "tools", "custom_rules", "command"}
_NEVER_EMPTY = ("gate", "preset", "require", "expect")  # to drop one would make the file easier to pass
_FREE_FORM = {"schema", "metadata", "payload_template"}
_NUMBER_SIGN = re.compile(r" #\d")  # as in "order #17", which nobody means as a comment
_QUOTE = "put the text in quotes"
_TEXT, _NULL = "tag:yaml.org,2002:str", "tag:yaml.org,2002:null"
_NUMBERS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


def read_fields(fields: Mapping[str, Any], model: type[Model], context: object = None) -> Model:
    try:
        return model.model_validate(fields, context=context)
    except ValidationError as error:
        raise UserError(_first_problem(error)[1]) from None


def read_json(data: bytes, model: type[Model], context: object = None) -> Model:
    try:
        return model.model_validate_json(data.removeprefix(BOM_UTF8), context=context)
    except ValidationError as error:
        raise UserError(_first_problem(error)[1]) from None


def read_document(path: Path, model: type[Model], context: object = None) -> Model:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UserError(f"{path}: larger than {MAX_BYTES >> 20} MB")
        loader = yaml.SafeLoader(data)
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise UserError(f"{path}: expected lines of the form `key: value`")
        _prepare(path, root)
        return model.model_validate(loader.construct_document(root), context=context)
    except READ_ERRORS as error:
        may_be_text = re.match("mapping values|expected ','", getattr(error, "problem", None) or "")
        raise UserError(read_problem(path, error) + (f"; if it is text, {_QUOTE}" if may_be_text else "")) from None
    except ValidationError as error:
        assert root
        place, problem = _first_problem(error)
        raise UserError(f"{path}, line {_line(root, place)}: {problem}") from None
    except ValueError as error:  # such as a date that does not exist
        raise UserError(f"{path}: {error}") from None


def _first_problem(error: ValidationError) -> tuple[Sequence[str | int], str]:
    """A misspelt key comes first, since it is why another is missing."""
    problems = error.errors()
    first = min(problems, key=lambda each: each["type"] != "extra_forbidden")
    place = (*first["loc"], *getattr(first.get("ctx", {}).get("error"), "place", ()))
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).removeprefix(".")
    if first["type"] == "extra_forbidden":
        missing = [str(each["loc"][-1]) for each in problems if each["type"] == "missing"]
        close = get_close_matches(str(place[-1]).lower(), missing, 1)
        return place, f"unknown key {key}" + (f"; did you mean {close[0]}?" if close else "")
    message = "is missing" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
    if first["type"] == "model_type":
        message = "expected keys and values"
    return place, f"{key}: {message}" if key else message


class Misplaced(ValueError):
    """For a validator of a whole mapping, to point at the part of it that is wrong."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


def _prepare(path: Path, root: yaml.Node) -> None:
    """Refuses a key given twice, drops one with no value, and keeps text such as `no` or `1.50` as it was typed."""
    for count, (node, key) in enumerate(_walk(root, "")):
        if count > _MAX_NODES:
            raise UserError(f"{path}: more than {_MAX_NODES:,} values")
        if key is None:
            continue
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for name, value in node.value:
                if str(name.value) in seen:
                    raise UserError(f"{path}, line {name.start_mark.line + 1}: the key {name.value} is given twice")
                if value.tag == _NULL and name.value in _NEVER_EMPTY:
                    raise UserError(f"{path}, line {name.start_mark.line + 1}: the key {name.value} has no value")
                seen.add(str(name.value))
            node.value = [(name, value) for name, value in node.value if value.tag != _NULL]
            for _, value in node.value if key == "headers" else ():
                value.tag = _TEXT
        elif node.tag in _NUMBERS and OTHER_BASE.match(node.value):
            node.tag = _TEXT
        elif isinstance(node, yaml.ScalarNode) and key in _TEXT_KEYS | _TEXT_LISTS:
            node.tag = _TEXT
            end = node.end_mark
            if not node.style and _NUMBER_SIGN.match(end.buffer or "", end.pointer):
                raise UserError(f"{path}, line {end.line + 1}: {key}: YAML drops all after the #, so {_QUOTE}")


def _walk(node: yaml.Node, key: str | None) -> Iterator[tuple[yaml.Node, str | None]]:
    """Each node with the key above it, or with None inside a part whose keys are the user's own."""
    key = None if key in _FREE_FORM else key
    yield node, key
    if isinstance(node, yaml.MappingNode):
        for name, value in node.value:
            yield from _walk(value, None if key is None else str(name.value))
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _walk(item, key)


def _line(node: Any, place: Sequence[str | int]) -> int:
    line = node.start_mark.line
    for step in place:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for name, value in node.value:
                if name.value == str(step):
                    node, line = value, name.start_mark.line
    return int(line) + 1
