"""Random subjects from a calibrated model."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from dagbai.arrays import Floats
from dagbai.exceptions import DataError, quote_names
from dagbai.models.assumed import AssumedModel
from dagbai.models.equations import Equation


class ModelSampler:
    """A `source(n, columns)`. With clusters, a column that is no node's holds their numbers."""

    def __init__(
        self, model: AssumedModel, equations: Mapping[str, Equation], rng: np.random.Generator
    ) -> None:
        self._model, self._equations, self._rng = model, equations, rng
        self._columns = {v: each.get("columns", [v]) for v, each in model.graph.nodes.items()}
        self._cluster_size = model.cluster_size.value if model.cluster_size else 0
        self._subject_count = 0
        self._last_shared_noise = np.empty((len(equations), 0))

    def __call__(self, row_count: int, columns: list[str]) -> pd.DataFrame:
        nodes = {v for v, names in self._columns.items() if not set(names).isdisjoint(columns)}
        self._model.validate_complete(nodes)
        unknown = set(columns).difference(*(self._columns[node] for node in nodes))
        if len(unknown) > bool(self._cluster_size):
            raise DataError(
                f"The model cannot simulate the column {quote_names(sorted(unknown))}. It has the "
                "graph's nodes and, with a cluster_size, one column of clusters."
            )
        clusters, values = self.sample_columns(row_count)
        return pd.DataFrame({name: values.get(name, clusters) for name in columns})

    def sample_columns(
        self, row_count: int, noise: Floats | None = None
    ) -> tuple[np.ndarray, dict[str, Floats]]:
        """Return the next subjects' clusters and columns. `noise` is by node, and else random."""
        if noise is None:
            noise = self._rng.standard_normal((len(self._equations), row_count))
        clusters, shared_noise = self._sample_clusters(row_count)
        values: dict[str, Floats] = {}
        columns: dict[str, Floats] = {}
        for index, (node, equation) in enumerate(self._equations.items()):
            predictor = equation.compute_predictor(values, row_count)
            values[node] = equation.compute_values(predictor, noise[index], shared_noise[index])
            cells = [equation.convert_to_unit(values[node])] * len(self._columns[node])
            if equation.kind == "survival":
                scale = 1 / equation.censoring_rate if equation.censoring_rate else math.inf
                censoring_time = scale * self._rng.standard_exponential(row_count)
                time = np.minimum(values[node], censoring_time)
                cells = [time, 1.0 * (time < censoring_time)]
            columns.update(zip(self._columns[node], cells, strict=False))
        return clusters, columns

    def _sample_clusters(self, row_count: int) -> tuple[np.ndarray, Floats]:
        """Fill one cluster after another, continuing the last one of the previous batch."""
        start, size = self._subject_count, self._cluster_size
        self._subject_count += row_count
        if not size or not row_count:
            return np.zeros(row_count, int), np.zeros((len(self._equations), 1))
        clusters = (np.arange(start, start + row_count) // size).astype(int)
        by_cluster = self._rng.standard_normal((len(self._equations), np.ptp(clusters) + 1))
        if start and (start - 1) // size == clusters[0]:
            by_cluster[:, :1] = self._last_shared_noise
        self._last_shared_noise = by_cluster[:, -1:]
        return clusters + 1, by_cluster[:, clusters - clusters[0]]
