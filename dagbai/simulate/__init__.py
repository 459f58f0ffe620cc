"""Populations with known variances, and experiments that score pilots against them."""

from dagbai.models.registry import Population, population
from dagbai.simulate.experiment import Experiment

__all__ = ["Experiment", "Population", "population"]
