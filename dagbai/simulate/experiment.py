"""Repeat seeded pilots on simulated populations, and score each against the true variances."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated, Any, NamedTuple

from joblib import Parallel, delayed, parallel_config
from msgspec import Meta

from dagbai.api.estimate_result import build_study
from dagbai.api.inputs import Inputs, adapt_callback
from dagbai.api.selection_result import build_selection
from dagbai.costs import CostsLike
from dagbai.exceptions import DagbaiError, SettingError
from dagbai.goals import Goal
from dagbai.graph.io.load import GraphLike
from dagbai.learners.registry import choose_learners
from dagbai.models.bounded import BoundedPopulation
from dagbai.models.registry import Population, population
from dagbai.results.selection import Progress
from dagbai.results.study import Study
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.study import StudyState
from dagbai.settings import ALGORITHMS, Settings
from dagbai.simulate.printed_bounds import build_printed_bound
from dagbai.threads import limit_threads
from dagbai.validation import PositiveInteger, validate_value

Row = dict[str, Any]

STUDY, GRAPH_FAMILY = "study", "assumed"
_QUESTION_KEYWORDS = ("cluster", "horizon", "effect_model")
MAX_PATHS = 8  # the true variance is computed for each of 2ᴹ + 1 arms
PathCount = Annotated[
    int, Meta(ge=1, le=MAX_PATHS, description=f"an integer from 1 to {MAX_PATHS}")
]


class RunResult(NamedTuple):
    """One run's row of runs.csv and, if `trace` is set, its rows of bounds.csv."""

    run: Row
    bounds: list[Row]


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """A simulation study that runs every algorithm repeatedly on populations of one family.

    Parameters
    ----------
    family : {"linear", "nonlinear", "bounded"}, default "linear"
        The family of populations; see `population`.
    graph : path or graph, optional
        A graph with coefficients, in place of `family` and `paths`. Each population has its own
        random values within the graph's ranges.
    costs, horizon : as in `plan`
        The prices of `graph`, and the time for its survival outcome.
    paths : sequence of int, default (3,)
        The numbers of back-door paths, each from 1 to 8.
    populations : int, default 10
        The number of populations for each number of paths.
    runs : int, default 5
        The number of runs of each algorithm on each population.
    algorithms : sequence of str, default all; for a graph, "race"
        Any of "race", "cs-lucb", "cs-se" and "uniform"; with `subjects`, also "study".
    subjects : int, optional
        Compare whole studies, to the standard error that the best arm gives on so many subjects.
        "study" is `run_study`. Any other algorithm is followed by a separate main study with its
        chosen arm, which is charged for the subjects that its true variance needs.
    bound : {"clt", "asymptotic", "finite-sample"}, default "clt"
        The confidence bound. The race always uses the asymptotic bound.
    printed : bool, default False
        Whether to use the widths as printed in the paper. Does not apply to the race.
    epsilon : float, default 0.05
        The tolerated excess cost × variance.
    delta : float, default 0.1
        The tolerated error probability.
    absolute : bool, default False
        Whether `epsilon` is in units of cost × variance. Does not apply to the race.
    batch : int, optional
        A fixed number of rows per batch. By default, batches grow.
    budget : float, default 20,000,000
        The maximum cost of each run.
    learner : str, optional
        The nuisance learner. By default "auto" for a graph, "trees" for the nonlinear family, and
        otherwise "linear".
    seed : int, default 0
        The number of the first population, and the seed of each pilot.
    trace : bool, default False
        Whether to record the confidence bounds after each batch.
    """

    family: str = "linear"
    graph: GraphLike = None
    costs: CostsLike = None
    horizon: float | None = None
    paths: Sequence[int] = (3,)
    populations: int = 10
    runs: int = 5
    algorithms: Sequence[str] = ALGORITHMS
    subjects: int | None = None
    bound: str = "clt"
    printed: bool = False
    epsilon: float = 0.05
    delta: float = 0.1
    absolute: bool = False
    batch: int | None = None
    budget: float = 20_000_000
    learner: str | None = None
    seed: int = 0
    trace: bool = False

    def __post_init__(self) -> None:
        validate_value("populations", self.populations, PositiveInteger)
        validate_value("runs", self.runs, PositiveInteger)
        if self.graph is None and (self.costs is not None or self.horizon is not None):
            raise SettingError("costs and horizon need graph. A family has its own prices.")
        if self.graph is not None:
            object.__setattr__(self, "family", GRAPH_FAMILY)
            object.__setattr__(self, "paths", (1,))
            if self.algorithms is ALGORITHMS:
                object.__setattr__(
                    self, "algorithms", (STUDY, "race") if self.subjects else ("race",)
                )
        for paths in self.paths:
            validate_value("paths", paths, PathCount)
        if self.bound == "finite-sample" and self.family != "bounded":
            raise SettingError(
                f"The finite-sample bound's constants do not exist in the {self.family} family, "
                "whose weights are unbounded. Use the family 'bounded', or another bound."
            )
        if self.subjects is not None:
            validate_value("subjects", self.subjects, PositiveInteger)
            if self.algorithms is ALGORITHMS:
                object.__setattr__(self, "algorithms", (STUDY, *ALGORITHMS))
        if STUDY in self.algorithms and (self.subjects is None or self.trace):
            raise SettingError(
                f"The algorithm {STUDY!r} requires subjects, and has no bounds to trace; got "
                f"subjects={self.subjects} and trace={self.trace}."
            )
        for algorithm in self.algorithms:
            choose_learners(self.build_settings(algorithm).learner, self.seed)  # validates both

    def __len__(self) -> int:
        return len(self.paths) * self.populations * self.runs * len(self.algorithms)

    def build_settings(self, algorithm: str) -> Settings:
        """Return the settings of every run of `algorithm`."""
        learner = self.learner or {"nonlinear": "trees", GRAPH_FAMILY: "auto"}.get(
            self.family, "linear"
        )
        options: Row = {"algorithm": algorithm, "learner": learner, "seed": self.seed}
        options |= {k: getattr(self, k) for k in ("epsilon", "delta", "budget", "batch")}
        if algorithm == STUDY:
            return Settings(learner=learner, seed=self.seed, batch=self.batch)
        if algorithm == "race":
            return Settings(**options)
        if self.bound == "finite-sample":
            options |= {
                k: getattr(BoundedPopulation, k) for k in ("outcome_range", "min_propensity")
            }
        return Settings(bound=self.bound, absolute=self.absolute, **options)

    def run(self, jobs: int = 1, scheduler: str | None = None) -> Iterator[RunResult]:
        """Run the pilots, and yield their results in a fixed order.

        Parameters
        ----------
        jobs : int, default 1
            The number of worker processes, or -1 for one per core.
        scheduler : str, optional
            The address of a Dask scheduler, to use in place of local processes.

        Yields
        ------
        RunResult
            Only its "seconds" value depends on `jobs` and `scheduler`.
        """
        if jobs != -1:
            job_count = Annotated[int, Meta(ge=1, description="1 or more, or -1 for every core")]
            validate_value("jobs", jobs, job_count)
        keys = list(product(self.paths, range(self.seed, self.seed + self.populations)))
        with ExitStack() as stack:
            if scheduler:
                stack.enter_context(_connect_dask(scheduler))
                stack.enter_context(parallel_config("dask"))
            parallel = Parallel(
                -1 if scheduler else jobs, return_as="generator", pre_dispatch="8*n_jobs"
            )
            models = list(parallel(delayed(self._build_population)(*key) for key in keys))
            runs = product(zip(keys, models, strict=True), range(self.runs), self.algorithms)
            yield from parallel(
                delayed(self._run_once)(*key, model, run_index, algorithm)
                for (key, model), run_index, algorithm in runs
            )

    def _build_population(self, paths: int, number: int) -> Population:
        """Return a population with its `losses` cached, so that runs do not recompute them."""
        with limit_threads():
            if self.graph is not None:
                from dagbai.simulate.graph_population import GraphPopulation

                settings = Settings(horizon=self.horizon)
                return GraphPopulation(self.graph, self.costs, settings, number)
            model = population(self.family, paths, number)
            _ = model.losses
        return model

    def _run_once(
        self, paths: int, number: int, model: Population, run_index: int, algorithm: str
    ) -> RunResult:
        settings, history = self.build_settings(algorithm), list[Progress]()
        key = {"paths": paths, "population": number, "run": run_index, "algorithm": algorithm}
        best = min(model.losses, key=model.losses.__getitem__)
        target_se = math.sqrt(model.variance(best) / (self.subjects or 1))
        goal = Goal(se=target_se, budget=self.budget) if algorithm == STUDY else None
        question = {name: getattr(model.settings, name) for name in _QUESTION_KEYWORDS}
        settings = replace(settings, kinds=model.kinds, goal=goal, **question)
        source = model.source([number, paths, run_index + 1])
        inputs = Inputs(
            settings, CandidateSet.from_graph(model.graph, model.prices, settings), source
        )
        is_printed = self.printed and algorithm not in ("race", STUDY)
        bound = build_printed_bound(settings) if is_printed else None
        callback = adapt_callback(history.append if self.trace else None)
        start_time = time.process_time()
        state = inputs.run_pilot(inputs.open_measurements(), callback, bound=bound)
        result = build_study(state) if isinstance(state, StudyState) else build_selection(state)
        seconds, regret = time.process_time() - start_time, model.regret(result.best)
        if isinstance(result, Study):
            bound_name, is_capped = "none", result.stop != "goal"
            regret_bound = claimed_regret = math.inf
        else:
            bound_name = f"{settings.bound} as printed" if is_printed else settings.bound
            is_capped, regret_bound = not result.certified, result.regret_bound
            tolerance = self.epsilon / (model.losses[best] if settings.absolute else 1)
            claimed_regret = regret_bound if is_capped else min(regret_bound, tolerance)
        row = {
            "family": self.family,
            **key,
            "bound": bound_name,
            "formulas": len(model.losses),
            "rows": result.rows,
            "spent": result.spent,
            "capped": is_capped,
            "chosen": str(result.best),
            "regret": regret,
            "regret_bound": regret_bound,
            "wrong": regret > claimed_regret + 1e-9,
            "seconds": round(seconds, 3),
        }
        if self.subjects:
            main_study = 0 if goal else 1 + regret
            row["cost_ratio"] = result.spent / (self.subjects * best.cost) + main_study
        return RunResult(row, [key | step for step in _iter_bounds(history, model)])


def _iter_bounds(history: list[Progress], model: Population) -> Iterator[Row]:
    """Yield bounds on cost × variance or, for the race, on its ratio to the leader's."""
    for progress in history:
        for arm in progress.arms:
            if arm.variance is None:
                continue
            bounds = [arm.ratio, arm.low, arm.high]
            if arm.variance_low is not None and arm.variance_high is not None:
                bounds = [arm.cost * v for v in (arm.variance, arm.variance_low, arm.variance_high)]
            yield {
                "rows": progress.rows,
                "spent": progress.spent,
                "arm": ", ".join(sorted(arm.nodes)),
                "arm_rows": arm.rows,
                "truth": arm.cost * model.variance(arm),
                **dict(zip(("estimate", "low", "high"), bounds, strict=True)),
            }


def _connect_dask(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise DagbaiError(
            "scheduler requires Dask. Install dagbai with its 'dask' extra."
        ) from None
    try:
        return Client(address, timeout=10)
    except (OSError, ValueError):
        raise SettingError(
            f"Cannot connect to Dask at scheduler={address!r}. Check the address."
        ) from None
