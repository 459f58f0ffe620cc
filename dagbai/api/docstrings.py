"""The descriptions of the parameters that several public functions share."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from dagbai.settings import Settings

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_PARAMETERS = {
    "graph": ("path or graph", "A graph file, or a graph of networkx, pydot or pgmpy."),
    "source": (
        "DataFrame, path, URL, list or callable",
        "One or more tables, or a function `source(n, columns)` that returns n new subjects.",
    ),
    "costs": ("mapping or path", "Prices. Without any, every subject costs 1."),
    "covariates": ("iterable of str", "A named formula's covariates; [] for no adjustment."),
    "mediators": ("iterable of str", "A named front-door formula's mediators."),
    "rows": ("int", "The number of subjects to sample from a callable or a simulator."),
    "progress": ("callable", "Called with a `Progress` after each batch."),
    "record": (
        "path",
        "A pilot file that stores every batch, and from which a later call resumes.",
    ),
    "se": ("float", "The standard error to reach."),
    "effect": ("float", "The effect to detect, with `power`."),
    "power": ("float", "The probability of detecting `effect`, between `alpha` and 1."),
    "alpha": ("float, default 0.05", "The level of the two-sided test."),
    "total_budget": ("float", "The most that the whole study may spend, in place of `budget`."),
    "level": ("float, default 0.95", "The confidence level of the interval."),
    "treatment": ("str", "The treatment node, if the graph does not mark it."),
    "outcome": ("str", "The outcome node, if the graph does not mark it."),
    "contrast": ("str, sequence or mapping", "'high vs low', one level, or each level's weight."),
    "event": ("str or number", "The event of a binary outcome."),
    "scale": (
        "{'difference', 'ratio', 'odds-ratio'}",
        "The scale of the effect. For a ratio, standard errors are of its logarithm.",
    ),
    "estimand": (
        "{'ate', 'att', 'atc', 'late'}",
        "The effect on all subjects, the treated, the untreated, or an instrument's compliers.",
    ),
    "instruments": ("iterable of str", "A named formula's instruments; in a race, those to use."),
    "cluster": ("str", "The column of clusters, such as clinics, or subjects with several rows."),
    "weights": ("str", "The column of sampling weights."),
    "horizon": ("float", "The time up to which a survival outcome is summarised."),
    "summary": (
        "{'risk', 'rmst'}, default 'risk'",
        "The risk, or the restricted mean survival time.",
    ),
    "effect_model": (
        "{'any', 'constant'}",
        "'constant' adds partially linear estimators and instruments.",
    ),
    "kinds": (
        "iterable of str",
        "Any of 'adjustment', 'frontdoor', 'frontdoor-adjusted' and 'instrument'.",
    ),
    "require": ("iterable of str", "Nodes that every formula must measure."),
    "forbid": ("iterable of str", "Nodes that no formula may measure."),
    "extra_arms": ("iterable of CustomArm", "The user's own estimators, to race with the others."),
    "epsilon": ("float", "The relative excess cost that a certificate tolerates."),
    "delta": ("float", "The probability of a wrong claim, between 0 and 0.5."),
    "absolute": ("bool", "Whether `epsilon` is an amount of cost × variance; not for the race."),
    "budget": ("float", "The most that the pilot may spend."),
    "algorithm": ("{'race', 'cs-lucb', 'cs-se', 'uniform'}", "The bandit algorithm."),
    "bound": ("{'asymptotic', 'clt', 'finite-sample'}", "The bound on each arm's variance."),
    "batch": ("int", "A fixed number of subjects in each batch, 20 or more."),
    "min_batch": ("int", "The least number of subjects in a batch."),
    "max_batch": ("int", "The greatest number of subjects in a batch."),
    "visits": ("int", "The greatest number of batches."),
    "learner": (
        "str, estimator, list or mapping",
        "'auto', 'linear', 'trees', or a scikit-learn regressor, classifier or pair of both. "
        "Several learners race as separate arms.",
    ),
    "outcome_range": ("(float, float)", "The outcome's range, for the finite-sample bound."),
    "min_propensity": ("float", "A lower bound on all propensities, for the finite-sample bound."),
    "constants": ("Constants", "The finite-sample bound's constants, in place of those two."),
    "simulated": (
        "bool",
        "Whether the source's subjects are simulated, so that the figures are reported as assumed. "
        "dagbai's own simulators and BIF models always are.",
    ),
    "correlations": (
        "DataFrame or path",
        "A correlation matrix over continuous nodes, in place of the `beta` of their edges.",
    ),
    "seed": ("int", "Orders a table's rows, and seeds simulators and learners."),
    "table": ("str", "A database's table, or a workbook's sheet."),
    "query": ("str", "An SQL query, in place of `table`."),
    "id_column": ("str", "The column of subject IDs."),
    "na_values": ("iterable or mapping", "Further cells that are missing, in all or by column."),
    "encoding": ("str", "The encoding of data files, if it is not UTF-8."),
    "costs_encoding": ("str", "The encoding of the price file, if it is not UTF-8."),
    "decimal": ("{'.', ','}", "The data's decimal mark, where the file does not settle it."),
}


def document_parameters(function: FunctionT) -> FunctionT:
    """Append the shared parameters to the Parameters section that ends before "Returns"."""
    docstring, entries = inspect.cleandoc(function.__doc__ or ""), []
    for name in inspect.signature(function).parameters:
        if name in _PARAMETERS and f"\n{name} : " not in docstring:
            annotation, description = _PARAMETERS[name]
            default = getattr(Settings, name, None)
            suffix = (
                "" if default in (None, ()) or name == "simulated" else f", default {default!r}"
            )
            entries.append(f"{name} : {annotation}{suffix}\n{textwrap.indent(description, '    ')}")
    function.__doc__ = docstring.replace("\n\nReturns\n", "\n".join(["", *entries, "\nReturns\n"]))
    return function
