"""Detection of a column that is an exact function of others, from each row's nearest neighbours.

Noise makes neighbouring rows differ however close they are. Approximation error does not.
"""

import numpy as np

from dagbai.arrays import Floats, Ints

MAX_ROW_COUNT, MAX_QUERY_COUNT = 4000, 200
MAX_QUADRATIC_DIMENSION, MAX_DIMENSION = 6, 40
NEIGHBOURS_PER_TERM = 3
ERROR_QUANTILE = 0.75  # the remaining rows may lie at a discontinuity or in a sparse tail
MAX_RELATIVE_ERROR = 0.02  # of a local polynomial, relative to the column's spread

MAX_STEP_VALUE_COUNT = 32
STEP_NEIGHBOUR_COUNT = 24
MAX_MISMATCH_TO_RANDOM, MAX_MISMATCH_TO_DISTANT = 0.25, 0.55


def is_exact_function(values: Floats, coordinates: Floats) -> bool:
    """Return whether `values` is a smooth, rounded or step function of the rows of `coordinates`.

    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> [is_exact_function(y, x[:, None]) for y in (np.exp(x), 1.0 * (x > 1), x + 0.1 * noise)]
    [True, True, False]
    """
    rows = _subsample_indices(len(values), MAX_ROW_COUNT)
    values, coordinates = values[rows], coordinates[rows]
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2 or not 0 < coordinates.shape[1] <= MAX_DIMENSION:
        return False
    if len(distinct) <= MAX_STEP_VALUE_COUNT and _is_step_function(values, coordinates, counts):
        return True
    # A frequent mode, such as 0, is predictable even if the other values are noisy.
    queries = np.flatnonzero(values != distinct[counts.argmax()])
    queries = queries[_subsample_indices(len(queries), MAX_QUERY_COUNT)]
    spread = np.quantile(np.abs(values[queries] - np.median(values[queries])), ERROR_QUANTILE)
    resolution = np.diff(distinct).min()
    if spread < 2 * resolution:
        return False
    errors = _compute_local_errors(values, coordinates, queries)
    tolerance = max(MAX_RELATIVE_ERROR * spread, resolution / 2)
    return bool(np.quantile(np.abs(errors), ERROR_QUANTILE) <= tolerance)


def _is_step_function(values: Floats, coordinates: Floats, counts: Ints) -> bool:
    """Return whether nearest neighbours seldom differ, and differ less than distant neighbours."""
    neighbours = _find_neighbours(coordinates, np.arange(len(values)), STEP_NEIGHBOUR_COUNT)
    mismatch = (values[neighbours] != values[:, None]).mean(axis=0)
    random_mismatch = 1 - np.square(counts / len(values)).sum()
    distant_mismatch = mismatch[len(mismatch) // 2 :].mean()
    return bool(
        mismatch[0] <= MAX_MISMATCH_TO_RANDOM * random_mismatch
        and mismatch[0] <= MAX_MISMATCH_TO_DISTANT * distant_mismatch
    )


def _compute_local_errors(values: Floats, coordinates: Floats, queries: Ints) -> Floats:
    """Return the leave-one-out errors of a polynomial fitted to each query row's neighbours."""
    dimension = coordinates.shape[1]
    first, second = np.triu_indices(dimension if dimension <= MAX_QUADRATIC_DIMENSION else 0)
    term_count = 1 + dimension + len(first)
    neighbours = _find_neighbours(coordinates, queries, NEIGHBOURS_PER_TERM * term_count)
    offsets = coordinates[neighbours] - coordinates[queries, None]
    offsets /= np.abs(offsets).max(axis=1, keepdims=True) + 1e-300
    intercept = np.ones((*neighbours.shape, 1))
    design = np.concatenate([intercept, offsets, offsets[..., first] * offsets[..., second]], -1)
    gram = design.mT @ design + 1e-8 * np.diag(np.arange(term_count) > 0)
    differences = values[neighbours] - values[queries, None]
    errors: Floats = np.linalg.solve(gram, design.mT @ differences[..., None])[:, 0, 0]
    return errors


def _find_neighbours(coordinates: Floats, queries: Ints, count: int) -> Ints:
    """Return the indices of each query row's nearest other rows, the nearest first."""
    from scipy.spatial import KDTree

    count = min(count, len(coordinates) - 1)
    indices = np.asarray(KDTree(coordinates).query(coordinates[queries], count + 1)[1])
    # Among duplicates, a row need not be its own first neighbour.
    order = np.argsort(indices == queries[:, None], axis=1, kind="stable")
    return np.take_along_axis(indices, order[:, :count], axis=1)


def _subsample_indices(count: int, max_count: int) -> Ints:
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(np.intp)
