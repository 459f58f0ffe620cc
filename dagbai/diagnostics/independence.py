"""Testing a conditional independence on the residuals of the adaptive learner."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Bools, Floats, Ints
from dagbai.data.column import Column
from dagbai.designs.base import SamplingDesign
from dagbai.diagnostics.determinism import is_exact_function
from dagbai.estimators.sample import Sample
from dagbai.inference.covariance import estimate_mean_variance
from dagbai.learners.adaptive import AdaptiveLearner
from dagbai.learners.base import NuisanceTask
from dagbai.learners.features import Features, Variable, find_frequent_codes, standardize_features

MIN_ROW_COUNT = 50
MAX_COMPONENT_COUNT = 8  # of a node's columns and categories, the most varied are tested
COSINE_FREQUENCIES = (3, 4)  # in half-periods; the line and the parabola stand for 1 and 2
MAX_PARABOLA_ARGUMENT = 3  # in standard deviations
SCREENING_LEVEL, SCREENING_CURVE_COUNT, MIN_ROWS_PER_CURVE = 0.01, 4, 20


class Dependence(NamedTuple):
    p: float
    correlation: float
    row_count: int
    nonlinear_in: str | None = None
    """The node whose nonlinear term gave `correlation`, if any did."""
    determined_nodes: tuple[str, ...] = ()
    """The nodes that are exact functions of the conditioning set."""


@dataclass(frozen=True, eq=False)
class _Component:
    """A numeric column or a category's indicator, on the complete rows."""

    values: Floats
    residuals: Floats
    """Standardised: first those of its line, then those of its curves."""


def estimate_dependence(
    sample: Sample,
    a: str,
    b: str,
    given: Set[str],
    parents_of: Mapping[str, Collection[str]],
    level: float,
    is_screened: bool = False,
) -> Dependence | None:
    """Test a ⫫ b | given on the complete rows, unless they are too few.

    The residuals of an exact function of `given` are approximation error, which another node's
    residuals can share. So a p-value below `level` is recomputed without such components.
    If `is_screened`, `a` is fitted adaptively only if a cheaper fit suggests a dependence. That can
    only remove rejections.
    """
    masks = [variable.is_observed for variable in sample.get_variables({a, b, *given})]
    row_mask = np.logical_and.reduce(masks)
    if row_mask.sum() < MIN_ROW_COUNT:
        return None
    features = Features(row_mask, sample.get_variables(given))
    subjects = sample.sorted_subjects[row_mask]
    components = {b: _fit_components(sample, b, features)}
    if is_screened and components[b] and not any(v.linear_terms.groups for v in features.variables):
        projected = _project_components(sample, a, features)
        screening = projected and _test_components({a: projected, **components}, subjects)
        if screening and screening.p > SCREENING_LEVEL:
            return screening
    components = {a: _fit_components(sample, a, features), **components}
    if not all(components.values()):
        return None
    dependence = _test_components(components, subjects, sample.design)
    if dependence.p >= level or not given:
        return dependence
    for node in (a, b):
        parents = frozenset(given).intersection(parents_of[node])
        components[node] = [
            each for each in components[node] if not _is_determined(sample, each, features, parents)
        ]
    if determined_nodes := tuple(node for node in (a, b) if not components[node]):
        return Dependence(1.0, 0.0, len(subjects), None, determined_nodes)
    return _test_components(components, subjects, sample.design)


def _test_components(
    components: Mapping[str, Sequence[_Component]],
    subjects: Ints,
    design: SamplingDesign | None = None,
) -> Dependence:
    """Divide the level equally between the pairs of lines, and those of a line and a curve.

    Two curves are never paired: the product of their approximation errors would bias the test.
    Without a `design`, rows are taken to be independent.
    """
    first, second = (np.concatenate([c.residuals for c in each]) for each in components.values())
    first_is_curve, second_is_curve = (
        np.array([index > 0 for c in each for index in range(len(c.residuals))])
        for each in components.values()
    )
    count = len(subjects)
    correlations = first @ second.T / count
    variances = np.square(first) @ np.square(second).T / count - np.square(correlations)
    z = np.abs(correlations) / np.sqrt(np.maximum(variances, 1))
    curve_counts = np.add.outer(1 * first_is_curve, second_is_curve)
    groups, tests = [mask for mask in (curve_counts == 0, curve_counts == 1) if mask.any()], []
    for mask in groups:
        i, j = divmod(int(np.where(mask, z, -1).argmax()), len(second))
        correlation, variance = float(correlations[i, j]), float(variances[i, j]) / (count - 1)
        if design:
            variance = estimate_mean_variance(first[i] * second[j], subjects, design)
        p = _compute_p_value(correlation, variance, count) * int(mask.sum()) * len(groups)
        node = [*components][int(second_is_curve[j])] if curve_counts[i, j] else None
        tests.append(Dependence(p, correlation, count, node))
    strongest = min(tests, key=lambda test: (test.p, -abs(test.correlation)))
    return strongest._replace(p=min(strongest.p, 1))


def _compute_p_value(correlation: float, mean_product_variance: float, row_count: int) -> float:
    """Return the larger of two p-values for the correlation of standardised residuals.

    The generalised covariance measure (Shah and Peters 2020) allows unequal noise, but errs when
    two rare categories never meet; Pearson's test errs when they do. So both must reject.
    """
    pearson_variance = (1 - correlation**2) / (row_count - 2)
    variance = max(mean_product_variance, pearson_variance, 1e-300)
    return math.erfc(abs(correlation) / math.sqrt(2 * variance))


def _is_determined(
    sample: Sample, component: _Component, features: Features, parents: Set[str]
) -> bool:
    """Try subsets of the conditioning set too, since irrelevant nodes distort neighbourhoods."""

    def search_subsets() -> bool:
        nodes = [variable.node for variable in features.variables]
        subsets = dict.fromkeys(map(frozenset, [parents, nodes, *([node] for node in nodes)]))
        for subset in filter(None, subsets):
            variables = sample.get_variables(subset)
            matrices = [each.linear_terms.expand_groups().matrix for each in variables]
            if is_exact_function(component.values, np.vstack(matrices)[:, features.row_mask].T):
                return True
        return False

    return sample.get_or_compute(component, features.row_mask, search_subsets)


def _fit_components(sample: Sample, node: str, features: Features) -> list[_Component]:
    row_mask, weights = features.row_mask, sample.sampling_weights

    def predict_mean(target: Floats, predictors: Features) -> Floats:
        task = NuisanceTask(predictors, target, row_mask, sample.folds, False, weights)
        return AdaptiveLearner().predict_mean(task)[0, 0]

    def compute_residuals(targets: Floats) -> Floats:
        line, *curves = targets
        mean, predictors = predict_mean(line, features), features
        if curves and features.linear_terms.term_count > 1:
            # A curve's conditional mean is mostly a function of the line's, which is not additive.
            index = Variable(node, {node: Column(mean)})
            predictors = Features(row_mask, [*features.variables, index])
        residuals = [line - mean, *(curve - predict_mean(curve, predictors) for curve in curves)]
        return np.array(residuals)[:, row_mask]

    build = partial(_build_components, sample, node, row_mask, compute_residuals)
    return sample.get_or_compute((node, *features.variables), row_mask, build)


def _project_components(sample: Sample, node: str, features: Features) -> list[_Component]:
    """Return residuals of least squares on fixed curves, whose basis serves every node."""
    row_mask = features.row_mask

    def build_orthonormal_basis() -> Floats:
        parts = [np.ones((1, len(row_mask))), features.linear_terms.matrix]
        bases = [basis for variable in features.variables for basis in variable.bases if basis]
        if MIN_ROWS_PER_CURVE * SCREENING_CURVE_COUNT * len(bases) < row_mask.sum():
            parts += [basis.curves[:SCREENING_CURVE_COUNT, basis.bins] for basis in bases]
        matrix = np.concatenate(parts)[:, row_mask]
        eigenvalues, eigenvectors = np.linalg.eigh(matrix @ matrix.T)
        is_kept = eigenvalues > 1e-10 * eigenvalues[-1]
        return (eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T @ matrix

    def compute_residuals(targets: Floats) -> Floats:
        targets = targets.compress(row_mask, axis=1)
        return targets - targets @ basis.T @ basis

    key = "projection", *features.variables
    basis = sample.get_or_compute(key, row_mask, build_orthonormal_basis)
    return _build_components(sample, node, row_mask, compute_residuals)


def _build_components(
    sample: Sample, node: str, row_mask: Bools, compute_residuals: Callable[[Floats], Floats]
) -> list[_Component]:
    def list_targets() -> list[tuple[Floats, Floats]]:
        return [
            (
                values[row_mask],
                np.array([f for f in (line, *_iter_curves(line)) if np.ptp(f[row_mask])]),
            )
            for values, line in _list_components(*sample.get_variables([node]))
            if np.ptp(line[row_mask])
        ]

    weights, components = sample.sampling_weights, []
    for values, targets in sample.get_or_compute(("targets", node), row_mask, list_targets):
        residuals = _standardize_residuals(
            compute_residuals(targets), None if weights is None else weights[row_mask]
        )
        if residuals[0].any():
            components.append(_Component(values, residuals[residuals.any(axis=1)]))
    return components


def _standardize_residuals(residuals: Floats, weights: Floats | None) -> Floats:
    """Scale the rows so that the mean product of two is their weighted correlation."""
    residuals = standardize_features(residuals)
    if weights is None:
        return residuals
    residuals -= np.average(residuals, axis=1, weights=weights, keepdims=True)
    residuals *= np.sqrt(weights)
    return residuals / np.sqrt(np.mean(np.square(residuals), axis=1, keepdims=True) + 1e-300)


def _list_components(variable: Variable) -> list[tuple[Floats, Floats]]:
    """Return each component's values, and those to regress: normal scores if long-tailed."""
    lines = variable.main_terms.matrix[: len(variable.numbers)]
    components = [
        (values, line if basis else 1.0 * (line > 0))
        for values, line, basis in zip(variable.numbers, lines, variable.bases, strict=True)
    ]
    for codes in variable.codes:
        frequent = find_frequent_codes(codes)
        counts = np.bincount(codes[codes >= 0].astype(int))[frequent]
        order = np.argsort(-counts * (len(codes) - counts), kind="stable")
        tested = frequent[:1] if len(frequent) == 2 else frequent[order[:MAX_COMPONENT_COUNT]]
        components += [(each, each) for each in 1.0 * (codes == tested[:, None])]
    return sorted(components, key=lambda pair: -pair[1].var())[:MAX_COMPONENT_COUNT]


def _iter_curves(line: Floats) -> Iterator[Floats]:
    """Yield a parabola and cosines in the rank, as many as the distinct values allow."""
    distinct, inverse, counts = np.unique(line, return_inverse=True, return_counts=True)
    if len(distinct) < 3:
        return
    yield np.square(line.clip(-MAX_PARABOLA_ARGUMENT, MAX_PARABOLA_ARGUMENT))
    rank = (counts.cumsum() - counts / 2) / len(line)
    for frequency in COSINE_FREQUENCIES[: len(distinct) - 3]:
        yield np.cos(np.pi * frequency * rank)[inverse]
