"""The interface of a nuisance learner."""

from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from dagbai.arrays import Bools, Floats
from dagbai.data.folds import Folds
from dagbai.learners.features import Features
from dagbai.learners.null_columns import NullColumns


@dataclass(slots=True)
class FitSummary:
    """What a learner reports about a fit, besides its predictions."""

    needs_unlearned_share: bool = False
    selected_term_count: int = 0
    """The terms that it selected from the data."""
    unlearned_share: float = 0.0
    """The share of the residual variance that is still a function of single columns."""


@dataclass(frozen=True, slots=True)
class NuisanceTask:
    """A regression of `target` on `features` over `row_mask`, by treatment level or pooled."""

    features: Features
    target: Floats
    row_mask: Bools
    folds: Folds
    is_by_level: bool
    weights: Floats | None = None
    """The weight of each row in `row_mask`, with a mean of about 1."""
    summary: FitSummary = field(default_factory=FitSummary)
    null_columns: NullColumns | None = None
    """Shared by the regressions of the same target on the same rows."""

    @property
    def row_weight(self) -> Floats:
        return self.row_mask.astype(float) if self.weights is None else self.row_mask * self.weights

    @property
    def is_binary(self) -> bool:
        return bool(((self.target == 0) | (self.target == 1)).all())


class Learner(Protocol):
    """Both methods return predictions whose axes are (view of the folds, treatment level, row)."""

    is_parametric: ClassVar[bool]
    """Whether it has so few parameters that in-sample and out-of-fold errors are nearly equal."""

    def predict_mean(self, task: NuisanceTask) -> Floats: ...

    def predict_probability(self, task: NuisanceTask) -> Floats: ...
