"""Simple random sampling."""

import numpy as np

from dagbai.arrays import Floats, Ints


class SimpleRandomSampling:
    """Every subject is an independent unit."""

    def index_units(self, subjects: Ints) -> Ints | None:
        return None

    def read_weights(self, subjects: Ints) -> Floats | None:
        return None

    def read_phase2_probabilities(self, subjects: Ints) -> Floats | None:
        return None

    def assign_folds(self, subjects: Ints, levels: Ints, fold_count: int) -> Ints:
        """Assign each level's subjects in rotation, so that later rows change no earlier fold."""
        folds = np.empty_like(levels)
        for level in range(levels.max(initial=0) + 1):
            rows = np.flatnonzero(levels == level)
            folds[rows] = (np.arange(len(rows)) + level) % fold_count
        return folds


SIMPLE_RANDOM_SAMPLING = SimpleRandomSampling()
