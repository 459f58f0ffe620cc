"""What is asked of a graph, as far as it changes which formulas are valid or worth racing."""

from dataclasses import dataclass

from dagbai.exceptions import SettingError
from dagbai.validation import validate_choice

ESTIMAND_NAMES = ("ate", "att", "atc", "late")
EFFECT_MODELS = ("any", "constant")


@dataclass(frozen=True, kw_only=True)
class Question:
    estimand: str = "ate"
    effect_model: str = "any"
    instruments: frozenset[str] = frozenset()
    """The only nodes that may serve as instruments; by default, any."""
    cluster: str | None = None
    weights: str | None = None
    sampling_probability: str | None = None
    repeated_id_column: str | None = None
    unavailable_nodes: frozenset[str] = frozenset()
    """Nodes without a price or a column, which no formula that is merely optional may use."""

    def __post_init__(self) -> None:
        validate_choice("estimand", self.estimand, ESTIMAND_NAMES)
        validate_choice("effect_model", self.effect_model, EFFECT_MODELS)
        for name in ("cluster", "weights", "sampling_probability"):
            if not isinstance(column := getattr(self, name), str | None) or column == "":
                raise SettingError(f"{name} must be the name of a column; got {column!r}.")
        if self.cluster and self.cluster == self.weights:
            raise SettingError(f"cluster and weights are both {self.cluster!r}. Name two columns.")
        if self.effect_model == "constant" and self.estimand != "ate":
            raise SettingError(
                f"effect_model='constant' makes estimand={self.estimand!r} equal to the average "
                "effect. Omit one."
            )

    @property
    def allows_instruments(self) -> bool:
        """Whether an instrument identifies the estimand."""
        return self.estimand == "late" or self.effect_model == "constant"

    @property
    def has_complex_design(self) -> bool:
        return bool(self.cluster or self.weights)

    @property
    def allows_dominance(self) -> bool:
        """Whether the graph orders some adjustment sets' variances, whatever the population.

        With clusters, weights or a partially linear estimator, even a cause of the treatment alone
        can lower the variance.
        """
        return not self.has_complex_design and self.effect_model != "constant"

    @property
    def has_optional_formulas(self) -> bool:
        """Whether formulas race that the average effect of independent subjects does not need."""
        return self.allows_instruments or self.has_complex_design

    @property
    def design_columns(self) -> list[str]:
        """The columns that every subject has, although they need not be nodes."""
        names = self.repeated_id_column, self.cluster, self.weights, self.sampling_probability
        return list(dict.fromkeys(filter(None, names)))


AVERAGE_EFFECT = Question()
