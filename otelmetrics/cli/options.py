"""Options that several commands take."""

import re
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otelmetrics.cli.terminal import start_logging

if TYPE_CHECKING:
    from otelmetrics.config.settings import Settings

UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"


def parse_time(text: str) -> datetime:
    try:
        if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip().lower()):
            return datetime.now(UTC) - timedelta(**{UNITS[ago[2]]: float(ago[1])})
        time = datetime.fromisoformat(text.strip().upper())
    except (ValueError, OverflowError):
        raise typer.BadParameter("expected a time such as 2026-03-01 or 2026-03-01T09:30Z, or 90m, 24h, 7d") from None
    return time.replace(tzinfo=time.tzinfo or UTC)


def settings_from(config: Path | None, **flags: object) -> "Settings":
    from otelmetrics.config.load import load_settings

    settings = load_settings(config, **flags)
    start_logging(settings.log_level)
    return settings


_TIME_HELP = "an ISO time (UTC unless it has a zone), or how long ago, such as 24h."

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML file of settings.")]
DataDir = Annotated[Path | None, typer.Option(metavar="FOLDER", help="The data folder.  [default: ~/.otelmetrics]")]
ClickHouse = Annotated[str | None, typer.Option(metavar="URL", help="A ClickHouse server, in place of the embedded.")]
Kafka = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Also write rows to Kafka.")]
Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Trace files, folders, or - for standard input.")]
OutputFormat = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print.")]
Since = Annotated[datetime | None, typer.Option(parser=parse_time, metavar="TIME", help=f"From: {_TIME_HELP}")]
Until = Annotated[datetime | None, typer.Option(parser=parse_time, metavar="TIME", help=f"Before: {_TIME_HELP}")]
