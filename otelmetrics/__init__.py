"""Metrics for AI agents from OpenTelemetry traces.

The names in `__all__` are the whole public Python API. Each is imported on first use, so that commands start at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otelmetrics.evals.frameworks import fastapi_target, langchain_target, llamaindex_target, openai_target
    from otelmetrics.library.analysis import Analysis, analyze
    from otelmetrics.library.calculators import (
        branch_instability,
        path_entropy,
        retry_explosion,
        token_budget_pressure,
        tool_variance,
    )
    from otelmetrics.library.reader import Reader, connect, open_store
    from otelmetrics.library.suites import SuiteRun, run_suite
    from otelmetrics.library.tracer import TracedRun, trace_run
    from otelmetrics.metrics import Unknown, Value, metric
    from otelmetrics.model.errors import UserError
    from otelmetrics.model.row import Row
    from otelmetrics.model.session import Session, Step

__all__ = [
    "Analysis",
    "Reader",
    "Row",
    "Session",
    "Step",
    "SuiteRun",
    "TracedRun",
    "Unknown",
    "UserError",
    "Value",
    "analyze",
    "branch_instability",
    "connect",
    "fastapi_target",
    "langchain_target",
    "llamaindex_target",
    "metric",
    "open_store",
    "openai_target",
    "path_entropy",
    "retry_explosion",
    "run_suite",
    "token_budget_pressure",
    "tool_variance",
    "trace_run",
]

_HOMES = {
    "evals.frameworks": ("fastapi_target", "langchain_target", "llamaindex_target", "openai_target"),
    "library.analysis": ("Analysis", "analyze"),
    "library.calculators": (
        "branch_instability",
        "path_entropy",
        "retry_explosion",
        "token_budget_pressure",
        "tool_variance",
    ),
    "library.reader": ("Reader", "connect", "open_store"),
    "library.suites": ("SuiteRun", "run_suite"),
    "library.tracer": ("TracedRun", "trace_run"),
    "metrics": ("Unknown", "Value", "metric"),
    "model.errors": ("UserError",),
    "model.row": ("Row",),
    "model.session": ("Session", "Step"),
}

if not TYPE_CHECKING:  # a type checker would take it to mean that any name exists

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
