from otelmetrics.cli import main

if __name__ == "__main__":  # a process that normalises spans imports this too
    main()
