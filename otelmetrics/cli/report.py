"""The report, over the store or over files."""

import sys
import textwrap
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from otelmetrics.cli.options import ClickHouse, Config, DataDir, Since, Until, settings_from
from otelmetrics.cli.outcomes import Outcomes, analysed
from otelmetrics.cli.terminal import print_table, printable
from otelmetrics.model.errors import UserError

if TYPE_CHECKING:
    from otelmetrics.population.report_types import Report

commands = typer.Typer()

WIDEST_TEXT = 120


@commands.command()
def report(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH...]", help="Trace files, folders or -. By default, the store.")
    ] = None,
    output: Annotated[
        Literal["table", "json", "markdown"], typer.Option("--format", case_sensitive=False, help="How to print.")
    ] = "table",
    since: Since = None,
    until: Until = None,
    service: Annotated[str | None, typer.Option(metavar="NAME", help="Only this service.")] = None,
    outcomes: Outcomes = None,
    data_dir: DataDir = None,
    clickhouse: ClickHouse = None,
    config: Config = None,
) -> None:
    """Report on reliability, outcomes and cost, and what to fix."""
    from msgspec import json

    from otelmetrics.population.markdown import markdown
    from otelmetrics.population.report import build_report
    from otelmetrics.store.opening import open_store

    if outcomes and not paths:
        raise UserError("--outcomes goes with trace files; the store takes them by import or POST /api/v1/outcomes")
    if paths and (data_dir or clickhouse):
        raise UserError("give trace files or a store (--data-dir, --clickhouse), not both")
    settings = settings_from(config, data_dir=data_dir, clickhouse=clickhouse)
    with analysed(paths, outcomes, settings) if paths else open_store(settings) as database:
        found = build_report(database, settings, since=since, until=until, service=service)
    if output == "table":
        _print(found)
    else:
        text = json.format(json.encode(found)) + b"\n" if output == "json" else markdown(found).encode()
        sys.stdout.buffer.write(text)


def _print(found: "Report") -> None:
    from rich.console import Console
    from rich.text import Text

    from otelmetrics.population.layout import Bullets, Heading, Table, blocks

    console, spaced = Console(), True
    # Session ids stay whole, so that they can be copied.
    width = min(console.width, WIDEST_TEXT) if console.is_terminal else WIDEST_TEXT
    wrap = partial(textwrap.fill, width=width, break_long_words=False, break_on_hyphens=False)
    for block in blocks(found):
        match block:
            case Heading(level, text):
                style = "bold" if level > 2 else "bold cyan"
                console.print(Text(("" if spaced else "\n") + printable(text), style), soft_wrap=True)
            case Bullets(items):
                for item in items:
                    print(wrap(printable(item), initial_indent=" • ", subsequent_indent="   "))
            case Table(header, rows):
                print_table(header, rows)
            case _:
                print(wrap(printable(block)))
        spaced = isinstance(block, Table)  # it ends in a blank line
