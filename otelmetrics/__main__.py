from otelmetrics.cli import main

main()
