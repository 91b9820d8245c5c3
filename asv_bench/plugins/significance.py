"""Applies Bonferroni's correction to asv's test of a change, since a run has some 500 cases.

At asv's own threshold of 0.002, chance alone would flag one of them in every few comparisons.
"""

from functools import partial

from asv import _stats

P_THRESHOLD = 0.05 / 500


def setup() -> None:
    _stats.is_different = partial(_stats.is_different, p_threshold=P_THRESHOLD)
