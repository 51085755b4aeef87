"""Intervals and tests for the rate at which a behaviour shows. SciPy is slow to import, so that is put off."""

from functools import lru_cache
from math import hypot

from statereel.model.experiments import Tally

CHANCE = 0.05
"""A difference with a smaller p-value than this counts as more than chance."""
_POWER = 0.8


@lru_cache(maxsize=4096)
def interval(tally: Tally) -> tuple[float, float] | None:
    """Returns the 95% Wilson interval of a rate, or None if there are no samples."""
    if not tally.samples:
        return None
    from scipy.stats import binomtest

    low, high = binomtest(tally.hits, tally.samples).proportion_ci(method="wilson")
    return float(low), float(high)


@lru_cache(maxsize=4096)
def p_value(one: Tally, other: Tally, alternative: str = "two-sided") -> float:
    """Returns the p-value of Fisher's exact test. With "greater", it asks whether `one` has the higher rate."""
    from scipy.stats import fisher_exact

    table = [[tally.hits, tally.samples - tally.hits] for tally in (one, other)]
    return float(fisher_exact(table, alternative=alternative).pvalue)


def largest_gap(one: Tally, other: Tally) -> float:
    """Returns how far apart two rates may be: the far end of Newcombe's 95% interval for their difference."""
    rates = [tally.hits / tally.samples for tally in (one, other)]
    (low, high), (other_low, other_high) = (interval(tally) or (0, 1) for tally in (one, other))
    above = rates[0] - rates[1] + hypot(high - rates[0], rates[1] - other_low)
    return max(above, rates[1] - rates[0] + hypot(other_high - rates[1], rates[0] - low))


def samples_to_tell(one: Tally, other: Tally) -> int | None:
    """Returns how many samples of each variant would most likely show a difference of this size. None if there is none.

    This is Fleiss's formula for two proportions, whose continuity correction makes it fit Fisher's test.
    """
    from scipy.stats import norm

    first, second = one.hits / one.samples, other.hits / other.samples
    if (gap := abs(first - second)) == 0:
        return None
    mean = (first + second) / 2
    spread = norm.ppf(1 - CHANCE / 2) * (2 * mean * (1 - mean)) ** 0.5
    spread += norm.ppf(_POWER) * (first * (1 - first) + second * (1 - second)) ** 0.5
    plain = (spread / gap) ** 2
    return int(plain / 4 * (1 + (1 + 4 / (plain * gap)) ** 0.5) ** 2) + 1
