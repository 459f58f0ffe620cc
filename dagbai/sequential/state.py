"""A pilot in progress: what was measured, and what the bandit concludes from it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from dagbai.arms.arm import Arm
from dagbai.arrays import Ints
from dagbai.bandits.base import BanditRequest, Ranking
from dagbai.bandits.value_of_information import estimate_rows_to_certify
from dagbai.diagnostics.base import AssumptionViolation
from dagbai.diagnostics.follow_up import find_censoring_predictors
from dagbai.diagnostics.missingness import find_response_predictors
from dagbai.exceptions import DataError, InsufficientDataError, SettingError
from dagbai.graph.dag import EMPTY_NODES, Nodes
from dagbai.inference.variance_bounds import VarianceBound
from dagbai.sequential.algorithms import Algorithm, build_algorithm
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.evaluation import ArmEvaluation
from dagbai.sequential.ledger import Batch, Ledger, concatenate_ranges
from dagbai.sequential.measurements import MAX_ROW_COUNT, Measurements
from dagbai.settings import Settings

DEFAULT_EXPECTED_ROW_COUNT = 3_000  # for sizing visits, before any row is available
MAX_ROWS_WITHOUT_ESTIMATE = 5_000
MIN_AFFORDABLE_COUNT = 20
MIN_EXISTING_ROW_COUNT = 30_000  # of a table, every arm is fitted on so many rows, or on all
FIRST_SEARCH_ROW_COUNT = 500  # a search moves on smaller batches first, each thrice the last


class PilotState:
    """Mediates between a bandit and the measurements, within the budget and the other limits."""

    def __init__(
        self,
        candidates: CandidateSet,
        measurements: Measurements,
        settings: Settings,
        max_row_count: int = MAX_ROW_COUNT,
        bound: VarianceBound | None = None,
    ) -> None:
        self.candidates, self.measurements, self.settings = candidates, measurements, settings
        self._bound = bound
        self.ledger, self._max_row_count = Ledger(settings.spending_limit), max_row_count
        self.stop_reason: str | None = None
        """Why the pilot is over, once `request_batch` has found that it is."""
        self.missing_counts: Counter[str] = Counter()
        self.history: list[tuple[int, float, Ranking | None]] = []
        """The row count, the spending and the ranking after each batch."""
        self.is_existing_data = measurements.is_table and settings.treats_table_as_existing_data
        """Whether the rows are at hand, so that there is no reason to use few of them."""
        if measurements.table_nodes:
            row_count = int(min(measurements.source.remaining_count, MIN_EXISTING_ROW_COUNT))
            self._update_response_predictors(measurements.table_nodes, np.arange(row_count))
        self._start_bandit()

    def request_batch(self) -> Batch | None:
        """Return the next batch to measure, or None after setting `stop_reason`."""
        request, ledger = self._choose_request(), self.ledger
        if isinstance(request, str):
            self.stop_reason = request
            return None
        nodes = self.measurements.auxiliary_nodes.union(*(arm.nodes for arm in request.arms))
        unit_cost = self.candidates.space.prices.compute_unit_cost(nodes)
        affordable_count = ledger.count_affordable(unit_cost)
        if not ledger.row_count and affordable_count < MIN_AFFORDABLE_COUNT:
            raise SettingError(
                f"The budget of {ledger.budget:,g} buys {affordable_count} subjects at "
                f"{unit_cost:,g} each, too few to estimate a variance. The first batch costs "
                f"{request.row_count * unit_cost:,g}."
            )
        limits = {
            "rows": self.measurements.source.remaining_count,
            "budget": affordable_count,
            "visits": math.inf if self._count_remaining_visits() else 0,
            "limit": 0 if self._is_stalled() else self._max_row_count - ledger.row_count,
        }
        row_count = int(min(request.row_count, *limits.values()))
        if row_count <= 0:
            self.stop_reason = min(limits, key=limits.__getitem__)
            return None
        return Batch(row_count, nodes, unit_cost, request.arms)

    def add_batch(self, batch: Batch) -> None:
        """Sample a batch's subjects from the source, and update the bandit."""
        arms = self._infer_arms(batch) if batch.arms is None else batch.arms
        known_incomplete = set(self.missing_counts)
        self._measure_batch(replace(batch, arms=arms))
        is_incomplete = self.missing_counts or self.measurements.dag.has_survival_outcome
        if (
            is_incomplete
            and not self.measurements.is_table
            and self._update_response_predictors(
                batch.nodes, self.ledger.find_subjects(batch.nodes)
            )
        ):
            self._restart_bandit()  # every arm's price and estimator have changed
        else:
            if (self.missing_counts.keys() - known_incomplete) & batch.nodes:
                self._add_candidates()
            self._evaluate_arms(arms, batch.row_count)
        self._refit_stale_arms()
        self.history.append((self.ledger.row_count, self.ledger.spent, self.bandit.get_ranking()))

    def raise_base_price(self, amount: float) -> None:
        """Add to every subject's price, and rank the arms again on the rows at hand."""
        prices = self.candidates.space.prices
        self.candidates.set_prices(prices.with_base(prices.base + amount))
        self.stop_reason = None
        self._restart_bandit()
        self._refit_stale_arms()
        self.history = [(self.ledger.row_count, self.ledger.spent, self.bandit.get_ranking())]

    def extend_arm(self, arm: Arm, row_count: int) -> bool:
        """After the race, measure one arm on more subjects. Return whether the limits allow any."""
        remaining_count = self._max_row_count - self.ledger.row_count
        row_count = min(row_count, self.ledger.count_affordable(arm.cost), remaining_count)
        if row_count > 0:
            self._measure_batch(
                Batch(row_count, arm.nodes | self.measurements.auxiliary_nodes, arm.cost, ())
            )
        return row_count > 0

    def finalize_ranking(self) -> Ranking:
        """Return the ranking, or raise DataError if no arm is usable.

        If the pilot is over, first exclude each open or unranked arm that has a violation.
        """
        ranking = self.bandit.get_ranking()
        ranks = ranking.ranks if ranking else {}
        for arm, evaluation in self.evaluations.items() if self.stop_reason else ():
            is_open = arm not in ranks or ranks[arm].status == "open"
            if evaluation.violation and is_open and arm not in self.exclusion_reasons:
                self._exclude_arm(arm, evaluation.violation)
        if ranking := self.bandit.get_ranking():
            return ranking
        for arm, evaluation in self.evaluations.items():
            if evaluation.insufficient_data_reason and arm not in self.exclusion_reasons:
                raise DataError(evaluation.insufficient_data_reason)
        if not self.exclusion_reasons:
            reasons = (e.violation.reason for e in self.evaluations.values() if e.violation)
            raise DataError(f"No formula can be used so far: {next(reasons, 'too few rows')}.")
        causes = "; ".join(list(dict.fromkeys(self.exclusion_reasons.values()))[:3])
        raise DataError(f"No formula can be used on these rows: {causes}. {self._remedy}")

    def _choose_request(self) -> BanditRequest | str:
        """Return the next batch before the limits on rows and spending, or why there is none."""
        request = self._refit_stale_arms()
        request = self._request_existing_rows() or request
        if request is None or not request.arms:
            return "certified" if self.bandit.arms else "unusable"
        return replace(request, row_count=int(self._adjust_batch_size(request.row_count)))

    def _is_stalled(self) -> bool:
        has_evidence = any(evaluation.evidence for evaluation in self.evaluations.values())
        return self.ledger.row_count > MAX_ROWS_WITHOUT_ESTIMATE and not has_evidence

    def _build_algorithm(self) -> Algorithm:
        return build_algorithm(self.settings, self.candidates, self._bound)

    def _start_bandit(self) -> None:
        self.bandit, self._evaluator = self._build_algorithm()
        self.evaluations: dict[Arm, ArmEvaluation[Any]] = {}
        self.exclusion_reasons: dict[Arm, str] = {}
        self.has_searched_families = False
        self._evaluated_ranges: dict[Arm, tuple[range, ...]] = {}
        self._added_arms: set[Arm] = set()
        self._add_candidates()

    def _restart_bandit(self) -> None:
        self._start_bandit()
        self._evaluate_arms(self.bandit.arms, self.ledger.row_count)

    def _request_existing_rows(self) -> BanditRequest | None:
        """Request a table's first rows for every arm, whether or not the bandit needs them."""
        row_count = self.ledger.row_count
        count = min(self.measurements.source.remaining_count, MIN_EXISTING_ROW_COUNT - row_count)
        if not self.is_existing_data or min(count, self._max_row_count - row_count) <= 0:
            return None
        step = max(2 * row_count, FIRST_SEARCH_ROW_COUNT)
        if self.has_searched_families and count > 2 * step:  # a remainder would refit every arm
            count = step
        return BanditRequest(int(count), tuple(sorted(self.bandit.arms, key=lambda a: a.sort_key)))

    def _update_response_predictors(self, nodes: Nodes, subjects: Ints) -> bool:
        """Test which of `nodes` predict missing or censored values; return whether arms need more.

        If a node of every arm is incomplete, every arm pays for its predictors. Otherwise an arm
        that has the node but not its predictors is excluded.
        """
        measurements, dag = self.measurements, self.measurements.dag
        common_nodes = self.candidates.find_common_nodes() | {dag.treatment, dag.outcome}
        auxiliary_nodes = measurements.auxiliary_nodes
        with suppress(InsufficientDataError):
            sample = measurements.build_sample(subjects)
            for node in sorted(measurements.count_missing(nodes & self.candidates.nodes, subjects)):
                given = (common_nodes | auxiliary_nodes) & (nodes | {dag.treatment, dag.outcome})
                related = dag.find_connected_nodes([dag.outcome], {dag.treatment})
                if node != dag.outcome:
                    related |= dag.find_connected_nodes([node], EMPTY_NODES)
                others = (nodes & related) - given
                predictors = find_response_predictors(sample, node, given - {node}, others - {node})
                known = measurements.response_predictors.get(node, EMPTY_NODES)
                measurements.response_predictors[node] = known | predictors
                if node in common_nodes:
                    auxiliary_nodes |= predictors
            given = (common_nodes | auxiliary_nodes) & (nodes | {dag.treatment})
            others = nodes & dag.find_connected_nodes([dag.outcome], {dag.treatment}) - given
            others -= dag.find_descendants([dag.outcome])
            auxiliary_nodes |= find_censoring_predictors(sample, given, others)
        if auxiliary_nodes == measurements.auxiliary_nodes:
            return False
        measurements.auxiliary_nodes = auxiliary_nodes
        self.candidates.set_prices(
            self.candidates.space.prices.with_mandatory_nodes(auxiliary_nodes)
        )
        return True

    def _infer_arms(self, batch: Batch) -> tuple[Arm, ...]:
        """Return the arms that a stored batch serves. It need not answer the current request."""
        request, nodes = self._refit_stale_arms(), batch.nodes
        ranking = self.bandit.get_ranking() if batch.is_continuation and not request else None
        if ranking:  # no arm needs the rows, so only the leading ones are fitted on them
            arms = sorted(ranking.ranks, key=lambda arm: ranking.ranks[arm].ratio or math.inf)
            leaders = [arm for arm in dict.fromkeys([ranking.best, *arms]) if arm.nodes <= nodes]
            return tuple(leaders[: 1 if ranking.certified else 2])
        covered = sorted(
            (a for a in self.bandit.arms if a.nodes <= nodes), key=lambda a: a.sort_key
        )
        if self._evaluator.shares_subjects:
            return request.arms if request else tuple(covered)
        if request and set(request.arms) <= set(covered):
            return request.arms
        # Late rows go to the arm that they were measured for.
        earlier = (each.arms for _, each in self.ledger.entries[::-1] if each.nodes == nodes)
        return tuple(arm for arm in next(earlier, None) or () if arm in covered)

    def _measure_batch(self, batch: Batch) -> None:
        self.measurements.sample_subjects(batch.row_count, batch.nodes)
        subjects = self.ledger.record_batch(batch)
        self.missing_counts += self.measurements.count_missing(batch.nodes, subjects)

    def _count_remaining_visits(self) -> float:
        return max((self.settings.visits or math.inf) - self.ledger.count_requests(), 0)

    def _adjust_batch_size(self, row_count: int) -> float:
        """Apply the limits on batches. With few visits, each covers a share of the likely need."""
        settings, current_count = self.settings, self.ledger.row_count
        visit_count = self._count_remaining_visits()
        if 0 < visit_count < math.inf:
            ranking = self.bandit.get_ranking()
            forecast = estimate_rows_to_certify(ranking, settings.epsilon) if ranking else None
            further = (
                forecast[1] if forecast else max(DEFAULT_EXPECTED_ROW_COUNT, 3 * current_count)
            )
            start = max(current_count, row_count)
            target = start * ((current_count + further) / start) ** (1 / visit_count)
            row_count = max(row_count, math.ceil(target) - current_count)
        return min(max(row_count, settings.min_batch or 1), settings.max_batch or math.inf)

    def _refit_stale_arms(self) -> BanditRequest | None:
        """Do every refit that needs no new rows, and return the bandit's next request."""
        while (request := self.bandit.ask()) and not request.row_count:
            self._evaluate_arms(request.arms, 0)
        return request

    def _add_candidates(self) -> None:
        """Add the frontier's arms. Missing values in a node restore the arms that it dominated."""
        arms, families = self.candidates.list_candidates(self.missing_counts)
        for arm in arms:
            if arm not in self._added_arms and arm not in self.exclusion_reasons:
                self._added_arms.add(arm)
                self.bandit.add_arm(arm)
        for family in families:
            self.has_searched_families = True
            self.bandit.add_family(family)

    def _evaluate_arms(self, arms: Iterable[Arm], new_row_count: int) -> None:
        """Refit the arms that have new rows, those with the same rows together."""
        arms = sorted(arms, key=lambda arm: arm.sort_key) if isinstance(arms, Set) else list(arms)
        groups: dict[tuple[range, ...], list[Arm]] = defaultdict(list)
        for arm in arms:
            ranges = self._find_ranges(arm)
            if ranges != self._evaluated_ranges.get(arm, ()):
                groups[ranges].append(arm)
                self._evaluated_ranges[arm] = ranges
        for ranges, group in groups.items():
            subjects = concatenate_ranges(ranges)
            evaluations = self._evaluator.evaluate_arms(self.measurements, subjects, group)
            self.evaluations.update(zip(group, evaluations, strict=True))
        for arm in arms:
            violation = self.evaluations.setdefault(arm, ArmEvaluation()).violation
            if violation and violation.is_conclusive:
                self._exclude_arm(arm, violation)
        usable = (arm for arm in arms if arm not in self.exclusion_reasons)
        self.bandit.tell(new_row_count, {arm: self.evaluations[arm].evidence for arm in usable})
        for arm in self.evaluations.keys() - self.bandit.arms:
            del self.evaluations[arm]
            self._evaluated_ranges.pop(arm, None)

    def _find_ranges(self, arm: Arm) -> tuple[range, ...]:
        entries, nodes = self.ledger.entries, arm.nodes | self.measurements.auxiliary_nodes
        if self._evaluator.shares_subjects:
            return tuple(subjects for subjects, batch in entries if nodes <= batch.nodes)
        key = arm.formula, arm.estimator
        return tuple(
            subjects
            for subjects, batch in entries
            if nodes <= batch.nodes and key in [(a.formula, a.estimator) for a in batch.arms or ()]
        )

    def _exclude_arm(self, arm: Arm, violation: AssumptionViolation) -> None:
        self.exclusion_reasons[arm], self._remedy = violation.reason, violation.remedy
        self.bandit.remove_arm(arm)
