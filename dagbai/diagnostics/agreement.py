"""Tests of whether two formulas estimate the same effect, as they must if the graph is right."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arrays import Bools, Floats, Ints
from dagbai.designs.base import SamplingDesign
from dagbai.estimators.base import Fit
from dagbai.estimators.sample import Sample
from dagbai.estimators.scores import Scores
from dagbai.inference.covariance import align_indices, estimate_mean_variance

AGREEMENT_LEVEL = 0.001  # family-wise, for the test that can withhold a certificate
MIN_SUBJECT_COUNT = 30
HISTOGRAM_BIN_COUNT = 20


@dataclass(frozen=True, slots=True)
class EffectScores:
    """One arm's influence values and propensities, by subject."""

    subjects: Ints
    design: SamplingDesign
    values: Floats
    """Uncentred influence values, by view."""
    is_held_out: Bools
    """Whether the first view's model was trained without the subject."""
    level: Ints
    labels: tuple[str, ...]
    propensity: Floats
    """By level; zero for a row that the arm cannot use."""
    is_logarithmic: bool = False
    """Whether the effect is the exponential of the values' mean."""


class EffectDifference(NamedTuple):
    arms: tuple[Arm, Arm]
    effects: tuple[float, float]
    se: float
    p: float
    """Corrected for the number of pairs."""


def build_effect_scores(sample: Sample, fit: Fit, scores: Scores) -> EffectScores:
    folds = sample.folds
    is_trained = folds.training_mask[folds.model_index[0], np.arange(folds.fold_count)]
    return EffectScores(
        subjects=sample.sorted_subjects,
        design=sample.design,
        values=scores.influence + scores.effect,
        is_held_out=~is_trained[folds.fold],
        level=folds.level,
        labels=sample.level_labels,
        propensity=fit.propensity * fit.row_mask,
        is_logarithmic=sample.spec.scale != "difference",
    )


def compare_effects(
    scores: Mapping[Arm, EffectScores], pairs: Sequence[tuple[Arm, Arm]]
) -> list[EffectDifference]:
    """Test each pair, with Bonferroni's correction. The most significant is first."""
    differences = []
    for pair in pairs:
        if estimates := _estimate_difference(scores[pair[0]], scores[pair[1]]):
            effects, se = estimates
            z = abs(effects[0] - effects[1]) / se
            p = min(math.erfc(z / math.sqrt(2)) * len(pairs), 1)
            if scores[pair[0]].is_logarithmic:
                effects = math.exp(min(effects[0], 700)), math.exp(min(effects[1], 700))
            differences.append((z, EffectDifference(pair, effects, se, p)))
    return [difference for _, difference in sorted(differences, key=lambda entry: -entry[0])]


def find_disagreement(leader: Arm, scores: Mapping[Arm, EffectScores]) -> EffectDifference | None:
    """Return the most significant difference from the leader, if it is so at AGREEMENT_LEVEL."""
    pairs = [(leader, arm) for arm in scores if arm != leader and leader in scores]
    differences = compare_effects(scores, pairs)
    return differences[0] if differences and differences[0].p < AGREEMENT_LEVEL else None


def _estimate_difference(
    a: EffectScores, b: EffectScores
) -> tuple[tuple[float, float], float] | None:
    """Return both effects and the standard error of their difference.

    They are compared on their common subjects, or on each one's own if there are none. Nearly
    identical formulas differ mainly by the noise of their models, which paired values do not show
    in full. The variance of the difference between the two views stands in for it.
    """
    rows_a, rows_b = align_indices(a.subjects, b.subjects)
    is_paired = len(rows_a) > 0
    if not is_paired:
        rows_a, rows_b = np.flatnonzero(a.is_held_out), np.flatnonzero(b.is_held_out)
    if min(len(rows_a), len(rows_b)) < MIN_SUBJECT_COUNT:
        return None
    values_a, values_b, subjects = a.values[:, rows_a], b.values[:, rows_b], a.subjects[rows_a]
    variance = estimate_mean_variance(values_a[0], subjects, a.design)
    if is_paired:
        difference = values_a - values_b
        from_sampling = estimate_mean_variance(difference[0], subjects, a.design)
        from_models = 2 * estimate_mean_variance(difference[0] - difference[-1], subjects, a.design)
        variance = from_sampling + from_models + variance / len(subjects)
    else:
        variance += estimate_mean_variance(values_b[0], b.subjects[rows_b], b.design)
    return (float(values_a[0].mean()), float(values_b[0].mean())), math.sqrt(variance) or math.inf


def count_propensities(scores: EffectScores) -> dict[str, Ints]:
    """Return each level's histogram of the propensity of the last level, if any was fitted."""
    level_count, bin_count = len(scores.propensity), HISTOGRAM_BIN_COUNT
    if level_count < 2:
        return {}
    total = scores.propensity.sum(axis=0)
    is_used = total > 0
    bins = (bin_count * scores.propensity[-1, is_used] / total[is_used]).astype(int)
    cells = scores.level[is_used] * bin_count + bins.clip(max=bin_count - 1)
    counts = np.bincount(cells, minlength=level_count * bin_count)
    return dict(zip(scores.labels, counts.reshape(-1, bin_count), strict=True))
