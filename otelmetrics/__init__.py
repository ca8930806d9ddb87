"""Metrics for AI agents from OpenTelemetry traces."""
