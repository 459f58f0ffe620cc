"""Populations by name."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from dagbai.models.base import Population
from dagbai.models.bounded import BoundedPopulation
from dagbai.models.paper import LinearPathPopulation, NonlinearPathPopulation
from dagbai.validation import (
    NonnegativeInteger,
    reject_unknown_keywords,
    validate_choice,
    validate_value,
)

__all__ = ["FAMILIES", "Population", "population"]

FAMILIES = ("linear", "nonlinear", "bounded")
MAX_PATHS = 100
PathCount = Annotated[
    int, Meta(ge=1, le=MAX_PATHS, description=f"an integer from 1 to {MAX_PATHS}")
]


@reject_unknown_keywords
def population(family: str, paths: int = 3, number: int = 0) -> Population:
    """Build a simulated population whose true variances are known.

    Parameters
    ----------
    family : {"linear", "nonlinear", "bounded"}
        The model of section 5.1 or 5.2 of Malek and Chiappa (2021), or a binary model in which
        the finite-sample bound applies.
    paths : int, default 3
        The number of back-door paths, from 1 to 100. The bounded family always has one.
    number : int, default 0
        The population's index in its family, which seeds its parameters.

    Returns
    -------
    Population

    Raises
    ------
    SettingError
        If an argument is out of range.
    """
    validate_choice("family", family, FAMILIES)
    number = validate_value("number", number, NonnegativeInteger)
    paths = validate_value("paths", paths, PathCount)
    rng = np.random.default_rng([number, paths])
    if family == "bounded":
        return BoundedPopulation(rng)
    return (
        LinearPathPopulation(paths, rng)
        if family == "linear"
        else NonlinearPathPopulation(paths, rng)
    )
