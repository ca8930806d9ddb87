"""Metrics of DeepEval, Opik and RAGAS, scored with our judge's model and under its budget."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import zip_longest

from otelmetrics.config.judge import JudgeSettings
from otelmetrics.judges import evidence
from otelmetrics.judges.adapters.catalog import ADAPTED, LIBRARIES
from otelmetrics.judges.adapters.sample import Measured, Sample, Unscorable, answering_calls, exchanges
from otelmetrics.judges.errors import JudgeError, TooLong
from otelmetrics.judges.fitting import fit
from otelmetrics.judges.grading import Grade
from otelmetrics.judges.judge import Judge
from otelmetrics.metrics.registry import Metric
from otelmetrics.model.errors import UserError
from otelmetrics.model.row import Status
from otelmetrics.model.session import Session, Step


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
        raise UserError(f"no adapter has the metric {name!r}: docs/adapters.md lists them")
    extra = name.partition(".")[0]
    if not all(map(find_spec, LIBRARIES[extra].modules)):
        raise UserError(f'{name} needs the {extra} extra: in a clone of otelmetrics, run pip install ".[{extra}]"')
    return ADAPTED[name]


def score(name: str, session: Session, judge: Judge, settings: JudgeSettings) -> list[AdapterScore]:
    """One score for a session metric, and one for each answer for a span metric. Keep it off an event loop."""
    level = check(name).level
    extra, _, metric = name.partition(".")
    measure = partial(_measure_with(extra), metric, judge, settings)
    room = judge.room("", Grade) // 2  # the rest is for the library's own prompt
    if level == "session":
        return [_score(measure, None, evidence.conversation(session), room)]
    calls = answering_calls(session)
    return [
        AdapterScore(call, None, "unknown", "the session has more of these than judge.max_spans")
        if entries is None
        else _score(measure, call, entries, room)
        for call, entries in zip_longest(calls, list(exchanges(session, calls[: settings.max_spans])))
    ]


@cache
def _measure_with(extra: str) -> Callable[[str, Judge, JudgeSettings, Sample], Measured]:
    os.environ.update(LIBRARIES[extra].switches)  # they are read on import
    return import_module(f"{__name__}.{extra}").measure  # type: ignore[no-any-return]


def _score(
    measure: Callable[[Sample], Measured], step: Step | None, entries: list[evidence.Entry], room: int
) -> AdapterScore:
    try:
        shown, cut = fit(entries, room)
        try:
            measured = measure(Sample(shown))
        except TooLong:  # the library's prompt took more than its half
            shown, cut = fit(entries, room // 3)
            measured = measure(Sample(shown))
    except Unscorable as lack:
        return AdapterScore(step, None, "unknown", str(lack))
    except JudgeError as error:
        return AdapterScore(step, None, "error", str(error))
    if not 0 <= measured.value <= 1:
        return AdapterScore(step, None, "error", "the judge's score was out of range")
    flag = f"[{cut} characters were left out] " if cut else ""
    return AdapterScore(step, float(measured.value), "ok", flag + measured.reason, measured.label)
