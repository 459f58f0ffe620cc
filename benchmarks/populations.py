"""Adversarial populations whose effects and variances are known by quadrature or closed form."""

from dataclasses import dataclass, field

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

GRID, WEIGHTS = np.polynomial.hermite_e.hermegauss(120)  # Gauss-Hermite quadrature
WEIGHTS = WEIGHTS / WEIGHTS.sum()
NOISE_SAMPLERS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.exponential(size=n) - 1,
    "heavy": lambda rng, n: rng.standard_t(5, n) * 0.6**0.5,
}


def build_graph(edges):
    graph = nx.DiGraph(edges)
    nx.set_node_attributes(graph, {"X": {"exposure": True}, "Y": {"outcome": True}})
    return graph


class Population:
    """A data-generating process. `variances` maps a formula's nodes to its asymptotic variance."""

    kinds = ("adjustment",)

    def make_sampler(self, seed):
        rng = np.random.default_rng(seed)
        return lambda n, columns: self.sample_frame(n, rng)[columns]

    def compute_prices(self, best_arm, cost_ratio=1.06):
        """Price single-node arms so that each rival's loss is `cost_ratio` × that of `best_arm`."""
        return {
            v: (100 if v == best_arm else 100 * cost_ratio) / s
            for (v,), s in self.variances.items()
        }

    def compute_regret(self, prices, nodes):
        def compute_loss(formula):
            cost = prices.get("base", 0) + sum(prices[v] for v in formula)
            return cost * self.variances[formula]

        return compute_loss(tuple(sorted(nodes))) / min(map(compute_loss, self.variances)) - 1


@dataclass
class GaussianBackdoor(Population):
    """X <- V -> Z -> Y. Either V or Z is a valid adjustment set.

    (V, Z) is standard bivariate normal with `correlation`; X ~ Bernoulli(expit(logit(V)));
    Y = mean(X, Z) + sd(X, Z) ε, where ε has mean 0 and variance 1 and is normal, centred
    exponential ("skewed") or scaled t₅ ("heavy"). The data contain measure_z(Z).
    """

    logit: object = lambda v: 0.8 * v
    mean: object = lambda x, z: x + z
    sd: object = lambda x, z: 1 + 0 * z
    noise: str = "normal"
    measure_z: object = lambda z: z
    correlation: float = 0.6
    graph = build_graph(["VX", "VZ", "ZY", "XY"])

    def __post_init__(self):
        conditional_nodes = (
            self.correlation * GRID[:, None] + (1 - self.correlation**2) ** 0.5 * GRID
        )
        self.effect = WEIGHTS @ (self.mean(1, GRID) - self.mean(0, GRID))
        moments_given_v = (
            [self.mean(x, conditional_nodes) @ WEIGHTS for x in (0, 1)],
            [
                (self.mean(x, conditional_nodes) ** 2 + self.sd(x, conditional_nodes) ** 2)
                @ WEIGHTS
                for x in (0, 1)
            ],
            [expit(sign * self.logit(GRID)) for sign in (-1, 1)],
        )
        moments_given_z = (
            [self.mean(x, GRID) for x in (0, 1)],
            [self.mean(x, GRID) ** 2 + self.sd(x, GRID) ** 2 for x in (0, 1)],
            [expit(sign * self.logit(conditional_nodes)) @ WEIGHTS for sign in (-1, 1)],
        )
        self.variances = {}
        for node, moments in {"V": moments_given_v, "Z": moments_given_z}.items():
            mu, second_moment, e = map(np.array, moments)
            conditional_variance = ((second_moment - mu**2) / e).sum(axis=0) + (
                mu[1] - mu[0] - self.effect
            ) ** 2
            self.variances[node,] = WEIGHTS @ conditional_variance

    def sample_frame(self, n, rng):
        v = rng.normal(size=n)
        z = self.correlation * v + (1 - self.correlation**2) ** 0.5 * rng.normal(size=n)
        x = 1 * (rng.random(n) < expit(self.logit(v)))
        y = self.mean(x, z) + self.sd(x, z) * NOISE_SAMPLERS[self.noise](rng, n)
        return pd.DataFrame({"V": v, "Z": self.measure_z(z), "X": x, "Y": y})


@dataclass
class RareStratum(Population):
    """X <- V -> Z -> Y, with binary V and Z.

    V ~ Bernoulli(stratum_probability); Z = V with probability `correlation`, else an independent
    copy of V; P(X=1 | V) is `stratum_propensity` if V = 1, else 0.5; Y = X + N(0, 1).
    """

    stratum_probability: float = 0.15
    stratum_propensity: float = 0.03
    correlation: float = 0.7
    graph = GaussianBackdoor.graph

    def __post_init__(self):
        probabilities, e = (
            np.array([1 - self.stratum_probability, self.stratum_probability]),
            np.array([0.5, self.stratum_propensity]),
        )
        propensity_given_z = self.correlation * e + (1 - self.correlation) * (probabilities @ e)
        self.effect = 1.0
        self.variances = {
            (v,): probabilities @ (1 / (p * (1 - p)))
            for v, p in [("V", e), ("Z", propensity_given_z)]
        }

    def sample_frame(self, n, rng):
        v, independent_copy = 1 * (rng.random((2, n)) < self.stratum_probability)
        z = np.where(rng.random(n) < self.correlation, v, independent_copy)
        x = 1 * (rng.random(n) < np.where(v, self.stratum_propensity, 0.5))
        return pd.DataFrame({"V": v, "Z": z, "X": x, "Y": x + rng.normal(size=n)})


@dataclass
class BackdoorAndFrontdoor(Population):
    """X <- V -> Y and X -> M -> Y.

    V ~ Bernoulli(0.5); X ~ Bernoulli(0.3 + 0.4 V); M = shift X + N(0, 1);
    Y = M + V + (1 + V) ε, with ε from `noise`.
    """

    shift: float = 0.5
    noise: str = "normal"
    kinds = ("adjustment", "frontdoor")
    graph = build_graph(["VX", "VY", "XM", "MY"])

    def __post_init__(self):
        self.effect, e, noise = self.shift, np.array([0.3, 0.7]), np.array([1.0, 4.0])
        backdoor_variance = np.mean((1 + noise) / e + (1 + noise) / (1 - e))
        residual = 0.21 + noise.mean()  # averaged over the two levels of X, which are equiprobable
        self.variances = {("V",): backdoor_variance, ("M",): np.expm1(self.shift**2) * residual + 4}

    def sample_frame(self, n, rng):
        v = rng.integers(0, 2, n)
        x = 1 * (rng.random(n) < 0.3 + 0.4 * v)
        m = self.shift * x + rng.normal(size=n)
        y = m + v + (1 + v) * NOISE_SAMPLERS[self.noise](rng, n)
        return pd.DataFrame({"V": v, "X": x, "M": m, "Y": y})


@dataclass
class CovariateChain(Population):
    """X <- A -> B -> ... -> Y. Every single node is a valid adjustment set.

    The nodes are a standard normal AR(1) sequence with lag-one `correlation`;
    X ~ Bernoulli(expit(A / 2)); Y = effect X + 2 × the last node + N(0, 1).
    """

    length: int = 8
    correlation: float = 0.8
    effect: float = 1.0

    def __post_init__(self):
        self.nodes = "ABCDEFGHIJKL"[: self.length]
        self.graph = build_graph(["AX", "XY", *zip(self.nodes, self.nodes[1:] + "Y", strict=True)])
        self.variances = {}
        for i, node in enumerate(self.nodes):
            r, to_y = self.correlation**i, self.correlation ** (self.length - 1 - i)
            e = expit(0.5 * (r * GRID[:, None] + (1 - r**2) ** 0.5 * GRID)) @ WEIGHTS
            self.variances[node,] = (1 + 4 * (1 - to_y**2)) * (WEIGHTS @ (1 / (e * (1 - e))))

    def sample_frame(self, n, rng):
        w = rng.normal(size=(self.length, n))
        for i in range(1, self.length):
            w[i] = self.correlation * w[i - 1] + (1 - self.correlation**2) ** 0.5 * w[i]
        x = 1 * (rng.random(n) < expit(0.5 * w[0]))
        y = self.effect * x + 2 * w[-1] + rng.normal(size=n)
        return pd.DataFrame(dict(zip(self.nodes, w, strict=True)) | {"X": x, "Y": y})


@dataclass
class OptionalPredictors(Population):
    """One confounder V, and optional outcome predictors W = (A, B, ...).

    V and W are independent N(0, 1); X ~ Bernoulli(expit(V / 2));
    Y = effect X + V + slopes · W + N(0, 1).
    """

    slopes: list = field(default_factory=lambda: [0.3] * 5)
    effect: float = 1.0

    def __post_init__(self):
        self.nodes = "ABCDEFGHIJKL"[: len(self.slopes)]
        self.graph = build_graph(["VX", "VY", "XY", *(v + "Y" for v in self.nodes)])
        self.variances = {}
        for is_included in np.ndindex((2,) * len(self.nodes)):
            nodes = [v for v, b in zip(self.nodes, is_included, strict=True) if b]
            residual_variance = 1 + np.square(self.slopes) @ (1 - np.array(is_included))
            self.variances[*nodes, "V"] = residual_variance * (2 + 2 * np.exp(0.5**2 / 2))

    def compute_prices(self, best_arm, cost_ratio=1.06):
        """Price each predictor so that adding it multiplies the loss by `cost_ratio`."""
        explained_variances = np.square(self.slopes)
        relative_prices = (
            cost_ratio / (1 - explained_variances / (1 + explained_variances.sum())) - 1
        )
        return dict(zip(self.nodes, 100 * relative_prices, strict=True)) | {"V": 0, "base": 100}

    def sample_frame(self, n, rng):
        v, *predictors = rng.normal(size=(len(self.nodes) + 1, n))
        x = 1 * (rng.random(n) < expit(0.5 * v))
        y = self.effect * x + v + np.dot(self.slopes, predictors) + rng.normal(size=n)
        return pd.DataFrame(
            dict(zip(self.nodes, predictors, strict=True)) | {"V": v, "X": x, "Y": y}
        )


@dataclass
class ThresholdSubgroup(Population):
    """Y = X + V + shift × 1[P is in its top 1%] + N(0, 1), with a normal marker P.

    P(X=1 | V) = expit(V / 2). A pilot that has not sampled the subgroup sees no use for P.
    """

    shift: float
    graph = build_graph(["VX", "VY", "PY", "XY"])
    effect = 1.0

    def __post_init__(self):
        mean_weight = 2 + 2 * np.exp(1 / 8)
        explained_variance = self.shift**2 * 0.01 * 0.99
        self.variances = {("V",): mean_weight * (1 + explained_variance), ("P", "V"): mean_weight}

    def compute_prices(self, best_arm, cost_ratio=1.06):
        variance_ratio = self.variances["V",] / self.variances["P", "V"]
        return {"base": 100, "V": 0, "P": 100 * (variance_ratio / cost_ratio - 1)}

    def sample_frame(self, n, rng):
        v, p, noise = rng.normal(size=(3, n))
        x = 1 * (rng.random(n) < expit(v / 2))
        y = x + v + self.shift * (p > ndtri(0.99)) + noise
        return pd.DataFrame({"V": v, "P": p, "X": x, "Y": y})


BACKDOOR_POPULATIONS = {
    "skewed noise, log-normal covariate": GaussianBackdoor(noise="skewed", measure_z=np.exp),
    "heavy-tailed noise": GaussianBackdoor(noise="heavy"),
    "heteroscedastic noise": GaussianBackdoor(
        sd=lambda x, z: np.exp(0.4 * z * (1 - 2 * x)), noise="skewed"
    ),
    "effect modifier": GaussianBackdoor(mean=lambda x, z: x * (1 + 2 * z) + z),
    "U-shaped confounding": GaussianBackdoor(
        logit=lambda v: 1.5 * np.tanh(v**2 - 1), mean=lambda x, z: x + z**2 / 2
    ),
    "poor overlap": GaussianBackdoor(logit=lambda v: 1.3 * v - 0.5, correlation=0.3),
    "very poor overlap": GaussianBackdoor(logit=lambda v: 2.2 * v, correlation=0.3),
    "noise variance increasing in the tails": GaussianBackdoor(
        lambda v: 1.2 * v, sd=lambda x, z: (1 + z**2) ** 0.5
    ),
    "noise variance decreasing in the tails": GaussianBackdoor(
        lambda v: 1.2 * v, sd=lambda x, z: 2 / (1 + z**2)
    ),
    "logit nonlinear in the tails": GaussianBackdoor(
        logit=lambda v: 0.5 * v + 1.5 * np.tanh((v / 2) ** 5)
    ),
    "saturating logit": GaussianBackdoor(logit=lambda v: 2.5 * np.tanh(v), correlation=0.4),
    "slowly saturating logit": GaussianBackdoor(
        logit=lambda v: 4 * np.tanh(v / 2), correlation=0.5
    ),
    "near-step logit": GaussianBackdoor(logit=lambda v: 2 * np.tanh(3 * v), correlation=0.5),
    "logit step in the upper tail": GaussianBackdoor(
        logit=lambda v: 0.4 * v + 2 * expit(5 * (v - 1.7))
    ),
    "steep logit, correlated covariates": GaussianBackdoor(
        logit=lambda v: 1.6 * v, correlation=0.9
    ),
    "noise variance step in the upper tail": GaussianBackdoor(
        lambda v: v, sd=lambda x, z: 1 + expit(4 * z - 6), correlation=0.8
    ),
    "softplus logit": GaussianBackdoor(logit=lambda v: np.logaddexp(0, 2 * v) - 1, correlation=0.7),
    "rare treatment, saturating logit": GaussianBackdoor(logit=lambda v: 1.5 * np.tanh(v) - 1.8),
    "cubic logit": GaussianBackdoor(
        logit=lambda v: np.clip(0.4 * v + 0.12 * v**3, -5, 5), correlation=0.5
    ),
    "sinusoidal logit, absolute-value mean": GaussianBackdoor(
        lambda v: np.sin(2 * v), lambda x, z: x + np.abs(z), correlation=0.7
    ),
}
POPULATIONS = {
    **{name: (population, "VZ") for name, population in BACKDOOR_POPULATIONS.items()},
    "low-propensity stratum (15%)": (RareStratum(), "VZ"),
    "low-propensity stratum (6%)": (RareStratum(0.06, 0.08, 0.5), "VZ"),
    **{f"1% subgroup, shift {shift}": (ThresholdSubgroup(shift), "P") for shift in (5, 8, 12)},
    "front door": (BackdoorAndFrontdoor(0.8, "skewed"), "VM"),
    "chain of 3 covariates": (CovariateChain(3), "B"),
    "chain of 8 covariates": (CovariateChain(), "A"),
    "5 optional predictors": (OptionalPredictors(), ["none"]),
}
"""Each population, and the arms that are in turn priced to be best."""
