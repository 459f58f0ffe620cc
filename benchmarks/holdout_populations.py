"""Populations that were designed without seeing dagbai's results, for holdout.py.

Every variable that a nuisance function depends on has finite support; continuous measurements lie
on a fine grid. A population is thus a table of states with probabilities, and each formula's
asymptotic variance is an exact sum over it. Do not tune dagbai on these populations.
"""

from collections.abc import Callable
from itertools import combinations
from typing import ClassVar, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

BUDGET_ROW_COUNT = 3000
NORMAL_GRID = np.linspace(-4, 4, 81)


class Formula(NamedTuple):
    covariates: frozenset
    mediators: frozenset = frozenset()


class Outcome(NamedTuple):
    """The distribution of Y in each state. `sample(rng)` returns one value per state."""

    mean: np.ndarray
    variance: np.ndarray
    sample: Callable


def make_normal(mean, sd):
    return Outcome(mean, sd**2, lambda rng: rng.normal(mean, sd))


def make_gamma(mean, shape):
    return Outcome(mean, mean**2 / shape, lambda rng: rng.gamma(shape, mean / shape))


def make_lognormal(mean, sigma):
    return Outcome(
        mean,
        mean**2 * np.expm1(sigma**2),
        lambda rng: rng.lognormal(np.log(mean) - sigma**2 / 2, sigma),
    )


def make_binomial(trial_count, probability):
    mean = trial_count * probability
    return Outcome(
        mean, mean * (1 - probability), lambda rng: rng.binomial(trial_count, probability)
    )


def make_negative_binomial(mean, size):
    return Outcome(
        mean, mean + mean**2 / size, lambda rng: rng.negative_binomial(size, size / (size + mean))
    )


def make_zero_inflated(positive_probability, positive):
    mean = positive_probability * positive.mean
    return Outcome(
        mean,
        positive_probability * (positive.variance + positive.mean**2) - mean**2,
        lambda rng: rng.binomial(1, positive_probability) * positive.sample(rng),
    )


def make_censored_normal(location, sd):
    """Return the distribution of max(0, N(location, sd²))."""
    cdf, pdf = stats.norm.cdf(location / sd), stats.norm.pdf(location / sd)
    mean = location * cdf + sd * pdf
    variance = (location**2 + sd**2) * cdf + location * sd * pdf - mean**2
    return Outcome(mean, variance, lambda rng: np.maximum(0, rng.normal(location, sd)))


def add_variable(states, name, support, compute_weight):
    """Add `name` to `states`, with P(name | state) proportional to `compute_weight(states)`."""
    states = states.merge(pd.DataFrame({name: support}), how="cross")
    weights = np.asarray(compute_weight(states), dtype=float).reshape(-1, len(support))
    states["probability"] *= (weights / weights.sum(axis=1, keepdims=True)).ravel()
    return states[states.probability > 0].reset_index(drop=True)


def make_normal_variable(name, support=NORMAL_GRID, mean=0, sd=1):
    return name, support, lambda s: stats.norm.pdf(s[name], mean, sd)


def make_discrete_variable(name, weights):
    return name, np.arange(len(weights)), lambda s: np.asarray(weights)[s[name]]


def compute_normal_quantiles(count, seed):
    """Return `count` equally spaced quantiles of N(0, 1), in an order fixed by `seed`."""
    return np.random.default_rng(seed).permutation(stats.norm.ppf((np.arange(count) + 0.5) / count))


def compute_conditional_mean(states, values, columns):
    """Return E[values | columns] in each state."""
    keys = [states[column] for column in columns] or np.zeros(len(states))
    terms = pd.DataFrame({"total": states.probability * values, "weight": states.probability})
    sums = terms.groupby(keys).transform("sum")
    return sums.total / sums.weight


def compute_variance(states, values):
    return states.probability @ (values - states.probability @ values) ** 2


def compute_adjustment_variance(states, covariates):
    """Return the variance of the efficient influence function of adjustment for `covariates` (C).

    It is E[Σₓ Var(Y | x, C) / P(X = x, Y observed | C)] + Var(E[Y | 1, C] - E[Y | 0, C]).
    """
    variance, effect = 0, 0
    for level, sign in (0, -1), (1, 1):
        weight = (level == states.X) * states.response_probability
        propensity, first_total, second_total = (
            compute_conditional_mean(states, weight * moment, covariates)
            for moment in (1, states.y_mean, states.y_variance + states.y_mean**2)
        )
        mean = first_total / propensity
        variance += states.probability @ ((second_total / propensity - mean**2) / propensity)
        effect += sign * mean
    return variance + compute_variance(states, effect)


def compute_frontdoor_variance(states, mediators, covariates):
    """Return the variance of the efficient influence function of the front-door formula.

    With μ = E[Y | X, M, C], ξ = Σₓ μ(x, M, C) P(x | C), and
    r = (P(M | 1, C) - P(M | 0, C)) / P(M | X, C), the uncentred influence function is
    r (Y - μ) + (2X - 1) (ξ - E[ξ | X, C]) / P(X | C) + E[r μ | X, C].
    """

    def compute_mean(values, *columns):
        return compute_conditional_mean(states, values, [*columns, *covariates])

    propensity = compute_mean(states.X)
    posterior = compute_mean(states.X, *mediators)
    level_probability = propensity.where(states.X == 1, 1 - propensity)
    level_ratio = level_probability / posterior.where(states.X == 1, 1 - posterior)
    r = (posterior / propensity - (1 - posterior) / (1 - propensity)) * level_ratio
    mu = compute_mean(states.y_mean, "X", *mediators)
    xi = compute_mean(mu * level_ratio, *mediators)
    score_mean = (
        r * (states.y_mean - mu)
        + (2 * states.X - 1) * (xi - compute_mean(xi, "X")) / level_probability
        + compute_mean(r * mu, "X")
    )
    return compute_variance(states, score_mean) + states.probability @ (r**2 * states.y_variance)


class Population:
    """A data-generating process with treatment X and outcome Y.

    A subclass sets `edges`, `prices` and `variables` (arguments of `add_variable`, in sampling
    order), and defines `compute_propensity(s)` and `make_outcome(s)` on a table of states `s`.
    `variances` maps every valid `Formula` to its asymptotic variance.
    """

    mediator = None  # (name, support, compute_weight) of a front-door mediator
    node_columns = ()  # (node, data columns) for each node with several columns
    state_columns = ()  # (node, state variables) for each node that is not one state variable

    def __init__(self):
        self.graph = nx.DiGraph([("X", "Y")] if self.mediator is None else [])
        for path in self.edges:
            nx.add_path(self.graph, path.split(" -> "))
        nx.set_node_attributes(self.graph, {"X": {"exposure": True}, "Y": {"outcome": True}})
        nx.set_node_attributes(self.graph, dict(self.node_columns), "columns")
        self.budget = BUDGET_ROW_COUNT * sum(self.prices.values())
        self.states = self.build_states()
        self.variances = dict(self.compute_variances())

    def build_states(self):
        states = pd.DataFrame({"probability": [1.0]})
        for variable in self.variables:
            states = add_variable(states, *variable)
        states = add_variable(
            states, "X", [0, 1], lambda s: stats.bernoulli.pmf(s.X, self.compute_propensity(s))
        )
        if self.mediator:
            states = add_variable(states, *self.mediator)
        outcome = self.make_outcome(states)
        return states.assign(
            y_mean=outcome.mean,
            y_variance=outcome.variance,
            response_probability=self.compute_response_probability(states),
        )

    def compute_variances(self):
        candidates = sorted(set(self.graph) - nx.descendants(self.graph, "X") - {"X"})
        backdoor_graph = nx.restricted_view(self.graph, [], list(self.graph.out_edges("X")))
        state_columns = dict(self.state_columns)
        for size in range(len(candidates) + 1):
            for nodes in map(frozenset, combinations(candidates, size)):
                columns = [c for node in sorted(nodes) for c in state_columns.get(node, [node])]
                if nx.is_d_separator(backdoor_graph, {"X"}, {"Y"}, set(nodes)):
                    yield Formula(nodes), compute_adjustment_variance(self.states, columns)
                if self.mediator:
                    mediators = self.mediator[:1]
                    variance = compute_frontdoor_variance(self.states, mediators, columns)
                    yield Formula(nodes, frozenset(mediators)), variance

    def compute_response_probability(self, s):
        return 1.0

    def sample_measurements(self, s, rng):
        """Return the data columns that differ from the state variables."""
        return {}

    def sample_frame(self, n, rng):
        indices = rng.choice(len(self.states), n, p=self.states.probability)
        s = self.states.iloc[indices].reset_index(drop=True)
        y = pd.Series(self.make_outcome(s).sample(rng))
        is_observed = rng.random(n) < s.response_probability
        frame = s.assign(Y=y.where(is_observed), **self.sample_measurements(s, rng))
        node_columns = dict(self.node_columns)
        return frame[[c for node in self.graph for c in node_columns.get(node, [node])]]

    def make_sampler(self, seed):
        rng = np.random.default_rng([seed, 1])  # Independent of the stream of select(seed=seed).
        return lambda n, columns: self.sample_frame(n, rng)[list(columns)]

    def compute_cost(self, formula):
        nodes = ["base", *formula.covariates, *formula.mediators]
        return sum(self.prices[node] for node in nodes)

    def compute_regret(self, arm):
        """Return the relative excess cost × variance of `arm`, a `Formula` or a `dagbai.Arm`."""
        losses = {f: self.compute_cost(f) * variance for f, variance in self.variances.items()}
        formula = Formula(frozenset(arm.covariates), frozenset(arm.mediators))
        return losses[formula] / min(losses.values()) - 1


class OverdispersedCounts(Population):
    """Emergency visits under case management.

    The deprivation quintile D is uniform on 0..4; prior visits P ~ NB(mean 1 + D / 2, size 1.2),
    truncated at 40; X ~ Bernoulli(expit(0.5 D - 1.3));
    Y ~ NB(mean 0.7 (1 + P)^0.8 exp(-0.3 X), size 2).
    """

    edges = ("deprivation -> X", "deprivation -> prior_visits -> Y")
    prices: ClassVar = {"base": 40, "deprivation": 2, "prior_visits": 11}
    variables = (
        make_discrete_variable("deprivation", [1] * 5),
        (
            "prior_visits",
            np.arange(41),
            lambda s: stats.nbinom.pmf(s.prior_visits, 1.2, 1.2 / (2.2 + s.deprivation / 2)),
        ),
    )

    def compute_propensity(self, s):
        return expit(0.5 * s.deprivation - 1.3)

    def make_outcome(self, s):
        return make_negative_binomial(0.7 * (1 + s.prior_visits) ** 0.8 * np.exp(-0.3 * s.X), 2)


class ZeroInflatedCosts(Population):
    """Annual medical spending under an insurance plan.

    Age is uniform on 25..80, and A = (age - 52) / 16; conditions C ~ Poisson(exp(0.4 A)),
    truncated at 8; the risk score is exp(0.6 R), R ~ N(0, 1); X ~ Bernoulli(expit(0.6 A - 0.4)).
    Y is positive with probability expit(0.2 + 0.6 C + 0.5 R), and then log-normal with
    σ = 0.8 and mean 1500 exp(0.15 A + 0.25 C + 0.4 R - 0.15 X).
    """

    edges = ("age -> X", "age -> Y", "age -> conditions -> Y", "risk_score -> Y")
    prices: ClassVar = {"base": 100, "age": 1, "conditions": 30, "risk_score": 28}
    variables = (
        ("age", np.arange(25, 81), lambda s: np.ones(len(s))),
        (
            "conditions",
            np.arange(9),
            lambda s: stats.poisson.pmf(s.conditions, np.exp(0.4 * (s.age - 52) / 16)),
        ),
        make_normal_variable("risk_score"),
    )

    def compute_propensity(self, s):
        return expit(0.6 * (s.age - 52) / 16 - 0.4)

    def make_outcome(self, s):
        log_mean = 0.15 * (s.age - 52) / 16 + 0.25 * s.conditions + 0.4 * s.risk_score - 0.15 * s.X
        return make_zero_inflated(
            expit(0.2 + 0.6 * s.conditions + 0.5 * s.risk_score),
            make_lognormal(1500 * np.exp(log_mean), 0.8),
        )

    def sample_measurements(self, s, rng):
        return {"risk_score": np.exp(0.6 * s.risk_score)}


class OrdinalScalesWithDropout(Population):
    """A disability score from 0 to 10, missing at random given treatment and severity.

    Severity S has probabilities (0.3, 0.3, 0.2, 0.13, 0.07) on 0..4. Pain, mood and sleep are
    independent given S, and Binomial(4, expit(0.35 S - 0.8)). X ~ Bernoulli(expit(0.55 S - 0.9));
    Y ~ Binomial(10, expit(0.25 S + g(pain) + 0.7 [mood ≥ 3] + 0.1 sleep - 0.4 X - 1.5)), with
    g = (0, 0.1, 0.3, 1.2, 1.5). Y is observed with probability expit(1.6 - 0.45 S + 0.6 X).
    """

    items = ("pain", "mood", "sleep")
    edges = ("severity -> X", "severity -> Y", *(f"severity -> {item} -> Y" for item in items))
    prices: ClassVar = {"base": 50, "severity": 5, "pain": 6, "mood": 3, "sleep": 8}
    variables = (
        make_discrete_variable("severity", [0.3, 0.3, 0.2, 0.13, 0.07]),
        *(
            (
                item,
                np.arange(5),
                lambda s, item=item: stats.binom.pmf(s[item], 4, expit(0.35 * s.severity - 0.8)),
            )
            for item in items
        ),
    )

    def compute_propensity(self, s):
        return expit(0.55 * s.severity - 0.9)

    def compute_response_probability(self, s):
        return expit(1.6 - 0.45 * s.severity + 0.6 * s.X)

    def make_outcome(self, s):
        pain_effect = np.array([0, 0.1, 0.3, 1.2, 1.5])[s.pain]
        item_effect = pain_effect + 0.7 * (s.mood >= 3) + 0.1 * s.sleep
        return make_binomial(10, expit(0.25 * s.severity + item_effect - 0.4 * s.X - 1.5))


class ZipfTextCategories(Population):
    """Hourly wages after job training, with 70 occupations given as text.

    Schooling E ~ N(13, 2.5²) on 8..20; the occupation of rank k has probability ∝ 1 / k and a
    fixed effect u, a shuffled normal quantile; tenure T ~ Geometric(0.15) on 0..30;
    X ~ Bernoulli(expit(0.25 (13 - E) - 0.3));
    Y is log-normal with σ = 0.3 and mean 18 exp(0.06 (E - 13) + 0.25 u + 0.1 log(1 + T) + 0.08 X).
    """

    edges = ("schooling -> X", "schooling -> Y", "occupation -> Y", "tenure -> Y")
    prices: ClassVar = {"base": 60, "schooling": 2, "occupation": 13, "tenure": 16}
    effects = compute_normal_quantiles(70, seed=4)
    variables = (
        make_normal_variable("schooling", np.arange(8, 21), 13, 2.5),
        make_discrete_variable("occupation", 1 / np.arange(1, 71)),
        make_discrete_variable("tenure", 0.85 ** np.arange(31)),
    )

    def compute_propensity(self, s):
        return expit(0.25 * (13 - s.schooling) - 0.3)

    def make_outcome(self, s):
        log_mean = 0.06 * (s.schooling - 13) + 0.25 * self.effects[s.occupation]
        return make_lognormal(18 * np.exp(log_mean + 0.1 * np.log1p(s.tenure) + 0.08 * s.X), 0.3)

    def sample_measurements(self, s, rng):
        return {"occupation": [f"occupation_{index}" for index in s.occupation]}


class ZipfIntegerCodes(Population):
    """Length of stay, with 25 hospitals given as shuffled integers that are not declared as codes.

    The hospital of rank k has probability ∝ k^-0.8, and fixed effects u and v, shuffled normal
    quantiles. Acuity Z ~ N(0.6 v, 0.8²); X ~ Bernoulli(expit(u - 0.2));
    Y ~ Gamma(mean 5 exp(0.2 Z - 0.15 X), shape 4).
    """

    edges = ("hospital -> X", "hospital -> acuity -> Y")
    prices: ClassVar = {"base": 50, "hospital": 1, "acuity": 11}
    treatment_effects = compute_normal_quantiles(25, seed=5)
    acuity_effects = compute_normal_quantiles(25, seed=6)
    codes = 101 + np.random.default_rng(7).permutation(25)
    variables = (
        make_discrete_variable("hospital", np.arange(1, 26) ** -0.8),
        (
            "acuity",
            NORMAL_GRID,
            lambda s, v=acuity_effects: stats.norm.pdf(s.acuity, 0.6 * v[s.hospital], 0.8),
        ),
    )

    def compute_propensity(self, s):
        return expit(self.treatment_effects[s.hospital] - 0.2)

    def make_outcome(self, s):
        return make_gamma(5 * np.exp(0.2 * s.acuity - 0.15 * s.X), 4)

    def sample_measurements(self, s, rng):
        return {"hospital": self.codes[s.hospital]}


class SensorInteraction(Population):
    """Corrosion under a coating, where two of a node's six columns interact through thresholds.

    Load L is uniform on 0..4. Temperature T and humidity H are standard normal with correlation
    0.3; four more sensor columns are each 0.5 T + N(0, 1). X ~ Bernoulli(expit(0.4 L - 0.8));
    Y = 10 + 0.4 L + 0.2 T + 2.5 [T > 0.45 and H > 0.25] - 0.8 X + N(0, 1).
    """

    edges = ("load -> X", "load -> Y", "sensors -> Y")
    prices: ClassVar = {"base": 100, "load": 5, "sensors": 85}
    other_sensors = ("pressure", "vibration", "voltage", "flow")
    node_columns = (("sensors", ["temperature", "humidity", *other_sensors]),)
    state_columns = (("sensors", ["temperature", "humidity"]),)
    variables = (
        make_discrete_variable("load", [1] * 5),
        make_normal_variable("temperature"),
        (
            "humidity",
            NORMAL_GRID,
            lambda s: stats.norm.pdf(s.humidity, 0.3 * s.temperature, 0.91**0.5),
        ),
    )

    def compute_propensity(self, s):
        return expit(0.4 * s.load - 0.8)

    def make_outcome(self, s):
        is_corrosive = (s.temperature > 0.45) & (s.humidity > 0.25)
        mean = 10 + 0.4 * s.load + 0.2 * s.temperature + 2.5 * is_corrosive - 0.8 * s.X
        return make_normal(mean, 1)

    def sample_measurements(self, s, rng):
        return {name: rng.normal(0.5 * s.temperature) for name in self.other_sensors}


class CorrelatedPanel(Population):
    """Blood pressure, with a panel of 30 correlated log-normal assays that each predict little.

    Age is uniform on 40, 42, ..., 78, and A = (age - 59) / 12. The log assays are 0.4 W, where W is
    standard normal AR(1) with correlation 0.7; the index S is a fixed linear combination of all of
    W, with variance 1. BMI = 27 + 4 B, B ~ N(0, 1). X ~ Bernoulli(expit(0.6 A));
    Y = 130 + 4 A + 7 S + 3 B - 5 X + N(0, 10²).
    """

    edges = ("age -> X", "age -> Y", "panel -> Y", "bmi -> Y")
    prices: ClassVar = {"base": 100, "age": 1, "panel": 27, "bmi": 28}
    assays = tuple(f"assay_{index}" for index in range(30))
    node_columns = (("panel", list(assays)),)
    variables = (
        ("age", np.arange(40, 80, 2), lambda s: np.ones(len(s))),
        make_normal_variable("panel"),
        make_normal_variable("bmi", np.linspace(-3, 3, 25)),
    )

    def compute_propensity(self, s):
        return expit(0.6 * (s.age - 59) / 12)

    def make_outcome(self, s):
        return make_normal(130 + 4 * (s.age - 59) / 12 + 7 * s.panel + 3 * s.bmi - 5 * s.X, 10)

    def sample_measurements(self, s, rng):
        indices = np.arange(len(self.assays))
        covariance = 0.7 ** np.abs(indices[:, None] - indices)
        weights = compute_normal_quantiles(len(indices), seed=8)
        weights /= (weights @ covariance @ weights) ** 0.5
        w = rng.normal(size=(len(s), len(indices))) @ np.linalg.cholesky(covariance).T
        w += np.outer(s.panel - w @ weights, covariance @ weights)  # Condition on the index S.
        return dict(zip(self.assays, np.exp(0.4 * w.T), strict=True)) | {"bmi": 27 + 4 * s.bmi}


class DayOfYear(Population):
    """Daily electricity use under a tariff whose uptake depends on the day of the year.

    The day D is uniform on 1..365, and c = cos(2π (D - 20) / 365); the temperature T ~ N(13 - 9 c,
    4²), in steps of 0.5; X ~ Bernoulli(expit(0.9 c + 1.6 [244 ≤ D ≤ 273] - 1.2 [weekend] - 0.2)),
    where D mod 7 < 2 on a weekend; with demand h = 0.45 (15 - T)₊ + 0.7 (T - 22)₊,
    Y ~ Gamma(mean 12 + h (1 - 0.3 X), shape 10).
    """

    edges = ("day -> X", "day -> temperature -> Y")
    prices: ClassVar = {"base": 20, "day": 0.5, "temperature": 9}
    variables = (
        ("day", np.arange(1, 366), lambda s: np.ones(len(s))),
        (
            "temperature",
            np.arange(-12, 38.5, 0.5),
            lambda s: stats.norm.pdf(
                s.temperature, 13 - 9 * np.cos(2 * np.pi * (s.day - 20) / 365), 4
            ),
        ),
    )

    def compute_propensity(self, s):
        season = np.cos(2 * np.pi * (s.day - 20) / 365)
        return expit(0.9 * season + 1.6 * s.day.between(244, 273) - 1.2 * (s.day % 7 < 2) - 0.2)

    def make_outcome(self, s):
        demand = 0.45 * np.maximum(15 - s.temperature, 0) + 0.7 * np.maximum(s.temperature - 22, 0)
        return make_gamma(12 + demand * (1 - 0.3 * s.X), 10)


class RareEffectModifier(Population):
    """Drug response, where 2.5% of subjects carry a genotype that modifies the effect.

    Baseline B ~ N(0, 1); genotype G ~ Bernoulli(0.025); renal function R ~ N(0, 1);
    X ~ Bernoulli(expit(0.7 B - 0.4)); Y = 0.8 B + 0.4 R + X (0.5 + 4 G) + 2 G + N(0, (1 + G / 2)²).
    """

    edges = ("baseline -> X", "baseline -> Y", "genotype -> Y", "renal -> Y")
    prices: ClassVar = {"base": 100, "baseline": 5, "genotype": 60, "renal": 35}
    variables = (
        make_normal_variable("baseline"),
        make_discrete_variable("genotype", [0.975, 0.025]),
        make_normal_variable("renal"),
    )

    def compute_propensity(self, s):
        return expit(0.7 * s.baseline - 0.4)

    def make_outcome(self, s):
        mean = 0.8 * s.baseline + 0.4 * s.renal + s.X * (0.5 + 4 * s.genotype) + 2 * s.genotype
        return make_normal(mean, 1 + s.genotype / 2)


class HeapedAndCensored(Population):
    """Smoking after counselling, which is offered according to a heaped self-report.

    Consumption C ~ Gamma(shape 3, scale 5) on 1..60. The report is 0.9 C + N(0, 4²) on 1..40, with
    the weight of multiples of 5 increased 6-fold, and that of multiples of 10 increased 15-fold.
    X ~ Bernoulli(expit(0.03 report + 1.8 [report ≥ 20] - 1.6));
    Y = max(0, 0.6 C - 4 X + N(0, 7²)).
    """

    edges = ("consumption -> report -> X", "consumption -> Y")
    prices: ClassVar = {"base": 60, "report": 2, "consumption": 24}
    variables = (
        ("consumption", np.arange(1, 61), lambda s: stats.gamma.pdf(s.consumption, 3, scale=5)),
        (
            "report",
            np.arange(1, 41),
            lambda s: (
                stats.norm.pdf(s.report, 0.9 * s.consumption, 4)
                * (1 + 5 * (s.report % 5 == 0) + 9 * (s.report % 10 == 0))
            ),
        ),
    )

    def compute_propensity(self, s):
        return expit(0.03 * s.report + 1.8 * (s.report >= 20) - 1.6)

    def make_outcome(self, s):
        return make_censored_normal(0.6 * s.consumption - 4 * s.X, 7)


class RareBinaryOutcome(Population):
    """Death within a year, in about 4% of subjects.

    The referral score V and frailty Z are standard normal with correlation 0.6; the troponin
    level is exp(0.7 W), W ~ N(0, 1) in steps of 0.5; X ~ Bernoulli(expit(3 tanh(V / 3) - 0.3));
    Y ~ Bernoulli(expit(1.1 Z + 0.8 W - 0.4 X - 3.7)).
    """

    edges = ("referral -> X", "referral -> frailty -> Y", "troponin -> Y")
    prices: ClassVar = {"base": 100, "referral": 2, "frailty": 40, "troponin": 25}
    variables = (
        make_normal_variable("referral"),
        ("frailty", NORMAL_GRID, lambda s: stats.norm.pdf(s.frailty, 0.6 * s.referral, 0.8)),
        make_normal_variable("troponin", np.linspace(-3, 3, 13)),
    )

    def compute_propensity(self, s):
        return expit(3 * np.tanh(s.referral / 3) - 0.3)

    def make_outcome(self, s):
        return make_binomial(1, expit(1.1 * s.frailty + 0.8 * s.troponin - 0.4 * s.X - 3.7))

    def sample_measurements(self, s, rng):
        return {"troponin": np.exp(0.7 * s.troponin)}


class SkewedMediator(Population):
    """Purchases after an advertisement, which acts only through the minutes spent on a site.

    Intent V ~ N(0, 1); X ~ Bernoulli(expit(0.8 V)); minutes M = 5 exp(0.8 L), with
    L ~ N(0.7 X, 1) in steps of 0.05; Y = 20 + 5 log(1 + M) + 4 V + N(0, 6²).
    """

    edges = ("intent -> X -> minutes -> Y", "intent -> Y")
    prices: ClassVar = {"base": 10, "intent": 6, "minutes": 44}
    variables = (make_normal_variable("intent", np.linspace(-4, 4, 161)),)
    mediator = (
        "minutes",
        5 * np.exp(0.8 * np.linspace(-4, 4.7, 175)),
        lambda s: stats.norm.pdf(np.log(s.minutes / 5) / 0.8, 0.7 * s.X),
    )

    def compute_propensity(self, s):
        return expit(0.8 * s.intent)

    def make_outcome(self, s):
        return make_normal(20 + 5 * np.log1p(s.minutes) + 4 * s.intent, 6)


POPULATIONS = {
    "overdispersed-counts": OverdispersedCounts(),
    "zero-inflated-costs": ZeroInflatedCosts(),
    "ordinal-scales-with-dropout": OrdinalScalesWithDropout(),
    "zipf-text-categories": ZipfTextCategories(),
    "zipf-integer-codes": ZipfIntegerCodes(),
    "sensor-interaction": SensorInteraction(),
    "correlated-panel": CorrelatedPanel(),
    "day-of-year": DayOfYear(),
    "rare-effect-modifier": RareEffectModifier(),
    "heaped-and-censored": HeapedAndCensored(),
    "rare-binary-outcome": RareBinaryOutcome(),
    "skewed-mediator": SkewedMediator(),
}
