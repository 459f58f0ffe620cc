"""The value-dependent row permutation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagbai.data import shuffle


def compute_shuffle_order(values, seed):
    return shuffle.shuffle_rows(shuffle.hash_rows([values]), seed)


@given(
    st.lists(st.sampled_from([0.0, -0.0, 1.0, 1 + 1e-12, 2.5, np.nan]), min_size=1), st.randoms()
)
def test_shuffle_is_permutation_independent_of_input_order(values, rng):
    original, permuted = np.array(values), np.array(rng.sample(values, len(values)))
    order = compute_shuffle_order(original, seed=3)
    assert sorted(order) == list(range(len(values)))
    np.testing.assert_array_equal(
        original[order], permuted[compute_shuffle_order(permuted, seed=3)]
    )


def test_duplicate_rows_are_not_adjacent():
    values = np.repeat([0.0, 1.0], 2000)
    changes = np.diff(values[compute_shuffle_order(values, seed=0)]) != 0
    assert changes.mean() == pytest.approx(0.5, abs=0.03)
