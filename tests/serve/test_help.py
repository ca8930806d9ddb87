import pytest
from typer.testing import CliRunner

from otelmetrics.cli import app


@pytest.mark.parametrize("group", [[], ["suite"]])
def test_each_summary_fits_80_columns(group):
    shown = CliRunner().invoke(app, [*group, "--help"], terminal_width=78).output
    summaries = shown.partition("Commands:\n")[2].splitlines()
    assert summaries
    assert [line for line in summaries if line.endswith("...")] == []
