"""When a figure counts as worse."""

from collections.abc import Sequence
from statistics import median

COUNT_SLACK, TIME_SLACK = 1.02, 1.05
_STRAY = 0.003  # a few commands or trips in a whole run, which belong to no job


def count_is_worse(found: float, allowed: float) -> bool:
    return found > allowed * COUNT_SLACK + _STRAY


def time_is_worse(found: Sequence[float], earlier: Sequence[float]) -> bool:
    """The samples are in pairs that ran back to back. Noise makes some worse, and a slowdown all but one."""
    ratios = [new / old for new, old in zip(found, earlier, strict=True)]
    return (
        median(ratios) > TIME_SLACK
        and sum(ratio <= 1 for ratio in ratios) <= 1
        and min(found) > min(earlier) * TIME_SLACK
    )
