"""Applies Bonferroni's correction to asv's test of a change, since a run has hundreds of cases.

At asv's own threshold of 0.002, chance alone would flag one of them in every few comparisons.
"""

from functools import partial

from asv import _stats

# It lets one of 12 rounds be an outlier. asv also asks for a change of 10%.
P_THRESHOLD = 0.1 / 400


def setup() -> None:
    _stats.is_different = partial(_stats.is_different, p_threshold=P_THRESHOLD)
