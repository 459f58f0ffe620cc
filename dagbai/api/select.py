"""Selection of the formula with the least cost × variance."""

from collections.abc import Iterable

from dagbai.api.docstrings import document_parameters
from dagbai.api.inputs import ProgressCallback, adapt_callback, open_inputs
from dagbai.api.selection_result import (
    build_selection,
    build_selection_without_data,
)
from dagbai.costs import CostsLike
from dagbai.data.sources import SourceLike
from dagbai.estimators.custom import CustomArm
from dagbai.graph.io.load import GraphLike
from dagbai.inference.variance_bounds import Constants
from dagbai.parsing.files import FilePath
from dagbai.results.selection import Selection
from dagbai.settings import (
    ContrastLike,
    LearnerLike,
    NaValuesLike,
    Settings,
    collect_keywords,
)
from dagbai.validation import (
    reject_unknown_keywords,
)


@reject_unknown_keywords
@document_parameters
def select(
    graph: GraphLike,
    source: SourceLike | None = None,
    costs: CostsLike = None,
    *,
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
    effect_model: str = Settings.effect_model,
    kinds: Iterable[str] | None = None,
    require: Iterable[str] = Settings.require,
    forbid: Iterable[str] = Settings.forbid,
    extra_arms: Iterable[CustomArm] = Settings.extra_arms,
    epsilon: float = Settings.epsilon,
    delta: float = Settings.delta,
    absolute: bool = Settings.absolute,
    budget: float | None = None,
    algorithm: str = Settings.algorithm,
    bound: str = Settings.bound,
    batch: int | None = None,
    min_batch: int | None = None,
    max_batch: int | None = None,
    visits: int | None = None,
    learner: LearnerLike = Settings.learner,
    outcome_range: tuple[float, float] | None = None,
    min_propensity: float | None = None,
    constants: Constants | None = None,
    simulated: bool | None = None,
    seed: int = Settings.seed,
    table: str | None = None,
    query: str | None = None,
    id_column: str | None = None,
    na_values: NaValuesLike | None = None,
    encoding: str | None = None,
    costs_encoding: str | None = None,
    decimal: str | None = None,
    record: FilePath | None = None,
    progress: ProgressCallback | None = None,
) -> Selection:
    """Find the formula of least cost × variance, sampling as few subjects as possible.

    The pilot stops once its leader is, with probability `1 - delta`, within a factor
    `1 + epsilon` of the best arm; or when the rows or the `budget` run out.

    Parameters
    ----------
    progress : callable
        Called with a `Progress` after each batch.

    Returns
    -------
    Selection
        The arms in order, with the certificate or the regret bound.
    """
    keywords = collect_keywords(locals())
    inputs = open_inputs(graph, source, costs, keywords)
    if source is None:
        return build_selection_without_data(inputs.candidates, inputs.settings)
    if record is not None:
        return build_selection(inputs.record_pilot(record, adapt_callback(progress)))
    return build_selection(inputs.run_pilot(inputs.open_measurements(), adapt_callback(progress)))
