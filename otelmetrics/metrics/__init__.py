"""Metrics: pure functions of a span or a session, each declared once."""

from otelmetrics.metrics import calls, flow, judged, loops, population, quality, spans, spend  # noqa: F401  (they declare metrics)
from otelmetrics.metrics.registry import Metric, Unknown, Value, catalog, declare, metric
from otelmetrics.metrics.scorer import Scorer

__all__ = ["Metric", "Scorer", "Unknown", "Value", "catalog", "declare", "metric"]
