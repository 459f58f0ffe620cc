"""A set of subjects, sorted into folds once for all the arms that are fitted on them."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from functools import cached_property, lru_cache
from itertools import filterfalse
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from dagbai.arrays import Bools, Floats, Ints
from dagbai.data.column import Column
from dagbai.data.folds import CROSSFIT_FOLD_COUNT, Folds
from dagbai.designs.base import SamplingDesign
from dagbai.estimands.base import EstimandSpec
from dagbai.estimands.registry import build_estimand
from dagbai.estimands.survival import FollowUp, read_follow_up, read_outcome
from dagbai.estimators.phase2_weights import index_strata
from dagbai.exceptions import DataError, InsufficientDataError
from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes
from dagbai.identification.formula import Formula
from dagbai.learners.features import Features, Variable

ResultT = TypeVar("ResultT")
NodeReader = Callable[[str], Mapping[str, Column]]
"""Returns a node's columns, indexed by subject."""


class Sample:
    """Subjects sorted into folds. Every array attribute but `subjects` is in the sorted order.

    Folds are for cross-fitting, unless `holdout_fold_count` is given. `auxiliary_nodes` are
    measured on all the subjects, for modelling missing values. `response_predictors` are the nodes
    known to predict each node's missingness.

    A sample for the race serves to estimate variances. Its propensities use only the variables that
    the graph connects to the treatment, and have no floor, which would hide part of a variance.
    """

    def __init__(
        self,
        read_node: NodeReader,
        subjects: Ints,
        spec: EstimandSpec,
        design: SamplingDesign,
        dag: Dag,
        *,
        auxiliary_nodes: Nodes = EMPTY_NODES,
        response_predictors: Mapping[str, Nodes] | None = None,
        phase1_nodes: Nodes | None = None,
        is_for_race: bool = False,
        holdout_fold_count: int | None = None,
    ) -> None:
        (treatment,), outcome_columns = read_node(spec.treatment).values(), read_node(spec.outcome)
        self.subjects, self.spec, self.design = subjects, spec, design
        outcome = read_outcome(spec, outcome_columns, subjects)
        self.estimand = build_estimand(spec, treatment[subjects], outcome)
        self.level_node = spec.assigned_node or spec.treatment
        """The node whose levels sort the rows, and whose propensity is fitted."""
        assigned, levels, self.level_labels = treatment, self.estimand.levels, self.estimand.labels
        if self.level_node != spec.treatment:
            assigned, levels = _read_binary_instrument(self.level_node, read_node, subjects)
            self.level_labels = tuple(map(assigned.get_label, levels))
        level_count = len(levels)
        values, level = assigned.values[subjects], np.full(len(subjects), level_count - 1)
        for value in levels[:-1]:  # a missing value is at the last level
            level -= values <= value
        if holdout_fold_count:
            self.folds = Folds.split_for_holdout(level, level_count, holdout_fold_count)
        else:
            fold = design.assign_folds(subjects, level, CROSSFIT_FOLD_COUNT)
            if (probabilities := design.read_phase2_probabilities(subjects)) is not None:
                # Every fold gets its share of each stratum's sampled rows.
                nodes = {spec.treatment, spec.outcome, *auxiliary_nodes}
                columns = (column for node in nodes for column in read_node(node).values())
                missing_counts = np.sum(
                    [np.isnan(each.values[subjects]) for each in columns], axis=0
                )
                order = np.lexsort([index_strata(probabilities), level, missing_counts])
                fold[order] = design.assign_folds(subjects[order], 0 * level, CROSSFIT_FOLD_COUNT)
            self.folds = Folds.split_for_crossfit(level, level_count, fold)
        self.sorted_subjects: Ints = subjects[self.folds.order]
        self.treatment: Floats = treatment.values[self.sorted_subjects]
        self.treatment_indicator: Floats = 1.0 * (
            self.folds.level == np.arange(level_count)[:, None]
        )
        outcome_values = outcome.values[self.folds.order]
        self.is_outcome_observed: Bools = ~np.isnan(outcome_values)
        self.outcome: Floats = np.where(self.is_outcome_observed, outcome_values, 0)

        self.sampling_weights = design.read_weights(self.sorted_subjects)
        self.phase1_nodes = phase1_nodes
        self.phase2_probability = design.read_phase2_probabilities(self.sorted_subjects)
        self.follow_up: FollowUp | None = None
        if spec.horizon is not None:
            self.follow_up = read_follow_up(spec, outcome_columns, self.sorted_subjects)

        self.auxiliary_nodes, self.response_predictors = auxiliary_nodes, response_predictors or {}
        self.is_for_race = is_for_race
        self._read_node, self._dag = read_node, dag
        self._variables: dict[str, Variable] = {}
        self._missing_counts: dict[str, int] = {}
        self._cache: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.sorted_subjects)

    def get_variables(self, nodes: Iterable[str]) -> list[Variable]:
        """Return the variables of these nodes, in alphabetical order."""
        nodes = sorted(nodes)
        for node in filterfalse(self._variables.__contains__, nodes):
            columns = self._read_node(node).items()
            is_confounder = node in _find_predictors(self._dag, self.level_node, EMPTY_NODES)
            self._variables[node] = Variable(
                node, {k: c[self.sorted_subjects] for k, c in columns}, is_confounder
            )
        return [self._variables[node] for node in nodes]

    def find_observed_rows(self, node: str) -> Bools:
        if node == self.spec.outcome:
            return self.is_outcome_observed
        if node == self.spec.treatment:
            return ~np.isnan(self.treatment)
        return self.get_variables([node])[0].is_observed

    def count_missing(self, node: str) -> int:
        if node not in self._missing_counts:
            self._missing_counts[node] = len(self) - int(self.find_observed_rows(node).sum())
        return self._missing_counts[node]

    def build_features(self, formula: Formula) -> Features:
        """Return a formula's variables, on the rows that have all of them and the treatment."""
        masks = [variable.is_observed for variable in self.get_variables(formula.nodes)]
        is_complete = np.logical_and.reduce([~np.isnan(self.treatment), *masks])
        covariates, mediators = map(self.get_variables, (formula.covariates, formula.mediators))
        return Features(is_complete, covariates, mediators)

    def select_propensity_features(self, features: Features) -> Features:
        """Return the variables that are d-connected to the treatment, given the others."""
        if not self.is_for_race:
            return features
        given = frozenset(v.node for v in features.variables)
        nodes = _find_predictors(self._dag, self.level_node, given)
        return features.select_variables([v for v in features.variables if v.node in nodes])

    def list_baseline_auxiliary_nodes(self) -> Nodes:
        """Return the auxiliary nodes that are complete, and that the outcome does not affect."""
        nodes = self.auxiliary_nodes - self._dag.find_descendants([self.spec.outcome])
        return frozenset(node for node in nodes if self.find_observed_rows(node).all())

    def get_or_compute(
        self, key: Hashable, row_mask: Bools, compute: Callable[[], ResultT]
    ) -> ResultT:
        """Cache a result for all the arms that need it on the same rows."""
        key = key, None if row_mask.all() else row_mask.tobytes()
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def to_frame(self, nodes: Iterable[str]) -> pd.DataFrame:
        """Return the columns of the treatment, the outcome and these nodes."""
        variables = self.get_variables({self.spec.treatment, self.spec.outcome, *nodes})
        return pd.DataFrame({k: c.to_cells() for v in variables for k, c in v.columns.items()})

    def restore_order(self, values: Floats) -> Floats:
        """Put the last axis of `values` in the order of `subjects`."""
        return values.take(self._inverse_order, axis=-1)

    @cached_property
    def _inverse_order(self) -> Ints:
        indices = np.empty_like(self.folds.order)
        indices[self.folds.order] = np.arange(len(indices))
        return indices


@lru_cache(2048)
def _find_predictors(dag: Dag, node: str, given: Nodes) -> Set[str]:
    return dag.find_connected_nodes([node], given)


def _read_binary_instrument(
    node: str, read_node: NodeReader, subjects: Ints
) -> tuple[Column, Floats]:
    column, *others = read_node(node).values()
    levels = column[subjects].list_distinct_values()
    if others or len(levels) != 2:
        error_type = DataError if others or len(levels) > 2 else InsufficientDataError
        found = "several columns" if others else f"{len(levels):,} levels"
        raise error_type(
            f"estimand='late' needs a binary instrument; {node!r} has {found}. Recode it, or use "
            "effect_model='constant'."
        )
    return column, levels
