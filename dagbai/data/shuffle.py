"""A row permutation that depends only on the rows' values and a seed."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from dagbai.arrays import Floats, Ints

Hashes = NDArray[np.uint64]
CHUNK_ROW_COUNT = 32_768  # rows hashed at a time, to stay within the CPU cache
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def hash_rows(columns: Iterable[Floats]) -> Hashes:
    """Return two hashes of each row: of its values to seven digits, and of their exact bits.

    File formats round the last digits differently, so those only break ties.
    """
    columns = list(columns)
    hashes = np.zeros((2, len(columns[0])), np.uint64)
    for start in range(0, hashes.shape[1], CHUNK_ROW_COUNT):
        rounded, exact = hashes[:, start : start + CHUNK_ROW_COUNT]
        for column in columns:
            # Canonicalize the bit patterns of NaN and -0.0.
            values = np.fmin(column[start : start + CHUNK_ROW_COUNT], np.inf, dtype=float)
            values += 0.0
            bits = values.view(np.uint64)
            exact *= _GOLDEN_GAMMA
            exact += bits
            bits += np.uint64(1 << 28)
            bits >>= np.uint64(29)
            rounded += bits
            rounded *= _GOLDEN_GAMMA
            rounded ^= rounded >> np.uint64(32)
    return hashes


def compute_initial_keys(hashes: Hashes, seed: int) -> Hashes:
    """Return each row's sort key, before duplicate rows are given distinct keys."""
    return _hash_bits(hashes[0] ^ _hash_bits(np.array([seed], np.uint64)))


def compute_sort_keys(hashes: Hashes, seed: int) -> Hashes:
    """Return each row's sort key. Duplicates get distinct keys, so that they are not adjacent."""
    keys = compute_initial_keys(hashes, seed)
    sorted_keys = np.sort(keys)
    if (sorted_keys[1:] != sorted_keys[:-1]).all():
        return keys
    order = np.argsort(keys)
    is_duplicate = np.r_[False, sorted_keys[1:] == sorted_keys[:-1]]
    if (is_duplicate[1:] & (np.diff(hashes[1, order]) != 0)).any():
        is_tied = is_duplicate | np.r_[is_duplicate[1:], False]
        order[is_tied] = order[is_tied][
            np.lexsort((hashes[1, order[is_tied]], sorted_keys[is_tied]))
        ]
    indices = np.arange(len(order))
    copy_number = (indices - np.maximum.accumulate(np.where(is_duplicate, 0, indices)))[
        is_duplicate
    ]
    keys[order[is_duplicate]] = _hash_bits(
        sorted_keys[is_duplicate] + copy_number.astype(np.uint64)
    )
    return keys


def group_sort_keys(keys: Hashes, groups: Floats, seed: int) -> Hashes:
    """Return keys that shuffle whole groups, and order each group's rows by `keys`."""
    order = np.lexsort((keys, compute_initial_keys(hash_rows([groups]), seed)))
    return order.argsort().astype(np.uint64)


def shuffle_rows(hashes: Hashes, seed: int) -> Ints:
    """Return the row indices in shuffled order."""
    return np.argsort(compute_sort_keys(hashes, seed))


def _hash_bits(bits: Hashes) -> Hashes:
    """Apply the SplitMix64 finalizer, a bijection on 64-bit integers."""
    bits = bits + _GOLDEN_GAMMA
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ bits >> np.uint64(31)
