"""The populations of section 5 of Malek and Chiappa (2021).

Each back-door path is X <- Vₘ -> Zₘ -> Y, with Vₘ in the plane at price 1 and Zₘ in space at price
3. The effect passes through a mediator F of ten points in the plane, at price 3.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import networkx as nx
import numpy as np
from scipy.special import expit, softmax

from dagbai.arms.arm import Arm
from dagbai.arrays import Floats
from dagbai.models.base import Population

NOISE_VARIANCE = 0.1  # the variance of each coordinate of Z given V, and of Y given its parents
Function = Callable[[Floats], Floats]


class PathPopulation(Population):
    """Zₘ = fₘ(Vₘ) + noise, logit P(X = 1) = Σ hₘ(Vₘ), and Y = Σ gₘ(Zₘ) + effect(F) + noise."""

    f: Sequence[Function]
    g: Sequence[Function]
    h: Sequence[Function]
    mediator_support: Floats
    mediator_probabilities: Floats
    """The probability of each support point, at each treatment level."""
    mediator_effects: Floats

    def draw_mediator(self, rng: np.random.Generator) -> None:
        self.mediator_support = rng.standard_normal((10, 2))
        self.mediator_probabilities = softmax(0.4 * rng.standard_normal((2, 10)), axis=1)

    @property
    def graph(self) -> nx.DiGraph:
        graph = nx.DiGraph([("X", "F"), ("F", "Y")])
        graph.add_node("X", exposure=True)
        graph.add_node("Y", outcome=True)
        graph.add_node("F", cost=3, columns=_list_columns("F", 2))
        for m in range(len(self.f)):
            v, z = f"V{m + 1}", f"Z{m + 1}"
            graph.add_node(v, cost=1, columns=_list_columns(v, 2))
            graph.add_node(z, cost=3, columns=_list_columns(z, 3))
            graph.add_edges_from([(v, "X"), (v, z), (z, "Y")])
        return graph

    def draw(self, rows: int, rng: np.random.Generator) -> dict[str, Floats]:
        columns: dict[str, Floats] = {}
        logit, y = np.zeros(rows), rng.normal(0, NOISE_VARIANCE**0.5, rows)
        for m in range(len(self.f)):
            v, z = self.draw_path(m, rows, rng)
            logit, y = logit + self.h[m](v), y + self.g[m](z)
            columns.update(zip(_list_columns(f"V{m + 1}", 2), v.T, strict=True))
            columns.update(zip(_list_columns(f"Z{m + 1}", 3), z.T, strict=True))
        x = rng.random(rows) < expit(logit)
        point_index = np.where(
            x,
            *(
                rng.choice(10, rows, p=mediator_probabilities)
                for mediator_probabilities in self.mediator_probabilities[::-1]
            ),
        )
        columns.update(
            zip(_list_columns("F", 2), self.mediator_support[point_index].T, strict=True)
        )
        return columns | {"X": x.astype(float), "Y": y + self.mediator_effects[point_index]}

    def draw_path(self, m: int, rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        v = rng.standard_normal((rows, 2))
        return v, self.f[m](v) + rng.normal(0, NOISE_VARIANCE**0.5, (rows, 3))

    def variance(self, arm: Arm) -> float:
        """Return the variance of `arm`; with a constant effect, only weighted residuals enter."""
        mediator_variance = (
            self.mediator_probabilities @ self.mediator_effects**2
            - (self.mediator_probabilities @ self.mediator_effects) ** 2
        )
        if arm.mediators:
            treatment_probability, confounding = self.treatment_moments
            chi_squared_distance = (
                np.diff(self.mediator_probabilities, axis=0) ** 2 / self.mediator_probabilities
            ).sum(axis=1)
            return float(
                treatment_probability * (confounding + NOISE_VARIANCE) @ chi_squared_distance
                + (mediator_variance / treatment_probability).sum()
            )
        inverse_propensity, residual = self.compute_weighted_moments(
            [f"Z{m + 1}" in arm.covariates for m in range(len(self.f))]
        )
        return float((residual + (NOISE_VARIANCE + mediator_variance) * inverse_propensity).sum())

    @property
    @abstractmethod
    def treatment_moments(self) -> tuple[Floats, Floats]:
        """P(X = x) and var(Σ gₘ | X = x)."""

    @abstractmethod
    def compute_weighted_moments(self, uses_z: list[bool]) -> tuple[Floats, Floats]:
        """Return E[1 / eₓ] and E[var(Σ gₘ | set) / eₓ], for the set with Zₘ or else Vₘ."""


class LinearPathPopulation(PathPopulation):
    """The linear Gaussian model of section 5.1, whose variances are 1-D or 2-D integrals."""

    def __init__(self, paths: int, rng: np.random.Generator) -> None:
        scales = rng.uniform(0.1, 0.9, paths)
        self.a = [rng.normal(0, u / 2, (2, 3)) for u in scales]
        self.b = [rng.normal(0, u, 2) for u in scales]
        self.c = [rng.normal(0, 2 - u, 3) for u in scales]
        self.f, self.h, self.g = ([w.__rmatmul__ for w in ws] for ws in (self.a, self.b, self.c))
        while True:
            self.draw_mediator(rng)
            self.mediator_effects = self.mediator_support @ rng.normal(
                0, 2 - rng.uniform(0.1, 0.9), 2
            )
            if np.diff(self.mediator_probabilities, axis=0) @ self.mediator_effects > 1:
                break

    @cached_property
    def treatment_moments(self) -> tuple[Floats, Floats]:
        """P(X = x) and var(Σ gₘ | X = x).

        Σ gₘ is a multiple of the logit plus an independent term; X depends only on the logit.
        """
        paths = list(zip(self.a, self.b, self.c, strict=True))
        sd = np.linalg.norm(np.concatenate(self.b))
        logit_coefficient = sum(b @ a @ c for a, b, c in paths) / sd
        total_variance = sum(np.square(a @ c).sum() + NOISE_VARIANCE * c @ c for a, _, c in paths)
        z, weights = _build_normal_grid()
        conditional_mean = (
            (weights * expit(sd * z)) @ z / 0.5
        )  # by symmetry, P(X = 1) = 1/2 and E[z² | X] = 1
        return np.full(2, 0.5), np.full(
            2, total_variance - (logit_coefficient * conditional_mean) ** 2
        )

    def compute_weighted_moments(self, uses_z: list[bool]) -> tuple[Floats, Floats]:
        unexplained_variance = residual = 0.0
        for a, b, c, has_z in zip(self.a, self.b, self.c, uses_z, strict=True):
            if has_z:
                unexplained_variance += float(
                    b @ np.linalg.solve(np.eye(2) + a @ a.T / NOISE_VARIANCE, b)
                )
            else:
                residual += NOISE_VARIANCE * float(c @ c)
        explained_variance = max(np.square(self.b).sum() - unexplained_variance, 0)
        z, weights = _build_normal_grid()
        propensity = (
            expit(np.add.outer(explained_variance**0.5 * z, unexplained_variance**0.5 * z))
            @ weights
        )
        inverse_propensity = np.full(2, weights @ (1 / propensity))
        return inverse_propensity, residual * inverse_propensity


class NonlinearPathPopulation(PathPopulation):
    """The Gaussian-process model of section 5.2, whose variances are Monte Carlo estimates."""

    SAMPLE_SIZE, QUANTILE_COUNT, POOL_SIZE = 40_000, 64, 2_000

    def __init__(self, paths: int, rng: np.random.Generator) -> None:
        self.f = [GaussianProcess(rng, 2, (3,)) for _ in range(paths)]
        self.h = [GaussianProcess(rng, 2) for _ in range(paths)]
        self.g = [GaussianProcess(rng, 3) for _ in range(paths)]
        self.draw_mediator(rng)
        self.mediator_effects = GaussianProcess(rng, 2)(self.mediator_support)
        self._moment_cache: dict[tuple[bool, ...], tuple[Floats, Floats]] = {}

    @cached_property
    def losses(self) -> dict[Arm, float]:
        """The true cost × variance of each arm. Frees the draws, which are too large to pickle."""
        losses = super().losses
        vars(self).pop("_draws", None)
        return losses

    @cached_property
    def treatment_moments(self) -> tuple[Floats, Floats]:
        logit, g = (sum(path[k] for path in self._draws) for k in ("h", "g"))
        propensity = expit(np.outer([-1, 1], logit))
        treatment_probability = propensity.mean(axis=1)
        mean, square = (
            (propensity * g**power).mean(axis=1) / treatment_probability for power in (1, 2)
        )
        return treatment_probability, square - mean**2

    def compute_weighted_moments(self, uses_z: list[bool]) -> tuple[Floats, Floats]:
        key = tuple(uses_z)
        if key not in self._moment_cache:
            paths = list(zip(self._draws, uses_z, strict=True))
            logit = sum(path["h given z"] if z else path["h"][:, None] for path, z in paths)
            residual = sum(path["var g given v"] for path, z in paths if not z)
            treated = expit(logit).mean(axis=1)
            inverse_propensity = 1 / np.array([1 - treated, treated])
            self._moment_cache[key] = (
                inverse_propensity.mean(axis=1),
                (residual * inverse_propensity).mean(axis=1),
            )
        return self._moment_cache[key]

    @cached_property
    def _draws(self) -> list[dict[str, Floats]]:
        rng, draws = np.random.default_rng(0), []
        for m, (f, g, h) in enumerate(zip(self.f, self.g, self.h, strict=True)):
            v, z = self.draw_path(m, self.SAMPLE_SIZE, rng)
            replicates = [g(f(v) + rng.normal(0, NOISE_VARIANCE**0.5, z.shape)) for _ in range(8)]
            pool = rng.standard_normal((self.POOL_SIZE, 2))
            pool = pool[np.argsort(h(pool))]
            posterior = [
                self._compute_quantiles(part, f(pool), h(pool)) for part in np.array_split(z, 40)
            ]
            draws.append({
                "h": h(v),
                "g": g(z),
                "var g given v": np.var(replicates, axis=0, ddof=1),
                "h given z": rng.permuted(np.concatenate(posterior), axis=1),
            })  # fmt: skip
        return draws

    def _compute_quantiles(self, z: Floats, centres: Floats, values: Floats) -> Floats:
        """Return evenly spaced quantiles of h(V) given each z, from a weighted pool sorted by h."""
        likelihood = softmax(
            (z @ centres.T - np.square(centres).sum(axis=1) / 2) / NOISE_VARIANCE, axis=1
        )
        levels = (np.arange(self.QUANTILE_COUNT) + 0.5) / self.QUANTILE_COUNT
        return values[[np.searchsorted(row, levels) for row in likelihood.cumsum(axis=1)]]


class GaussianProcess:
    """A draw with the RBF kernel of unit scale on 10ᵈ points in (-2, 2)ᵈ, kriged in between."""

    GRID = np.linspace(-2, 2, 10)

    def __init__(self, rng: np.random.Generator, inputs: int, shape: tuple[int, ...] = ()) -> None:
        self.whitening = np.linalg.inv(
            np.linalg.cholesky(self.compute_kernel(self.GRID) + 1e-8 * np.eye(10))
        ).T
        self.weights, self.shape = rng.standard_normal((10,) * inputs + shape), shape

    def compute_kernel(self, coordinate: Floats) -> Floats:
        return np.exp(-np.square(coordinate[:, None] - self.GRID) / 2)

    def __call__(self, points: Floats) -> Floats:
        """Evaluate the function at `points`, contracting the product kernel axis by axis."""
        first, *rest = (self.compute_kernel(coordinate) @ self.whitening for coordinate in points.T)
        values = first @ self.weights.reshape(10, -1)
        for basis in rest:
            values = np.einsum("ni,nij->nj", basis, values.reshape(len(points), 10, -1))
        return values.reshape(len(points), *self.shape)


def _list_columns(node: str, count: int) -> list[str]:
    return [f"{node}_{i + 1}" for i in range(count)]


def _build_normal_grid() -> tuple[Floats, Floats]:
    """Return trapezoid nodes and weights for N(0, 1); convergence is geometric if smooth."""
    z = np.linspace(-14, 14, 281)
    return z, softmax(-(z**2) / 2)
