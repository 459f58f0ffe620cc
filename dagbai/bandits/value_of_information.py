"""Forecasts of further sampling, from a normal approximation to each open rival's gap."""

import math
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Floats
from dagbai.bandits.base import Ranking
from dagbai.inference.calibration import (
    MAX_FORECAST_GROWTH,
    MIN_FORECAST_GROWTH,
    TYPICAL_CRITICAL_VALUE,
)

DRAW_COUNT = 2000


class _Rivals(NamedTuple):
    """Each open rival's gap in log(cost × variance), with its standard error and row count."""

    gap: Floats
    standard_error: Floats
    row_count: Floats
    noise: Floats
    """Standard normal draws. Half of their variance is the leader's, and so is shared."""


def _simulate_open_rivals(ranking: Ranking) -> _Rivals | None:
    ranks = [rank for rank in ranking.ranks.values() if rank.status == "open"]
    if not ranks or not all(rank.ratio and rank.low for rank in ranks):
        return None
    ratio, low, row_count = np.array([[rank.ratio, rank.low, rank.rows] for rank in ranks]).T
    draws = np.random.default_rng(0).normal(size=(DRAW_COUNT, len(ranks) + 1))
    noise = (draws[:, 1:] + draws[:, :1]) / math.sqrt(2)
    return _Rivals(np.log(ratio), np.log(ratio / low) / TYPICAL_CRITICAL_VALUE, row_count, noise)


def estimate_rows_to_certify(ranking: Ranking, epsilon: float) -> tuple[int, int] | None:
    """Return the further rows that give a certificate with probability 0.5, and with 0.8."""
    if (rivals := _simulate_open_rivals(ranking)) is None:
        return None
    target_margin = np.abs(rivals.gap + rivals.standard_error * rivals.noise) + math.log1p(epsilon)
    margin = TYPICAL_CRITICAL_VALUE * rivals.standard_error
    further_counts = (rivals.row_count * ((margin / target_margin) ** 2 - 1)).max(axis=1)
    min_count = MIN_FORECAST_GROWTH * rivals.row_count.min()
    median, upper_quantile = np.quantile(further_counts.clip(min=min_count), [0.5, 0.8])
    return math.ceil(median), math.ceil(upper_quantile)


def find_best_extension(ranking: Ranking, price: float, budget: float) -> tuple[int, float] | None:
    """Return the further rows with the largest net gain, and their expected saving.

    `price` is the cost of a pilot row, and `budget` that of the main study. Rows save money only if
    they change the selected arm, so the saving is their expected value of information.
    """
    if (rivals := _simulate_open_rivals(ranking)) is None:
        return None
    row_counts = _list_extensions(rivals)
    savings = budget * _compute_saved_shares(rivals, row_counts)
    best_index = (savings - price * row_counts).argmax()
    return int(row_counts[best_index]), float(savings[best_index])


def compute_break_even_budget(ranking: Ranking, price: float, min_row_count: int) -> float | None:
    """Return the least budget of a main study in which `min_row_count` or more further rows pay."""
    if (rivals := _simulate_open_rivals(ranking)) is None:
        return None
    row_counts = _list_extensions(rivals).clip(min=min_row_count)
    share_per_cost = float((_compute_saved_shares(rivals, row_counts) / row_counts).max()) / price
    return 1 / share_per_cost if share_per_cost > 0 else math.inf


def _list_extensions(rivals: _Rivals) -> Floats:
    growths = np.geomspace(MIN_FORECAST_GROWTH, MAX_FORECAST_GROWTH, 25)
    return np.unique(np.ceil(rivals.row_count.min() * growths))


def _compute_saved_shares(rivals: _Rivals, row_counts: Floats) -> Floats:
    """Return the expected share of the main study's cost that each number of rows saves."""
    shares = np.empty_like(row_counts)
    for index, row_count in enumerate(row_counts):
        update_scale = rivals.standard_error * np.sqrt(row_count / (rivals.row_count + row_count))
        future_gaps = rivals.gap + update_scale * rivals.noise
        shares[index] = -np.expm1(future_gaps.min(axis=1).clip(max=0)).mean()
    return shares
