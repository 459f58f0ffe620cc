"""Samples of clusters, with weights, or with a second phase."""

import numpy as np
import pandas as pd

from dagbai.arrays import Floats, Ints
from dagbai.data.sources import Source
from dagbai.designs.simple import SimpleRandomSampling
from dagbai.exceptions import DataError
from dagbai.settings import Settings


class SurveySampling(SimpleRandomSampling):
    """Subjects with the same `cluster` form one unit, and count in proportion to `weights`."""

    def __init__(
        self, source: Source, cluster: str | None, weights: str | None, probability: str | None
    ) -> None:
        self._source, self._cluster, self._weights = source, cluster, weights
        self._probability = probability

    def index_units(self, subjects: Ints) -> Ints | None:
        if self._cluster is None:
            return None
        return pd.factorize(self._read_column("cluster", self._cluster, subjects))[0]

    def read_weights(self, subjects: Ints) -> Floats | None:
        if self._weights is None:
            return None
        weights = self._read_column("weights", self._weights, subjects)
        if weights.min() < 0 or not weights.any():
            raise DataError(
                f"weights={self._weights!r} must be 0 or more, and not all 0; its least value is "
                f"{weights.min():g}."
            )
        return weights / weights.mean()

    def read_phase2_probabilities(self, subjects: Ints) -> Floats | None:
        if self._probability is None:
            return None
        values = self._read_column("sampling_probability", self._probability, subjects)
        if len(invalid := values[(values <= 0) | (values > 1)]):
            raise DataError(
                f"sampling_probability={self._probability!r} must be above 0 and at most 1; got "
                f"{invalid[0]:g} ({len(invalid):,} rows). Give every subject's probability of "
                "being sampled, whether or not they were; not a weight or a percentage."
            )
        return values

    def assign_folds(self, subjects: Ints, levels: Ints, fold_count: int) -> Ints:
        """Assign whole clusters, each with the treatment level of its first subject."""
        units = self.index_units(subjects)
        if units is None:
            return super().assign_folds(subjects, levels, fold_count)
        first_rows = np.unique(units, return_index=True)[1]
        return super().assign_folds(subjects[first_rows], levels[first_rows], fold_count)[units]

    def _read_column(self, keyword: str, name: str, subjects: Ints) -> Floats:
        values = self._source.get_column(name).values[subjects]
        if missing_count := np.count_nonzero(np.isnan(values)):
            raise DataError(
                f"{keyword}={name!r} is missing in {missing_count:,} of {len(values):,} rows. "
                "Every subject needs a value."
            )
        return values


def build_survey_sampling(settings: Settings, source: Source) -> SurveySampling | None:
    columns = settings.cluster, settings.weights, settings.sampling_probability
    return SurveySampling(source, *columns) if any(columns) else None
