"""Read-only SQL."""

import json
from typing import Annotated

import typer

from otelmetrics.cli.options import ClickHouse, Config, DataDir, Format, OutputFormat, settings_from
from otelmetrics.cli.terminal import print_csv, print_json_lines, print_table
from otelmetrics.model.errors import UserError


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="ClickHouse SQL over the views metrics, sessions, spans.")],
    output: OutputFormat = Format.table,
    data_dir: DataDir = None,
    clickhouse: ClickHouse = None,
    config: Config = None,
) -> None:
    """Run read-only SQL on the store. A server may have it open."""
    from otelmetrics.store.opening import open_store

    if not (sql := sql.strip().rstrip(";")):
        raise UserError("the query is empty")
    with open_store(settings_from(config, data_dir=data_dir, clickhouse=clickhouse)) as database:
        reply = database.engine.select(sql, None, "JSONCompactEachRowWithNames", True)
    header, *rows = [json.loads(line.decode(errors="replace")) for line in reply.splitlines()] or [[]]
    if output is Format.jsonl:
        print_json_lines(dict(zip(header, row, strict=True)) for row in rows)
    else:
        (print_csv if output is Format.csv else print_table)(header, rows)
