"""Lists the metrics."""

from otelmetrics.cli.options import Config, Format, OutputFormat, settings_from
from otelmetrics.cli.terminal import print_csv, print_json_lines, print_table

FIELDS = ("name", "level", "per_agent", "unit", "better", "description")


def metrics(output: OutputFormat = Format.table, config: Config = None) -> None:
    """List the metrics, with those of your plugins and rubrics."""
    from otelmetrics.judges.rubrics import added_metrics
    from otelmetrics.metrics import Scorer

    settings = settings_from(config)
    known = Scorer(settings.metrics).metrics + added_metrics(settings.judge)
    known.sort(key=lambda metric: ("span", "session", "population").index(metric.level))
    rows = [[getattr(metric, field) for field in FIELDS] for metric in known]
    if output is Format.jsonl:
        print_json_lines(dict(zip(FIELDS, row, strict=True)) for row in rows)
    else:
        (print_csv if output is Format.csv else print_table)(FIELDS, rows)
