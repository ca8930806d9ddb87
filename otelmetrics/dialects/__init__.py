"""Turns OTLP spans and log records, in any attribute convention, into their stored form."""

from otelmetrics.dialects.normalizer import Normalizer

__all__ = ["Normalizer"]
