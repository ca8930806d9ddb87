"""From spans to sessions: buffering, windows and call resolution."""
