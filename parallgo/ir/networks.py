"""Sorting networks, which backends write out for a few items in registers."""

from collections.abc import Iterator


def odd_even_merge_sort(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's comparators, in order. Each puts the lesser of two items at the first place."""
    for run in (1 << level for level in range((count - 1).bit_length())):
        for gap in (run >> step for step in range(run.bit_length())):
            for first in range(gap % run, count - gap, 2 * gap):
                for low in range(first, min(first + gap, count - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap
