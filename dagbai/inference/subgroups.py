"""The sample size from which a certificate covers rare subgroups."""

import math
from functools import lru_cache

from dagbai.inference import calibration


@lru_cache(16)
def count_subgroup_rows(delta: float) -> int:
    """Return the rows that hold two of the smallest covered subgroup, with probability 1 - δ.

    >>> count_subgroup_rows(0.05)
    475
    """
    mean = -math.log(delta)
    for _ in range(30):  # solve exp(-mean) (1 + mean) = δ
        mean = math.log((1 + mean) / delta)
    return math.ceil(mean / calibration.MIN_SUBGROUP_PREVALENCE)
