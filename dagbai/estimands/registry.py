"""The estimands, of which the first that accepts a specification is used."""

from dagbai.data.column import Column
from dagbai.estimands.base import Estimand, EstimandSpec
from dagbai.estimands.contrast import LinearContrast
from dagbai.estimands.slope import Slope

ESTIMANDS: list[type[Estimand]] = [Slope, LinearContrast]


def build_estimand(spec: EstimandSpec, treatment: Column, outcome: Column) -> Estimand:
    """Match a specification to the observed values of the treatment and the outcome."""
    estimands = (each.from_spec(spec, treatment, outcome) for each in ESTIMANDS)
    return next(filter(None, estimands))
