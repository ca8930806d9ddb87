"""Metrics of DeepEval, Opik and RAGAS, scored with our judge's model and under its budget."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

from otelmetrics.config.judge import JudgeSettings
from otelmetrics.judges.adapters.catalog import ADAPTED
from otelmetrics.metrics.registry import Metric
from otelmetrics.model.errors import UserError
from otelmetrics.model.row import Status
from otelmetrics.model.session import Session, Step


class Completes(Protocol):
    def complete(self, prompt: str) -> str: ...


@dataclass(frozen=True)
class AdapterScore:
    step: Step | None  # the model call that it is about, for a span metric
    value: float | None
    status: Status = "ok"
    reason: str = ""
    label: str = ""


def check(name: str) -> Metric:
    """The metric of this name, if its library is installed. The library is not imported."""
    if name not in ADAPTED:
        raise UserError(f"no adapter has the metric {name!r}; there are {', '.join(ADAPTED)}")
    library = name.partition(".")[0]
    if find_spec(library) is None:
        raise UserError(f'{name} needs {library}: in the otelmetrics folder, run pip install ".[{library}]"')
    return ADAPTED[name]


def score(name: str, session: Session, judge: Completes, settings: JudgeSettings) -> list[AdapterScore]:
    check(name)
    raise NotImplementedError
