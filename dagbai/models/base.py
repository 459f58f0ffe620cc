"""The interface of a simulated population."""

from abc import ABC, abstractmethod
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd

from dagbai.arms.arm import Arm
from dagbai.arms.space import ArmSpace
from dagbai.arrays import Floats
from dagbai.costs import Prices
from dagbai.data.batches import Sampler
from dagbai.data.samplers import Simulator
from dagbai.graph.io.read import build_dag
from dagbai.settings import Settings


class Population(ABC):
    """A data-generating process with a priced graph and a known variance for each arm."""

    kinds: tuple[str, ...] = ("adjustment", "frontdoor")
    prices: Prices | None = None
    """None if the graph's attributes hold them."""
    settings = Settings()
    """The question that the variances answer."""

    @property
    @abstractmethod
    def graph(self) -> nx.DiGraph:
        """The causal graph, with its treatment, outcome and costs as node attributes."""

    @abstractmethod
    def draw(self, rows: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Sample `rows` subjects with `rng`, and return their values by column."""

    @abstractmethod
    def variance(self, arm: Arm) -> float:
        """Return the true asymptotic variance per subject of `arm`."""

    def source(self, seed: int | list[int] = 0) -> Sampler:
        """Return a `source(n, columns)` that samples new subjects on each call."""
        rng = np.random.default_rng(seed)

        def sample_subjects(rows: int, columns: list[str]) -> pd.DataFrame:
            values = self.draw(rows, rng)
            return pd.DataFrame({name: values[name] for name in columns if name in values})

        return Simulator(sample_subjects)

    @cached_property
    def losses(self) -> dict[Arm, float]:
        """The true cost × variance of each arm that the graph does not rule out."""
        arms = ArmSpace(build_dag(self.graph), None, self.kinds).list_arms(limit=None)
        return {arm: arm.cost * self.variance(arm) for arm in arms}

    def regret(self, arm: Arm) -> float:
        """Return the relative excess of the cost × variance of `arm` over the minimum."""
        return arm.cost * self.variance(arm) / min(self.losses.values()) - 1
