"""The report as Markdown."""

import re

from otelmetrics.population.layout import Block, Bullets, Heading, Table, blocks
from otelmetrics.population.report_types import Report


def markdown(report: Report) -> str:
    return "\n\n".join(map(_markdown, blocks(report))) + "\n"


def _markdown(block: Block) -> str:
    match block:
        case Heading(level, text):
            return f"{'#' * level} {_escaped(text)}"
        case Bullets(items):
            return "\n".join(f"- {_escaped(item)}" for item in items)
        case Table(header, rows):
            lines = [map(_escaped, header), ["---"] * len(header), *(map(_escaped, row) for row in rows)]
            return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        case _:
            return _escaped(block)


def _escaped(text: str) -> str:
    """Names come from spans, and must not become markup, a link, a mention or a new line."""
    plain = "".join(character if character.isprintable() else " " for character in text).strip()
    plain = re.sub(r"(?<=@)(?=\S)", "\N{WORD JOINER}", plain)  # a host finds mentions after it has read the escapes
    return re.sub(r"[\\`*\[\]<>|~&#@$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+]", r"\\\g<0>", plain)
