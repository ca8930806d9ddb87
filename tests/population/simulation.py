"""Seeded traffic for the drift tests. Each trial is a service of its own, and goes the whole way through the store."""

import random

from tests.population.stored import at, measured, run

PATHS = ["a", "ab", "abc", "acb", "abbc", "abbbbbbc", "dac"]
USUAL_RATE = 0.05


def window(rng, service, day, error_rate, together, size=500):
    """With `together`, a session's calls all fail or none do, which a test that counts calls would be misled by."""
    for number in range(size):
        path = rng.choices(PATHS, [8, 6, 4, 2, 2, 1, 1])[0]
        fails = [rng.random() < error_rate] * len(path) if together else [rng.random() < error_rate for _ in path]
        tokens = rng.lognormvariate(8, 1.2)
        values = {
            "tool_errors": sum(fails),
            "retry_explosion": int(rng.random() < 0.03),
            "total_tokens": tokens,
            "cost_usd": tokens / 1e6,
            "token_budget_pressure": tokens / 128_000,
        }
        waits = [rng.lognormvariate(7, 1)] * rng.randint(1, 3)
        yield run(
            f"{service} {day} {number}", path, hours=24 * day + 1, service=service, values=values, latencies=waits
        )


def share_that_fires(database, trials, later_rate, together):
    rng = random.Random(1)
    for first in range(0, trials, 50):
        runs = []
        for trial in range(first, min(trials, first + 50)):
            runs += window(rng, f"trial {trial}", 0, USUAL_RATE, together)
            runs += window(rng, f"trial {trial}", 1, later_rate, together)
        database.insert("session_rows", runs)
    fired = [rows["drift"].value for rows in measured(database, until=at(48), max_subjects=trials).values()]
    assert len(fired) == trials
    return sum(fired) / trials
