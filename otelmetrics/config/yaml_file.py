"""Reads the settings file, and refuses what YAML would misread in silence."""

import re
from pathlib import Path
from typing import Any

import yaml

from otelmetrics.model.errors import UserError

READ_ERRORS = (OSError, yaml.YAMLError, RecursionError)
_VARIABLE = re.compile(r"(\S*\$\{[A-Za-z_][^}]*\}|\$[A-Z_]{2,}(?=/|$))\S*")
# YAML reads 010 as 8, and 1:30 as 90.
OTHER_BASE = re.compile(r"[-+]?0\d|.*:")
_CAUSES = {
    "character '\\t'": "indent with spaces, not tabs",
    "another document": "the file holds more than one document; remove this ---",
    "alphabetic or numeric": "put a value that starts with * or & in quotes",
    "mapping values": "check the indentation and the space after each colon, here and on the line before",
}


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        document = yaml.load(path.read_bytes(), _Loader)
    except READ_ERRORS as error:
        raise UserError(read_problem(path, error)) from None
    if not isinstance(document, dict | None):
        raise UserError(f"{path}: expected lines of the form `key: value`")
    return document or {}


def read_problem(path: Path, error: Exception) -> str:
    """One of `READ_ERRORS` in words. YAML's own text quotes the line, which may hold a secret."""
    if isinstance(error, OSError):
        return f"{path}: {error.strerror}"
    if isinstance(error, yaml.MarkedYAMLError):
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        cause = next((cause for sign, cause in _CAUSES.items() if sign in str(error.problem)), error.problem)
        return f"{path}, line {line}: {cause}"
    if isinstance(error, RecursionError):
        return f"{path}: nested too deeply"
    return f"{path}: not UTF-8 text, or it has a control character"


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if (name := str(key.value)) in seen:
                raise _refusal(key, f"{name} is given twice")
            if name.isdecimal() and value.value == "":  # as in {above: 0,5}
                raise _refusal(key, "write numbers without a comma, such as 0.5 or 1000")
            seen.add(name)
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if isinstance(node, yaml.ScalarNode):
            kind = node.tag.rpartition(":")[2]
            if _VARIABLE.fullmatch(node.value):  # as a token, the placeholder itself would let anyone in
                raise _refusal(node, "variables are not expanded here; set OTELMETRICS_SECTION__FIELD instead")
            if not node.style and node.value.startswith(("“", "‘")):
                raise _refusal(node, "use straight quotes, not curly ones")
            if kind == "timestamp" or (kind in ("int", "float") and OTHER_BASE.match(node.value)):
                return node.value
        return super().construct_object(node, deep)


def _refusal(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
