"""The model on a user's graph, as a population for experiments."""

import networkx as nx
import numpy as np

from dagbai.api.assumptions import open_model
from dagbai.arms.arm import Arm
from dagbai.arrays import Floats
from dagbai.costs import CostsLike
from dagbai.data.batches import Sampler
from dagbai.data.samplers import Simulator
from dagbai.graph.io.load import GraphLike
from dagbai.models.base import Population
from dagbai.models.sampling import ModelSampler
from dagbai.planning.arm_search import ArmSearch
from dagbai.planning.model_variances import ModelVariances
from dagbai.settings import Settings


class GraphPopulation(Population):
    """Each range takes a uniformly random value, for which `number` is the seed."""

    def __init__(self, graph: GraphLike, costs: CostsLike, settings: Settings, number: int) -> None:
        self._model, self._candidates, self.settings = open_model(graph, costs, None, settings)
        self.kinds, self.prices = self._candidates.space.kinds, self._candidates.space.prices
        rng = np.random.default_rng(number)
        self._scenario = {a: rng.uniform(a.low, a.high) for a in self._model.assumptions}
        self._variances = ModelVariances(
            self._model, self._candidates, self.settings, self._scenario
        )
        arms = ArmSearch(self._candidates).list_local_minima(self._variances.compute_loss)
        self.losses = {arm: self._variances.compute_loss(arm) for arm in arms}

    @property
    def graph(self) -> nx.DiGraph:
        return self._candidates.dag.to_networkx()

    def draw(self, rows: int, rng: np.random.Generator) -> dict[str, Floats]:
        return ModelSampler(self._model, self._variances.equations, rng).sample_columns(rows)[1]

    def source(self, seed: int | list[int] = 0) -> Sampler:
        rng = np.random.default_rng(seed)
        return Simulator(ModelSampler(self._model, self._variances.equations, rng))

    def variance(self, arm: Arm) -> float:
        return self._variances.compute_moments(arm).variance
