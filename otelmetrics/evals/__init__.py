"""Gates, comparisons and test suites. Each reads one type, the `Run`, whose values are those of sessions."""
