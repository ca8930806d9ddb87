"""Finds back-to-back repeats in a sequence, in O(n log n)."""

from collections.abc import Hashable, Sequence

from msgspec import Struct


class Cycles(Struct, frozen=True):
    count: int
    first: slice | None = None  # the first repeat to be complete


_NONE = Cycles(0)


def count_cycles(steps: Sequence[Hashable]) -> Cycles:
    """Count blocks of two or more steps that are at once repeated.

    From the left, the shortest such block counts and is skipped: A B A B has one, and A B A B A B has two.
    """
    shortest = _shortest_repeats(steps)
    if not shortest:
        return _NONE
    count = free = 0
    for start in sorted(shortest):
        if start >= free:
            count, free = count + 1, start + shortest[start]
    # Later steps can reveal a cycle that starts earlier, but never one that is complete earlier.
    end, length = min((start + 2 * length, length) for start, length in shortest.items())
    return Cycles(count, slice(end - length, end))


def _shortest_repeats(steps: Sequence[Hashable]) -> dict[int, int]:
    """By start, the length of the shortest block there that is at once repeated.

    Each round numbers the blocks of one size, a power of two, so that equal blocks have equal numbers. A block under
    twice that size is covered by its first and last `size` steps, so two comparisons test it.
    """
    shortest: dict[int, int] = {}
    blocks, size = steps, 1
    while 4 * size <= len(steps):
        numbers: dict[Hashable, int] = {}
        numbered = [numbers.setdefault(pair, len(numbers)) for pair in zip(blocks, blocks[size:], strict=False)]
        if len(numbers) == len(numbered):
            break
        blocks, size = numbered, 2 * size
        next_equal: dict[int, int] = {}
        last_seen: dict[int, int] = {}
        for start in range(len(numbered) - 1, -1, -1):
            again = next_equal[start] = last_seen.get(numbered[start], len(steps))
            last_seen[numbered[start]] = start
            while (length := again - start) < 2 * size and again + length <= len(steps) and start not in shortest:
                if length >= size and numbered[again - size] == numbered[again + length - size]:
                    shortest[start] = length
                again = next_equal[again]
    return shortest
