"""The scales of a contrast: a link function for each level's mean."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dagbai.arrays import Floats


class Scale(NamedTuple):
    """Unless the link is the identity, results are the exponential of the contrast."""

    noun: str
    link: Callable[[Floats], Floats]
    derivative: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    low: float
    high: float
    """The open interval of means on which the link is defined."""

    @property
    def is_logarithmic(self) -> bool:
        return self.low == 0


SCALES = {
    "difference": Scale("difference", np.asarray, np.ones_like, np.asarray, -np.inf, np.inf),
    "ratio": Scale("ratio", np.log, np.reciprocal, np.exp, 0, np.inf),
    "odds-ratio": Scale(
        "odds ratio",
        lambda p: np.log(p / (1 - p)),
        lambda p: 1 / (p * (1 - p)),
        lambda logit: 1 / (1 + np.exp(-logit)),
        0,
        1,
    ),
}
