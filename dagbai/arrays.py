"""The array types that pass between the numerical packages."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]


class TruncationTerms(NamedTuple):
    """The parts of a variance that depend on inverse propensity weights beyond the truncation."""

    extrapolated: float = 0.0
    """The part that is computed from the fitted propensity alone."""
    count_correction: float = 0.0
    """What must be added if such subjects are as rare as observed; negative if more frequent."""
    floor: float = 0.0
    """A lower limit for the truncated variance, whose single terms can be negative."""

    def scale_by(self, factor: float) -> TruncationTerms:
        return TruncationTerms(*(factor * term for term in self))
