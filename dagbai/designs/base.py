"""The interface of a sampling design."""

from typing import Protocol

import numpy as np

from dagbai.arrays import Floats, Ints


class SamplingDesign(Protocol):
    """Groups subjects into independent sampling units. Folds and covariances respect the units."""

    def index_units(self, subjects: Ints) -> Ints | None:
        """Return each subject's unit, numbered from 0; None if every subject is a unit."""

    def read_weights(self, subjects: Ints) -> Floats | None:
        """Return each subject's sampling weight, with a mean of 1; None if all are equal."""

    def read_phase2_probabilities(self, subjects: Ints) -> Floats | None:
        """Return each subject's known probability of being in a second phase, if there is one."""

    def assign_folds(self, subjects: Ints, levels: Ints, fold_count: int) -> Ints:
        """Return each subject's cross-fitting fold, given their treatment `levels`."""


def sum_by_unit(values: Floats, subjects: Ints, design: SamplingDesign) -> Floats:
    """Sum each row of `values`, which has a column for each subject, within units."""
    units = design.index_units(subjects)
    return values if units is None else np.array([np.bincount(units, row) for row in values])


def count_units(subjects: Ints, design: SamplingDesign) -> int:
    units = design.index_units(subjects)
    return len(subjects) if units is None else int(units.max(initial=-1)) + 1
