apiVersion: v2
name: agent
description: An example of an app's own chart that adds the otelmetrics sidecar
version: 0.1.0
dependencies:
  - name: otelmetrics
    version: 0.1.0
    repository: file://../../../helm/otelmetrics
