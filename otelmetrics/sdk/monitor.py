"""Scores one run inside the app, with the server's dialects and metrics."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from opentelemetry.sdk.trace import ReadableSpan

from otelmetrics.config.load import load_settings
from otelmetrics.config.settings import Settings
from otelmetrics.dialects import Normalizer
from otelmetrics.metrics import Scorer
from otelmetrics.model.row import Row, Scores
from otelmetrics.model.session import Session
from otelmetrics.model.span import Span
from otelmetrics.sdk.spans import as_requests
from otelmetrics.sessions.recorder import Recorder
from otelmetrics.sessions.trace import Trace


@lru_cache(maxsize=16)  # finding plugins and prices costs far more than a run does
def _prepared(
    config: str | Path | None, retry_threshold: int | None, pressure_threshold: float | None
) -> tuple[Settings, Normalizer, Scorer]:
    thresholds = {"retry_threshold": retry_threshold, "pressure_threshold": pressure_threshold}
    settings = load_settings(config, metrics={name: value for name, value in thresholds.items() if value is not None})
    return settings, Normalizer(settings.telemetry), Scorer(settings.metrics)


class Monitor:
    def __init__(
        self,
        config: str | Path | None,
        retry_threshold: int | None,
        pressure_threshold: float | None,
        on_instability: Callable[[Row], object] | None,
    ) -> None:
        self._settings, self._normalizer, self._scorer = _prepared(config, retry_threshold, pressure_threshold)
        self._on_instability = on_instability
        self._lock = threading.RLock()
        self._trace = Trace("")
        self._failures: Counter[tuple[str, str]] = Counter()
        self._reported: set[str] = set()
        self._partial = ""
        self.spans: list[ReadableSpan] = []

    def add(self, ended: ReadableSpan) -> None:
        with self._lock:
            if ended.parent and len(self.spans) >= self._settings.limits.session_spans:
                self._partial = "capped"
                return
            self.spans.append(ended)
            (decoded,) = as_requests([ended])
            (part,) = self._normalizer.parts(decoded.request)
            self._trace.id = part.trace_id
            self._trace.add(part)
            suspect = self._suspect(part.spans[0]) if self._on_instability else None
            if suspect is None or suspect in self._reported:
                return
            row = next(row for row in self.rows() if row.metric == suspect)
            if not row.value:
                return
            self._reported.add(suspect)
        if self._on_instability:
            self._on_instability(row)

    def rows(self) -> list[Row]:
        record_session = Recorder(self._score)
        with self._lock:
            trace = self._trace
            record = record_session(
                trace.session_id or trace.id, [trace], [], expired=False, now=time.time_ns()
            ).session
        return [row for row in record.rows() if row.level == "session"]

    def _score(self, session: Session) -> Scores:
        session.partial = self._partial
        return self._scorer.score(session)

    def _suspect(self, span: Span) -> str | None:
        """The metric that this span may take past its threshold. Scoring the run at every span would be quadratic."""
        thresholds = self._settings.metrics
        if span.kind == "tool":
            call = span.tool, span.arguments_hash
            self._failures[call] = self._failures[call] + 1 if span.failure else 0
            if self._failures[call] > thresholds.retry_threshold:
                return "retry_explosion"
        elif span.kind == "llm" and span.usage and span.usage.input is not None:
            window = self._scorer.pricing.context_window(span.model, span.provider)
            if window and (span.usage.input + (span.usage.output or 0)) / window >= thresholds.pressure_threshold:
                return "token_budget_pressure"
        return None
