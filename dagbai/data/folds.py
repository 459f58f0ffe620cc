"""Which rows each model is trained on, and which rows it predicts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dagbai.arrays import Bools, Ints

CROSSFIT_FOLD_COUNT = 5


@dataclass(frozen=True)
class Folds:
    """Folds of rows that are sorted by treatment level, then fold, so that each block is a slice.

    Model j is trained on the folds in `training_mask[j]`, and the last model on every fold that
    any is. Predictions come in *views*: in view v, model `model_index[v, f]` predicts fold f. The
    first view is out of fold. Cross-fitting has a second view, which is in sample.
    """

    order: Ints
    """The original index of each sorted row."""
    level: Ints
    fold: Ints
    edges: list[int]
    training_mask: Bools
    model_index: Ints

    @classmethod
    def split_for_crossfit(cls, level: Ints, level_count: int, fold: Ints) -> Self:
        """Predict each fold from all the others."""
        count, indices = CROSSFIT_FOLD_COUNT, np.arange(CROSSFIT_FOLD_COUNT)
        training_mask = ~np.eye(count + 1, count, dtype=bool)
        model_index = np.array([indices, indices - 1]) % count
        return cls._sort_rows(level, level_count, fold, training_mask, model_index)

    @classmethod
    def split_for_holdout(cls, level: Ints, level_count: int, fold_count: int) -> Self:
        """Assign rows in rotation, so that folds only grow, and train on the first fold alone."""
        fold = np.arange(len(level)) % fold_count
        training_mask = np.eye(1, fold_count, dtype=bool)
        return cls._sort_rows(
            level, level_count, fold, training_mask, np.zeros((1, fold_count), int)
        )

    @classmethod
    def _sort_rows(
        cls, level: Ints, level_count: int, fold: Ints, training_mask: Bools, model_index: Ints
    ) -> Self:
        fold_count = training_mask.shape[1]
        block = (level * fold_count + fold).astype(np.int16)
        order = np.argsort(block, kind="stable")
        edges = [0, *np.bincount(block, minlength=level_count * fold_count).cumsum().tolist()]
        return cls(order, level[order], fold[order], edges, training_mask, model_index)

    def share_model(self) -> Self:
        """Return the same folds, all predicted by the model that is trained on all of them."""
        return replace(
            self, model_index=np.full_like(self.model_index, len(self.training_mask) - 1)
        )

    @property
    def fold_count(self) -> int:
        return self.training_mask.shape[1]

    @property
    def level_count(self) -> int:
        return (len(self.edges) - 1) // self.fold_count

    @cached_property
    def blocks(self) -> list[tuple[int, int, slice]]:
        """The level, the fold and the rows of each block."""
        slices = map(slice, self.edges, self.edges[1:])
        return [(*divmod(index, self.fold_count), rows) for index, rows in enumerate(slices)]

    @cached_property
    def level_slices(self) -> list[slice]:
        edges = self.edges[:: self.fold_count]
        return list(map(slice, edges, edges[1:]))

    def index_predictions(self, level_count: int) -> Ints:
        """Return each view's indices into the flat predictions of every model, level and row."""
        row_count = len(self.fold)
        offsets = np.arange(level_count * row_count).reshape(level_count, row_count)
        return self._model_offsets * level_count + offsets

    @cached_property
    def _model_offsets(self) -> Ints:
        return self.model_index[:, None, self.fold] * len(self.fold)

    def iter_models(self, row_mask: Bools) -> Iterator[tuple[Bools, Ints, Ints]]:
        """Yield each model's training rows, and the views and rows that it predicts."""
        for model in np.unique(self.model_index):
            views, rows = np.nonzero((self.model_index[:, self.fold] == model) & row_mask)
            yield row_mask & self.training_mask[model, self.fold], views, rows
