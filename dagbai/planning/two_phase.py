"""The search for a two-phase design: a formula, its phase-1 variables and sampling probabilities.

With prices c₁ and c₂ for the phases, and r for what phase 1 leaves of the influence function ψ, a
design with probabilities π has the cost × variance

    (c₁ + c₂ E[π]) · (var ψ + E[(1/π - 1) r²]).

The best π is min(1, k sd(r)) in each stratum. Every design is scored on rows that chose neither its
strata nor its probabilities.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arrays import Floats
from dagbai.costs import Prices
from dagbai.graph.dag import Nodes
from dagbai.learners.base import Learner
from dagbai.learners.linear import LinearLearner
from dagbai.planning.phase2_residuals import Phase2Residuals
from dagbai.planning.strata import Leaf, Rule

MIN_SAVING = 0.04  # below it, the error of the estimates decides, so one phase is kept
MIN_STEP_GAIN, MIN_STRATUM_GAIN = 0.01, 0.005
MAX_REFINED_COUNT, MAX_THRESHOLD_COUNT = 3, 8
MAX_HINT_ARM_COUNT = 4
MIN_SAMPLED_COUNT = 12  # expected in each stratum
NUISANCE_ERROR_PER_TERM = 1.3
SCALE_GRID = np.geomspace(1e-3, 1e2, 80)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """An arm, fitted on the pilot. `nodes` includes the treatment and the outcome."""

    arm: Arm
    nodes: Nodes
    variance: float
    residuals: Phase2Residuals
    learner: Learner

    def count_unexplained_terms(self, phase1_nodes: Nodes) -> int:
        """Count the nuisances' terms whose errors are not functions of phase 1."""
        has_roles = self.nodes - self.arm.nodes <= phase1_nodes
        nodes = self.arm.nodes - phase1_nodes if has_roles else self.arm.nodes
        variables = self.residuals.sample.get_variables(nodes)
        return max(sum(each.linear_terms.term_count for each in variables), 1)


class Allocation(NamedTuple):
    """For each stratum: its rule, its share of the subjects and its sampling probability."""

    rules: list[Rule]
    shares: Floats
    probabilities: Floats


class Design(NamedTuple):
    candidate: Candidate
    phase1_nodes: Nodes
    phase_costs: tuple[float, float]
    allocation: Allocation
    variance: float
    """Per phase-1 subject."""
    variance_error: float
    """The standard error of the part that phase 2 adds."""
    curve: tuple[Floats, Floats]
    """The phase-2 fraction, and the cost × variance relative to this design's, as k varies."""

    @property
    def phase2_fraction(self) -> float:
        return float(self.allocation.shares @ self.allocation.probabilities)

    @property
    def unit_cost(self) -> float:
        return self.phase_costs[0] + self.phase_costs[1] * self.phase2_fraction

    @property
    def loss(self) -> float:
        return self.unit_cost * self.variance


@dataclass(frozen=True, kw_only=True)
class DesignSearch:
    """`precision` is the study's inverse squared standard error, which bounds π below."""

    prices: Prices
    fixed_nodes: Nodes
    """The nodes that phase 1 measures in any case."""
    proxies: Nodes
    precision: float

    def find_best_design(
        self, candidates: Sequence[Candidate], one_phase_loss: float
    ) -> Design | None:
        """Return the best design that is found, or None if it saves too little."""
        starts = [design for each in candidates if (design := self._find_initial_design(each))]
        starts.sort(key=lambda design: design.loss)
        refined = map(self._refine_design, starts[:MAX_REFINED_COUNT])
        final = (
            self._evaluate_design(d.candidate, d.phase1_nodes, d.candidate.learner) for d in refined
        )
        best = min(final, key=lambda design: design.loss, default=None)
        return best if best and best.loss < (1 - MIN_SAVING) * one_phase_loss else None

    def find_sufficient_design(
        self, candidates: Sequence[Candidate], max_loss: float
    ) -> Design | None:
        """Return the first design within `max_loss`, by a shorter search."""
        starts = []
        for design in filter(None, map(self._find_initial_design, candidates[:MAX_HINT_ARM_COUNT])):
            if design.loss <= max_loss:
                return design
            starts.append(design)
        best = min(starts, key=lambda design: design.loss, default=None)
        best = best and self._refine_design(best)
        return best if best and best.loss <= max_loss else None

    def _find_initial_design(self, candidate: Candidate) -> Design | None:
        """Try the most expensive node in phase 2, then the two most expensive, and so on."""
        optional = candidate.nodes - self.fixed_nodes
        costs = {v: self.prices.compute_phase_costs(set(), {v})[1] for v in optional}
        thresholds = sorted({cost for cost in costs.values() if cost > 0})
        if len(thresholds) > MAX_THRESHOLD_COUNT:
            ranks = np.unique(np.geomspace(1, len(thresholds), MAX_THRESHOLD_COUNT).round())
            thresholds = [thresholds[-int(rank)] for rank in ranks[::-1]]
        best = None
        for threshold in thresholds:
            nodes = self.fixed_nodes | {v for v in optional if costs[v] < threshold}
            if best is None or self._compute_loss_bound(candidate, nodes) < best.loss:
                design = self._evaluate_design(candidate, nodes)
                best = design if best is None or design.loss < best.loss else best
        return best

    def _refine_design(self, design: Design) -> Design:
        """Move one node at a time into or out of phase 1, while that gains."""
        candidate, is_improved = design.candidate, True
        free_nodes = set(filter(self.prices.is_free, candidate.nodes))
        while is_improved:
            is_improved = False
            for node in sorted((candidate.nodes | self.proxies) - self.fixed_nodes - free_nodes):
                nodes = design.phase1_nodes ^ {node}
                if (
                    candidate.nodes - nodes
                    and self._compute_loss_bound(candidate, nodes) < design.loss
                ):
                    other = self._evaluate_design(candidate, nodes)
                    if other.loss < (1 - MIN_STEP_GAIN) * design.loss:
                        design, is_improved = other, True
        return design

    def _compute_loss_bound(self, candidate: Candidate, phase1_nodes: Nodes) -> float:
        return (
            self.prices.compute_phase_costs(phase1_nodes, candidate.nodes - phase1_nodes)[0]
            * candidate.variance
        )

    def _evaluate_design(
        self, candidate: Candidate, phase1_nodes: Nodes, learner: Learner | None = None
    ) -> Design:
        """Choose the number of strata by cross-validation, whose loss is the design's."""
        residuals, weights = candidate.residuals, candidate.residuals.row_weights
        costs = self.prices.compute_phase_costs(phase1_nodes, candidate.nodes - phase1_nodes)
        squares = residuals.compute_squares(phase1_nodes, learner or LinearLearner())
        term_count = candidate.count_unexplained_terms(phase1_nodes)
        splits, folds = residuals.list_splits(phase1_nodes), residuals.sample.folds
        trees = list(splits.grow_strata(squares, weights))
        held_out = np.ones((len(trees), len(squares)))
        for fold in range(folds.fold_count):
            is_test = folds.fold == fold
            for index, leaves in enumerate(splits.grow_strata(squares, weights * ~is_test)):
                trial, _ = self._allocate_probabilities(candidate, leaves, costs, term_count)
                by_row = trial.probabilities @ np.array([leaf.row_mask[is_test] for leaf in leaves])
                held_out[index:, is_test] = by_row
        added = (1 / held_out - 1) * squares
        variances = candidate.variance + np.average(added, axis=1, weights=weights)
        shares = np.full(len(squares), 1 / len(squares))
        variances += self._compute_nuisance_error(
            term_count, variances, held_out, shares, residuals.total_squares
        )
        losses = (costs[0] + costs[1] * held_out.mean(axis=1)) * variances
        index = int((losses * (1 + MIN_STRATUM_GAIN) ** np.arange(len(losses))).argmin())
        allocation, curve = self._allocate_probabilities(candidate, trees[index], costs, term_count)
        error = float(
            np.linalg.norm((added[index] - added[index].mean()) * weights) / weights.sum()
        )
        unit_cost = costs[0] + costs[1] * float(allocation.shares @ allocation.probabilities)
        variance = float(losses[index]) / unit_cost
        return Design(candidate, phase1_nodes, costs, allocation, variance, error, curve)

    def _compute_nuisance_error(
        self,
        term_count: int,
        variances: Floats,
        probabilities: Floats,
        shares: Floats,
        total_squares: Floats,
    ) -> Floats:
        """Return what fitting the nuisances on phase 2 adds to the variance of each design.

        A term's squared error is about E[ψ²/π] / n, as for a weighted mean. Phase 1 cannot explain
        that error, so it is multiplied by E[1/π - 1].
        """
        errors = (1 / probabilities) @ (shares * total_squares) / (variances * self.precision)
        errors *= NUISANCE_ERROR_PER_TERM * term_count
        return errors * ((1 / probabilities - 1) @ shares)

    def _allocate_probabilities(
        self,
        candidate: Candidate,
        leaves: Sequence[Leaf],
        costs: tuple[float, float],
        term_count: int,
    ) -> tuple[Allocation, tuple[Floats, Floats]]:
        """Return the best probabilities, rounded for the field, and the loss at every scale k."""
        shares = np.array([leaf.row_mask.mean() for leaf in leaves])
        variances = np.array([leaf.variance for leaf in leaves]) + 1e-300
        floors = MIN_SAMPLED_COUNT / (shares * candidate.variance * self.precision)
        grid = np.maximum(
            np.outer(SCALE_GRID, np.sqrt(variances / (shares @ variances))), floors
        ).clip(max=1)
        fractions = grid @ shares
        totals = candidate.variance + (1 / grid - 1) @ (shares * variances)
        squares = np.array([candidate.residuals.total_squares[e.row_mask].mean() for e in leaves])
        totals += self._compute_nuisance_error(term_count, totals, grid, shares, squares)
        losses = (costs[0] + costs[1] * fractions) * totals
        probabilities = np.array([float(f"{each:.2g}") for each in grid[losses.argmin()]])
        allocation = Allocation([leaf.rule for leaf in leaves], shares, probabilities)
        return allocation, (fractions, losses / losses.min())
