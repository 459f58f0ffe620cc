"""Planning of a study, from data or from the coefficients on a graph."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

from dagbai.api.docstrings import document_parameters
from dagbai.api.inputs import ProgressCallback, is_pilot_file, open_inputs
from dagbai.api.pilot import Pilot
from dagbai.api.pilot_plan import plan_from_data
from dagbai.costs import CostsLike
from dagbai.data.sources import SourceLike
from dagbai.estimators.custom import CustomArm
from dagbai.exceptions import SettingError
from dagbai.goals import DEFAULT_ALPHA, Goal
from dagbai.graph.io.load import GraphLike
from dagbai.inference.variance_bounds import Constants
from dagbai.models.correlations import CorrelationsLike
from dagbai.results.plan import Plan
from dagbai.settings import (
    ContrastLike,
    LearnerLike,
    NaValuesLike,
    collect_keywords,
)
from dagbai.validation import (
    NonnegativeAmount,
    reject_unknown_keywords,
    validate_value,
)

_PhaseCount = Annotated[int, Meta(ge=1, le=2, description="1 or 2")]


@reject_unknown_keywords
@document_parameters
def plan(
    graph: GraphLike | Pilot,
    source: SourceLike | Pilot | None = None,
    costs: CostsLike = None,
    *,
    se: float | None = None,
    budget: float | None = None,
    effect: float | None = None,
    power: float | None = None,
    alpha: float = DEFAULT_ALPHA,
    rows: int | None = None,
    pilot_budget: float | None = None,
    cluster_cost: float | None = None,
    phases: int = 1,
    correlations: CorrelationsLike = None,
    progress: ProgressCallback | None = None,
    treatment: str | None = None,
    outcome: str | None = None,
    contrast: ContrastLike | None = None,
    event: object = None,
    scale: str | None = None,
    estimand: str | None = None,
    instruments: Iterable[str] | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    horizon: float | None = None,
    summary: str | None = None,
    effect_model: str | None = None,
    kinds: Iterable[str] | None = None,
    require: Iterable[str] | None = None,
    forbid: Iterable[str] | None = None,
    extra_arms: Iterable[CustomArm] | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    absolute: bool | None = None,
    algorithm: str | None = None,
    bound: str | None = None,
    batch: int | None = None,
    min_batch: int | None = None,
    max_batch: int | None = None,
    visits: int | None = None,
    learner: LearnerLike = None,
    outcome_range: tuple[float, float] | None = None,
    min_propensity: float | None = None,
    constants: Constants | None = None,
    simulated: bool | None = None,
    seed: int | None = None,
    table: str | None = None,
    query: str | None = None,
    id_column: str | None = None,
    na_values: NaValuesLike | None = None,
    encoding: str | None = None,
    costs_encoding: str | None = None,
    decimal: str | None = None,
) -> Plan:
    """Size the main study: for a standard error `se`, a `budget`, or an `effect` and a `power`.

    A pilot file may stand for the graph and the source; its subjects then count towards the goal.
    A table is used whole for the chosen arm.
    A callable is sampled for `rows` subjects, or else until the variance is known to about 10%.
    Without a source, the figures are assumed from the graph's `prevalence`, `sd`, `beta` and
    `odds_ratio`, which `write_template` lists. None stands for a default.

    Parameters
    ----------
    budget : float
        The main study's budget.
    effect : float
        The effect to detect on `scale`, with `power`. For a binary outcome, from the risk under
        the reference level. Without data, the model's own effect by default.
    power : float
        The probability of detecting `effect`, between `alpha` and 1, averaged over the
        uncertainty of the pilot's variance.
    pilot_budget : float
        The most that the pilot may spend.
    cluster_cost : float
        The price of each cluster, beside that of its subjects. Clusters keep their mean size.
    phases : {1, 2}, default 1
        With 2, some variables may be measured on a subsample. A callable then needs `rows`, all of
        which have every priced node.

    Returns
    -------
    Plan
        The formula, the number of subjects and their cost, beside the alternatives.
    """
    keywords = collect_keywords(locals()) | {"budget": pilot_budget}
    phases = validate_value("phases", phases, _PhaseCount)
    if cluster_cost is not None:
        cluster_cost = validate_value("cluster_cost", cluster_cost, NonnegativeAmount)
    has_data = source is not None or is_pilot_file(graph)
    # Without data, a power alone is for the model's effect, which replaces this placeholder.
    is_effect_implied = not has_data and power is not None and effect is None
    if has_data and power is not None and effect is None:
        raise SettingError(
            f"With data, power={power} needs effect. The second argument of plan is the data; "
            "prices go in costs."
        )
    effect = 2.0 if is_effect_implied else effect
    goal = Goal(se=se, budget=budget, effect=effect, power=power, alpha=alpha)
    if budget is not None and goal.has_precision_target:
        other = "se" if se is not None else "effect, power"
        raise SettingError(f"A plan needs one goal; got budget and {other}. Omit one.")
    if not has_data:
        from dagbai.api.assumed_plan import AssumedPlanner  # SciPy's import takes 0.7 s

        keywords |= {"budget": None, "pilot_budget": pilot_budget, "rows": rows}
        planner = AssumedPlanner(graph, costs, correlations, keywords, cluster_cost)
        return planner.build_plan(goal, phases, is_effect_implied)
    if correlations is not None:
        raise SettingError("correlations stands in for data, but there are data too. Omit one.")
    inputs = open_inputs(graph, source, costs, keywords, pilot_conflicts={"rows": rows})
    return plan_from_data(inputs, goal, phases, cluster_cost, rows, progress)
