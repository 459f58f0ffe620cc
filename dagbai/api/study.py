"""A whole study, run adaptively to its goal."""

from collections.abc import Callable, Iterable

from dagbai.api.docstrings import document_parameters
from dagbai.api.estimate_result import build_study, build_study_progress
from dagbai.api.inputs import adapt_callback, open_inputs
from dagbai.costs import CostsLike
from dagbai.data.sources import SourceLike
from dagbai.estimators.custom import CustomArm
from dagbai.exceptions import SettingError
from dagbai.goals import DEFAULT_ALPHA, Goal
from dagbai.graph.io.load import GraphLike
from dagbai.parsing.files import FilePath
from dagbai.results.study import Study, StudyProgress
from dagbai.sequential.study import StudyState
from dagbai.settings import (
    DEFAULT_LEVEL,
    ContrastLike,
    LearnerLike,
    NaValuesLike,
    collect_keywords,
)
from dagbai.validation import Probability, reject_unknown_keywords, validate_value


@reject_unknown_keywords
@document_parameters
def run_study(
    graph: GraphLike,
    source: SourceLike,
    costs: CostsLike = None,
    *,
    se: float | None = None,
    budget: float | None = None,
    effect: float | None = None,
    power: float | None = None,
    alpha: float = DEFAULT_ALPHA,
    level: float = DEFAULT_LEVEL,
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
    batch: int | None = None,
    min_batch: int | None = None,
    max_batch: int | None = None,
    visits: int | None = None,
    learner: LearnerLike = None,
    simulated: bool | None = None,
    seed: int | None = None,
    table: str | None = None,
    query: str | None = None,
    id_column: str | None = None,
    na_values: NaValuesLike | None = None,
    encoding: str | None = None,
    costs_encoding: str | None = None,
    decimal: str | None = None,
    record: FilePath | None = None,
    progress: Callable[[StudyProgress], None] | None = None,
) -> Study:
    """Buy batches until the estimate from all of them reaches a standard error, power or budget.

    A column is measured only while that is expected to lower the study's total cost. A table is
    replayed, as if its rows were bought in random order. None stands for a default.

    Parameters
    ----------
    budget : float
        The most that the study may spend. Without another goal, it is spent.
    progress : callable
        Called with a `StudyProgress` after each batch.

    Returns
    -------
    Study
        The pooled effect with its interval, the spending, and each batch.
    """
    keywords = collect_keywords(locals()) | {"budget": None}
    keywords["goal"] = Goal(se=se, budget=budget, effect=effect, power=power, alpha=alpha)
    level = validate_value("level", level, Probability)
    if source is None:
        raise SettingError("source is required; got None. Give a function or a table.")
    inputs = open_inputs(graph, source, costs, keywords)
    callback = adapt_callback(progress, build_study_progress)
    if record is None:
        state = inputs.run_pilot(inputs.open_measurements(), callback)
    else:
        state = inputs.record_pilot(record, callback)
    assert isinstance(state, StudyState)
    return build_study(state, level)
