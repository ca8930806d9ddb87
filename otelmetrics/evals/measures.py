"""The names that a gate or a comparison can use: the registry's metrics, and the few that only a run has."""

from dataclasses import dataclass
from difflib import get_close_matches

from otelmetrics.config.settings import Settings
from otelmetrics.metrics import Scorer
from otelmetrics.metrics.registry import Better

LATENCY = "latency_ms"
CRITERION = "criteria."


@dataclass(frozen=True)
class Measure:
    unit: str
    better: Better


_OF_RUNS = {
    LATENCY: Measure("ms", "lower"),  # of each turn
    "score": Measure("score", "higher"),
    "success": Measure("flag", "higher"),  # a session's outcome, or whether a suite's case passed
    "suite_reliability": Measure("score", "higher"),
    "suite_correctness": Measure("score", "higher"),
    "suite_structure": Measure("score", "higher"),
    "suite_performance": Measure("score", "higher"),
}


class Measures:
    def __init__(self, settings: Settings) -> None:
        # Where levels share a name, the session's metric is meant.
        metrics = sorted(Scorer(settings.metrics).metrics, key=lambda each: each.level == "session")
        self._known = {each.name: Measure(each.unit, each.better) for each in metrics} | _OF_RUNS

    def get(self, name: str) -> Measure | None:
        return Measure("score", "higher") if name.startswith(CRITERION) else self._known.get(name)

    def complaint(self, name: str) -> str:
        close = get_close_matches(name.lower(), self._known, 1)
        return f"unknown metric {name}" + (f"; did you mean {close[0]}?" if close else "; see `otelmetrics metrics`")
