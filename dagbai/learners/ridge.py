"""Ridge regression for every fold and treatment level at once, from one pass over the rows."""

from collections.abc import Iterator

import numpy as np

from dagbai.arrays import Floats
from dagbai.data.folds import Folds
from dagbai.learners.features import Terms

CHUNK_ROW_COUNT = 8192  # rows multiplied at a time, so that they stay in the processor's cache
MIN_INTERCEPT_PENALTY, MAX_POOLING = 1e-12, 1e15


def iter_chunks(row_slice: range | slice) -> Iterator[slice]:
    for start in range(row_slice.start, row_slice.stop, CHUNK_ROW_COUNT):
        yield slice(start, min(start + CHUNK_ROW_COUNT, row_slice.stop))


def compute_cross_products(
    matrix: Floats, target: Floats, weight: Floats, folds: Folds, is_by_level: bool
) -> Floats:
    """Return the weighted cross-products of (1, features, target), by fold and level."""
    size = len(matrix) + 2
    products = np.zeros((folds.fold_count, folds.level_count if is_by_level else 1, size, size))
    for row_slice in iter_chunks(range(len(weight))):
        scaled, root_weight = (
            np.empty((size, row_slice.stop - row_slice.start)),
            np.sqrt(weight[row_slice]),
        )
        scaled[0], scaled[-1] = root_weight, target[row_slice] * root_weight
        np.multiply(matrix[:, row_slice], root_weight, out=scaled[1:-1])
        for level, fold, block in folds.blocks:
            if block.stop > row_slice.start and block.start < row_slice.stop:
                part = scaled[
                    :, max(block.start - row_slice.start, 0) : block.stop - row_slice.start
                ]
                products[fold, level if is_by_level else 0] += np.dot(part, part.T)
    return products


def solve_coefficients(products: Floats, penalty: Floats, pooling: float | Floats) -> Floats:
    """Return the intercept and slopes of each model at each level, from its cross-products.

    Slopes common to all levels are fitted first. Each level's own slopes are then shrunk towards
    them, with `pooling` times the penalty, so that a rare level borrows strength from the others.
    """
    if not len(penalty):
        return products[..., 0, 1:] / np.maximum(products[..., 0, :1], 1e-12)
    if products.shape[-3] == 1:
        gram = products[..., :-1, :-1] + np.diag([MIN_INTERCEPT_PENALTY, *penalty])
        return np.linalg.solve(gram, products[..., :-1, -1:])[..., 0]
    count = np.maximum(products[..., :1, :1], 1e-12)
    means = products[..., :1, 1:] / count
    centred = products[..., 1:, 1:] - products[..., 1:, :1] * means
    gram, moment = centred[..., :-1, :-1], centred[..., :-1, -1:]
    ridge = np.diag(penalty)
    slopes = np.linalg.solve(gram.sum(-3, keepdims=True) + ridge, moment.sum(-3, keepdims=True))
    if np.isfinite(pooling).any():
        ridge = np.diag(np.minimum(pooling, MAX_POOLING) * penalty)
        slopes = slopes + np.linalg.solve(gram + ridge, moment - gram @ slopes)
    intercept = means[..., -1:] - means[..., :-1] @ slopes
    slopes = np.broadcast_to(slopes, moment.shape)
    return np.concatenate([intercept, slopes], axis=-2)[..., 0]


def sum_training_folds(products: Floats, folds: Folds) -> Floats:
    """Sum the cross-products over each model's training folds."""
    summed = folds.training_mask @ products.reshape(folds.fold_count, -1)
    return summed.reshape(len(folds.training_mask), *products.shape[1:])


def predict(coefficients: Floats, terms: Terms, folds: Folds) -> Floats:
    """Return the predictions for each view, level and row."""
    size = len(terms.matrix) + 1
    predictions = _predict_dense(coefficients[..., :size], terms.matrix, folds)
    if terms.groups:
        models = folds.model_index[:, folds.fold]
        predictions += coefficients[models, :, size + terms.groups.indices].mT
    return predictions


def _predict_dense(coefficients: Floats, matrix: Floats, folds: Folds) -> Floats:
    view_count, level_count, model_count = (
        len(folds.model_index),
        coefficients.shape[1],
        len(coefficients),
    )
    # On few rows, it is faster to predict every row with every model.
    if len(folds.fold) * model_count * level_count < CHUNK_ROW_COUNT * 2:
        flat = coefficients.reshape(model_count * level_count, -1)
        return (flat[:, 1:] @ matrix + flat[:, :1]).take(folds.index_predictions(level_count))
    predictions = np.empty((view_count, level_count, matrix.shape[1]))
    by_fold = coefficients[folds.model_index.T]
    for _, fold, row_slice in folds.blocks:
        predictions[..., row_slice] = (
            by_fold[fold, ..., 1:] @ matrix[:, row_slice] + by_fold[fold, ..., :1]
        )
    return predictions


def predict_own_level(coefficients: Floats, terms: Terms, folds: Folds) -> Floats:
    """Return one model's prediction for each row, at the row's observed treatment level."""
    size = len(terms.matrix) + 1
    values = coefficients[:, 1:size] @ terms.matrix + coefficients[:, :1]
    if terms.groups:
        values += coefficients[:, size + terms.groups.indices]
    if len(values) == 1:
        return values[0]
    return np.concatenate(
        [values[level, row_slice] for level, row_slice in enumerate(folds.level_slices)]
    )
