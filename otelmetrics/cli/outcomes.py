"""Trace files together with a file of outcomes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otelmetrics.cli.inputs import read_parts
from otelmetrics.cli.terminal import tell

if TYPE_CHECKING:
    from otelmetrics.config.settings import Settings
    from otelmetrics.store.database import Database

Outcomes = Annotated[
    Path | None, typer.Option(metavar="FILE", help="JSON lines or CSV with session_id, success and maybe case.")
]


@contextmanager
def analysed(paths: Sequence[str], outcomes: Path | None, settings: "Settings") -> Iterator["Database"]:
    from otelmetrics.pipeline.batch import scratch_analysis
    from otelmetrics.population.outcomes import read_outcomes
    from otelmetrics.store.outcomes import count_unmatched, write_outcomes

    told = list(read_outcomes(outcomes)) if outcomes else []  # first, so that a mistake in it shows at once
    with scratch_analysis(settings, read_parts(paths, settings)) as database:
        write_outcomes(database, told)
        if outcomes and not told:
            tell(f"{outcomes} has no outcomes.")
        elif told and (unmatched := count_unmatched(database)):
            tell(f"No session in the input has the session_id of {unmatched:,} of the outcomes.")
        yield database
