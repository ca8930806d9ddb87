apiVersion: v2
name: otelmetrics
description: A streaming OpenTelemetry processor that tells whether AI agents loop, fail, waste money or drift
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
