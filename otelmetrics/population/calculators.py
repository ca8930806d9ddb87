"""The population formulas, as pure functions of counts. None means that the data cannot tell."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from math import comb, fsum, log2

from msgspec import Struct

MIN_SESSIONS_TO_SCORE = 5
BASELINE_SESSIONS = 10  # the first ones, whose tools are expected where none are configured
MAX_K = 20
TIERS = ((80, "STABLE"), (60, "VARIABLE"), (40, "UNSTABLE"), (0, "CRITICAL"))

# For each count c, how many distinct things occurred c times. A million distinct paths are {1: 1_000_000}.
Spectrum = Mapping[int, int]


class Reliability(Struct, frozen=True):
    score: float
    tier: str
    penalties: dict[str, float]  # the points that each known term took, the largest first


class PassHatK(Struct, frozen=True):
    k: int  # the highest that every case reaches
    by_k: list[float]  # for k = 1, 2, ...
    cases: list[int]  # how many had at least k runs


def spectrum(things: Iterable[Hashable]) -> Spectrum:
    return Counter(Counter(things).values())


def ratio(part: float, whole: float) -> float | None:
    """Every rate, share and mean."""
    return part / whole if whole else None


def path_entropy(paths: Spectrum) -> float | None:
    sessions = sum(count * distinct for count, distinct in paths.items())
    if sessions < 2:
        return None
    bits = fsum(distinct * count * log2(sessions / count) for count, distinct in paths.items())
    return min(1.0, bits / (sessions * log2(sessions)))


def graph_determinism(edges: Spectrum, sessions: int) -> float | None:
    """The mean symmetric difference of two sessions' edge sets. An edge that c of n have parts c(n - c) pairs."""
    differences = sum(distinct * count * max(0, sessions - count) for count, distinct in edges.items())
    return ratio(differences, comb(sessions, 2))


def reliability(terms: Mapping[str, float | None], weights: Mapping[str, float], sessions: int) -> Reliability | None:
    """Terms run from 0 to 1 and are named as the weights are. Unknown ones are left out and the rest rescaled."""
    known = {name: min(1.0, term) for name, weight in weights.items() if weight and (term := terms[name]) is not None}
    if sessions < MIN_SESSIONS_TO_SCORE or not known:
        return None
    scale = 100 / fsum(weights[name] for name in known)
    penalties = {name: scale * weights[name] * term for name, term in known.items()}
    score = max(0.0, round(100 - fsum(penalties.values()), 9))  # so that 80 is never 79.99999999999999
    tier = next(name for floor, name in TIERS if score >= floor)
    return Reliability(score, tier, dict(sorted(penalties.items(), key=lambda penalty: -penalty[1])))


def pass_hat_k(cases: Mapping[tuple[int, int], int]) -> PassHatK | None:
    """Given, for each (runs, successes), how many cases had it. A case counts for each k up to its runs."""
    if not cases:
        return None
    by_k, counted = [], []
    for k in range(1, min(MAX_K, max(runs for runs, _ in cases)) + 1):
        reached = [(runs, successes, count) for (runs, successes), count in cases.items() if runs >= k]
        counted.append(sum(count for _, _, count in reached))
        by_k.append(fsum(count * comb(won, k) / comb(runs, k) for runs, won, count in reached) / counted[-1])
    return PassHatK(min(MAX_K, *(runs for runs, _ in cases)), by_k, counted)
