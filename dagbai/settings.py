"""The keywords that the public functions share: their defaults and their validation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any

from msgspec import Meta

from dagbai.exceptions import SettingError
from dagbai.goals import Goal
from dagbai.parsing.names import format_cell
from dagbai.validation import (
    ErrorRate,
    NonnegativeAmount,
    NonnegativeInteger,
    PositiveAmount,
    PositiveInteger,
    validate_choice,
    validate_value,
)

DEFAULT_LEVEL = 0.95
ALGORITHMS = ("race", "cs-lucb", "cs-se", "uniform")
BANDIT_KEYWORDS = (
    *("epsilon", "delta", "absolute", "budget", "algorithm", "bound", "batch", "min_batch"),
    *("max_batch", "visits", "outcome_range", "min_propensity", "constants", "extra_arms"),
)
CERTIFICATE_KEYWORDS = (
    *("epsilon", "delta", "absolute", "budget", "algorithm", "bound"),
    *("outcome_range", "min_propensity"),
)
"""The settings of a pilot that an adaptive study does not have."""
ESTIMAND_KEYWORDS = ("scale", "estimand", "cluster", "weights", "horizon")
PARSER_VERSION = 2
"""A pilot file records this, so that its stored cells keep their meaning. docs/pilot.md lists
what version 1 reads differently."""

ContrastLike = Mapping[Any, float] | Iterable[object] | str
NaValuesLike = Mapping[str, object] | Iterable[object] | str | float
LearnerLike = Any
"""A learner's name; a scikit-learn regressor, classifier or pair; or a list or mapping of those."""

_CHOICES = {
    "algorithm": ALGORITHMS,
    "bound": ("asymptotic", "clt", "finite-sample"),
    "scale": ("difference", "ratio", "odds-ratio"),
    "summary": ("risk", "rmst"),
    "decimal": (".", ","),
}
_CONSTRAINTS: dict[str, Any] = {
    "epsilon": NonnegativeAmount,
    "delta": ErrorRate,
    "horizon": PositiveAmount,
    "seed": NonnegativeInteger,
    "simulated": Annotated[bool, Meta(description="True or False")],
    **dict.fromkeys(
        ["cluster", "weights", "sampling_probability"],
        Annotated[str, Meta(description="the name of a column")],
    ),
    "budget": Annotated[float, Meta(gt=0, description="a number above 0")],
    "batch": Annotated[int, Meta(ge=20, description="an integer, 20 or more")],
    "min_batch": PositiveInteger,
    "max_batch": PositiveInteger,
    "visits": PositiveInteger,
    "outcome_range": Annotated[tuple[float, float], Meta(description="a pair (low, high)")],
    "min_propensity": Annotated[float, Meta(gt=0, le=0.5, description="in the interval (0, 0.5]")],
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The validated keywords of `select`, which `api/docstrings.py` describes."""

    treatment: str | None = None
    outcome: str | None = None
    contrast: ContrastLike | None = None
    event: object = None
    scale: str = "difference"
    estimand: str = "ate"
    effect_model: str = "any"
    instruments: Iterable[str] | None = None
    cluster: str | None = None
    weights: str | None = None
    horizon: float | None = None
    summary: str | None = None
    phase1_variables: Iterable[str] | None = None
    sampling_probability: str | None = None
    kinds: Iterable[str] | None = None
    require: Iterable[str] = ()
    forbid: Iterable[str] = ()
    extra_arms: Iterable[Any] = ()
    epsilon: float = 0.05
    delta: float = 0.05
    absolute: bool = False
    budget: float | None = None
    algorithm: str = "race"
    bound: str = "asymptotic"
    batch: int | None = None
    min_batch: int | None = None
    max_batch: int | None = None
    visits: int | None = None
    learner: LearnerLike = "auto"
    outcome_range: tuple[float, float] | None = None
    min_propensity: float | None = None
    constants: Any = None
    seed: int = 0
    table: str | None = None
    query: str | None = None
    id_column: str | None = None
    na_values: NaValuesLike | None = None
    encoding: str | None = None
    costs_encoding: str | None = None
    decimal: str | None = None
    parser_version: int = PARSER_VERSION
    repeated_id_column: str | None = None
    """Takes the value of `id_column` if there is a `cluster`, since IDs may then repeat."""
    unavailable_nodes: Iterable[str] = ()
    simulated: bool = False
    assumptions: tuple[Any, ...] = ()
    """The graph's values, if a plan or a simulator follows from them."""
    goal: Goal | None = None
    """That of an adaptive study. Without one, a pilot ends at its certificate."""

    @property
    def is_assumed(self) -> bool:
        return bool(self.simulated or self.assumptions)

    @property
    def spending_limit(self) -> float | None:
        return self.goal.budget if self.goal else self.budget

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) is not None:
                validate_choice(name, getattr(self, name), choices)
        for name, annotation in _CONSTRAINTS.items():
            if getattr(self, name) is not None or getattr(Settings, name) is not None:
                object.__setattr__(
                    self, name, validate_value(name, getattr(self, name), annotation)
                )
        if self.min_batch and self.max_batch and self.max_batch < self.min_batch:
            raise SettingError(
                f"max_batch must be at least min_batch={self.min_batch}; got {self.max_batch}."
            )
        if self.visits and (self.batch or self.algorithm != "race"):
            raise SettingError(
                f"visits={self.visits} requires batch=None and algorithm='race'; "
                f"got batch={self.batch} and algorithm={self.algorithm!r}."
            )
        if self.algorithm == "race" and (self.bound != "asymptotic" or self.absolute):
            raise SettingError(
                "algorithm='race' takes only the asymptotic bound and a relative epsilon; got "
                f"bound={self.bound!r} and absolute={self.absolute}. Choose the algorithm "
                "'cs-lucb', 'cs-se' or 'uniform'."
            )
        self._validate_finite_sample_bound()
        self._validate_estimand()
        if self.cluster and self.id_column:
            object.__setattr__(self, "repeated_id_column", self.id_column)
            object.__setattr__(self, "id_column", None)

    @property
    def treats_table_as_existing_data(self) -> bool:
        """Whether no setting asks for a table to be replayed as a pilot."""
        limits = self.budget, self.batch, self.max_batch, self.visits, self.goal
        return self.algorithm == "race" and all(limit is None for limit in limits)

    def normalize_na_values(self) -> dict[str, list[str]]:
        """Return the texts that mean a missing value, by column. The key "*" stands for all."""
        by_column = self.na_values if isinstance(self.na_values, Mapping) else {"*": self.na_values}
        normalized = {}
        for column, values in drop_unset(by_column).items():
            is_scalar = isinstance(values, str) or not isinstance(values, Iterable)
            normalized[str(column)] = list(map(format_cell, [values] if is_scalar else values))
        return normalized

    def _validate_estimand(self) -> None:
        if self.goal:
            self.goal.convert_to_link_scale(self.scale)
        options = {k: getattr(self, k) for k in ESTIMAND_KEYWORDS}
        given = {k: v for k, v in options.items() if v != getattr(Settings, k)}
        conflicts = {
            "effect_model='constant'": (self.effect_model == "constant", ["scale"]),
            "extra_arms": (self.extra_arms, ["scale"]),
            f"algorithm={self.algorithm!r}": (self.algorithm != "race", ["cluster"]),
            "The finite-sample bound": (self.outcome_range, ESTIMAND_KEYWORDS),
        }
        for cause, (is_active, names) in conflicts.items():
            for name in given.keys() & names if is_active else ():
                raise SettingError(f"{cause} does not support {name}={given[name]!r}. Omit one.")

    def _validate_finite_sample_bound(self) -> None:
        is_given = [
            v is not None for v in (self.outcome_range, self.min_propensity, self.constants)
        ]
        if self.bound != "finite-sample":
            if any(is_given):
                raise SettingError(
                    "outcome_range, min_propensity and constants serve only the finite-sample "
                    f"bound; got bound={self.bound!r}. Choose that bound, or omit them."
                )
        elif self.outcome_range and is_given == [True, True, False]:
            low, high = self.outcome_range
            if not 0 < high - low < float("inf"):
                raise SettingError(
                    f"outcome_range must have a finite width above 0; got {self.outcome_range}."
                )
        elif is_given == [False, False, True] and hasattr(self.constants, "nuisance_error"):
            for name in ("lipschitz", "subgaussian"):
                validate_value(name, getattr(self.constants, name, None), NonnegativeAmount)
        else:
            raise SettingError(
                "The finite-sample bound needs constants, which are never guessed. Either state "
                "outcome_range (the least and greatest possible outcome) and min_propensity (a "
                "lower bound on the probability of each treatment level); or, in Python, give "
                "constants=Constants(lipschitz, subgaussian, nuisance_error): the influence "
                "function's Lipschitz constant in the nuisances, its sub-Gaussian variance, and a "
                "bound R(n, alpha) on the nuisances' error from n rows."
            )


def collect_keywords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a public function's `arguments`, its `locals()`, that are settings."""
    return {each.name: arguments[each.name] for each in fields(Settings) if each.name in arguments}


def drop_unset(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}
