"""What a set of phase-1 variables leaves unexplained of an arm's influence function."""

from functools import cached_property, partial

import numpy as np

from dagbai.arrays import Floats
from dagbai.estimators.response import build_history
from dagbai.estimators.score_prediction import ResidualTerm, predict_scores
from dagbai.graph.dag import Nodes
from dagbai.learners.base import Learner, NuisanceTask
from dagbai.planning.strata import Splits
from dagbai.sequential.fitting import ArmFit


class Phase2Residuals:
    """Computed out of fold, on the rows that have all of the arm's nodes."""

    def __init__(self, result: ArmFit) -> None:
        self._result, self.sample = result, result.sample
        fitter = result.fitter
        self.row_weights = fitter.outcome_mask * fitter.row_weights
        if stage := fitter.response.outcome_stage:
            self.row_weights = self.row_weights * stage.is_observed / stage.probability[0]

    def compute_squares(self, phase1_nodes: Nodes, learner: Learner) -> Floats:
        """Return (ψ - E[ψ | phase 1])², by the regression that `estimate` will use."""
        sample, row_mask = self.sample, self.row_weights > 0
        features, is_by_level = build_history(sample, phase1_nodes, np.ones(len(sample), bool))
        influence, term = self._complete_data_terms
        weights = self.row_weights / self.row_weights[row_mask].mean()
        is_weighted = np.ptp(weights[row_mask]) > 0
        task = NuisanceTask(
            features,
            influence,
            row_mask,
            sample.folds,
            is_by_level,
            weights if is_weighted else None,
        )
        return self._square_values((influence - predict_scores(learner, task, term))[0])

    @cached_property
    def total_squares(self) -> Floats:
        """ψ² by row, with a weight that makes its mean over all rows that of the population."""
        squares = self._square_values(self._complete_data_terms[0][0])
        return squares * self.row_weights / self.row_weights.mean()

    def _square_values(self, values: Floats) -> Floats:
        weights = self.sample.sampling_weights
        return np.square(values * (self.row_weights > 0) * (1 if weights is None else weights))

    def list_splits(self, phase1_nodes: Nodes) -> Splits:
        def build_splits(node: str) -> Splits:
            (variable,) = self.sample.get_variables([node])
            return Splits.from_columns(variable.columns, len(self.sample))

        sample, all_rows = self.sample, np.ones(1, bool)
        parts = [
            sample.get_or_compute(("splits", node), all_rows, partial(build_splits, node))
            for node in sorted(phase1_nodes)
        ]
        masks = [np.empty((0, len(sample)), bool), *(part.is_met for part in parts)]
        return Splits([each for part in parts for each in part.conditions], np.vstack(masks))

    @cached_property
    def _complete_data_terms(self) -> tuple[Floats, ResidualTerm | None]:
        """The influence function before any weighting, and its term in the outcome's residual."""
        result, fit = self._result, self._result.complete_data_fit
        gradient, components = result.scores.gradient, result.scores.components
        denominator = 1.0 if fit.denominator is None else fit.denominator[0]
        scale = 1.0 if fit.denominator is None else result.fitter.compute_mean(fit.denominator[0])
        influence = (gradient @ fit.numerators[0] - gradient @ components * denominator) / scale
        term = fit.compute_residual_term() if fit.compute_residual_term else None
        term = term and ResidualTerm((gradient @ term.weights / scale)[None], term.residual)
        return influence[None], term
