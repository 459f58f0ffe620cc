"""A small population in which the finite-sample bound's constants exist."""

import networkx as nx
import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arrays import Floats
from dagbai.models.base import Population


class BoundedPopulation(Population):
    """Binary X <- V -> Z -> Y <- X, with propensities in [0.2, 0.8] and a much more expensive Z."""

    outcome_range, min_propensity = (0.0, 1.0), 0.2

    def __init__(self, rng: np.random.Generator) -> None:
        def draw_bernoulli_table(low: float, high: float, *parent_shape: int) -> Floats:
            probability = rng.uniform(low, high, parent_shape)
            return np.stack([1 - probability, probability], axis=-1)

        z, x, y = (
            draw_bernoulli_table(0.3, 0.7, 2),
            draw_bernoulli_table(0.2, 0.8, 2),
            draw_bernoulli_table(0.3, 0.7, 2, 2),
        )
        self.joint_probability = np.einsum("vz,vx,zxy->vzxy", z, x, y) / 2

    @property
    def graph(self) -> nx.DiGraph:
        graph = nx.DiGraph(["VX", "VZ", "ZY", "XY"])
        attributes = {
            "V": {"cost": 1},
            "Z": {"cost": 30},
            "X": {"exposure": True},
            "Y": {"outcome": True},
        }
        nx.set_node_attributes(graph, attributes)
        return graph

    def draw(self, rows: int, rng: np.random.Generator) -> dict[str, Floats]:
        cells = np.unravel_index(
            rng.choice(16, rows, p=self.joint_probability.ravel()), self.joint_probability.shape
        )
        return {name: values.astype(float) for name, values in zip("VZXY", cells, strict=True)}

    def variance(self, arm: Arm) -> float:
        marginalized_axes = tuple(
            axis for axis, node in enumerate("VZ") if node not in arm.covariates
        )
        cell_probability = self.joint_probability.sum(axis=marginalized_axes).reshape(-1, 2, 2)
        stratum_probability, joint = cell_probability.sum(axis=(1, 2)), cell_probability.sum(axis=2)
        outcome_mean, propensity = (
            cell_probability[..., 1] / joint,
            joint / stratum_probability[:, None],
        )
        effect = outcome_mean[:, 1] - outcome_mean[:, 0]
        return float(
            stratum_probability
            @ (
                (outcome_mean * (1 - outcome_mean) / propensity).sum(axis=1)
                + (effect - stratum_probability @ effect) ** 2
            )
        )
