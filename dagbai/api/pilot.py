"""A pilot that a coordinator runs by hand: ask, collect, tell."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import Enum
from pathlib import Path

import pandas as pd

from dagbai.api.docstrings import document_parameters
from dagbai.api.estimate_result import build_study, build_study_progress
from dagbai.api.pilot_goal import GOAL_KEYWORDS, apply_keywords
from dagbai.api.selection_result import (
    build_selection,
)
from dagbai.bandits.value_of_information import (
    compute_break_even_budget,
    estimate_rows_to_certify,
    find_best_extension,
)
from dagbai.costs import CostsLike
from dagbai.data.exports import BATCH_COLUMN, WITHDRAWN_COLUMN
from dagbai.data.readers import ReadOptions, TableLike
from dagbai.data.sources import open_tables
from dagbai.data.writers import write_table
from dagbai.exceptions import DataError, PilotError, SettingError
from dagbai.graph.io.load import GraphLike
from dagbai.parsing.files import FilePath
from dagbai.parsing.names import find_column
from dagbai.results.pilot import Outlook, Receipt, Request, Status
from dagbai.sequential.algorithms import ALGORITHM_VERSION
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.measurements import list_measured_columns
from dagbai.sequential.state import PilotState
from dagbai.sequential.study import StudyState
from dagbai.settings import (
    ContrastLike,
    LearnerLike,
    NaValuesLike,
    Settings,
    collect_keywords,
    drop_unset,
)
from dagbai.storage.compatibility import validate_compatible_batch, validate_file_size
from dagbai.storage.deduplication import (
    find_duplicate_batch,
    find_replaced_batch,
    iter_active_batches,
)
from dagbai.storage.ingestion import (
    build_batch,
    build_records,
    list_ignored_columns,
    read_raw_columns,
)
from dagbai.storage.replay import Replay, StoredPilot
from dagbai.storage.schema import AMENDABLE_SETTINGS, StoredSetup
from dagbai.storage.sqlite import (
    PilotFile,
    StoredBatch,
    StoredRequest,
    create_pilot_file,
    open_pilot_file,
)
from dagbai.validation import (
    PositiveAmount,
    reject_unknown_keywords,
    validate_value,
)


class _Default(Enum):
    UNCHANGED = "unchanged"


_UNCHANGED = _Default.UNCHANGED
_AMENDABLE = (*AMENDABLE_SETTINGS, *GOAL_KEYWORDS)


class Pilot:
    """A pilot file. Every method opens it anew, and makes its whole change or none.

    Parameters
    ----------
    path : path
        An existing pilot file. `Pilot.new` creates one.
    """

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path)
        with open_pilot_file(self.path) as file:
            file.read_setup()

    def __repr__(self) -> str:
        return f"Pilot({str(self.path)!r})"

    @classmethod
    @reject_unknown_keywords
    @document_parameters
    def new(
        cls,
        path: FilePath,
        graph: GraphLike,
        costs: CostsLike = None,
        *,
        se: float | None = None,
        total_budget: float | None = None,
        effect: float | None = None,
        power: float | None = None,
        alpha: float | None = None,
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
        epsilon: float | None = None,
        delta: float | None = None,
        absolute: bool | None = None,
        budget: float | None = None,
        algorithm: str | None = None,
        bound: str | None = None,
        batch: int | None = None,
        min_batch: int | None = None,
        max_batch: int | None = None,
        visits: int | None = None,
        learner: LearnerLike = None,
        outcome_range: tuple[float, float] | None = None,
        min_propensity: float | None = None,
        seed: int | None = None,
        id_column: str | None = None,
        na_values: NaValuesLike | None = None,
        encoding: str | None = None,
        costs_encoding: str | None = None,
        decimal: str | None = None,
    ) -> Pilot:
        """Create a pilot file. None stands for a default.

        With a goal (`se`, `total_budget`, or `effect` with `power`), it runs a whole study, as
        `run_study` does. Otherwise it ends at a certificate, as `select` does.

        Parameters
        ----------
        path : path
            The file to create, which must not exist.
        learner : str or list of str, default 'auto'
            'auto', 'linear' or 'trees'. A file cannot hold other learners.
        encoding : str
            The default encoding of the data that will be told, and of the price file.

        Returns
        -------
        Pilot
        """
        keywords = collect_keywords(locals()) | {"costs_encoding": costs_encoding or encoding}
        keywords |= dict(zip(GOAL_KEYWORDS, (se, total_budget, effect, power, alpha), strict=True))
        settings = apply_keywords(Settings(), drop_unset(keywords))
        setup = StoredSetup.from_candidates(
            CandidateSet.from_graph(graph, costs, settings), settings
        )
        replay = Replay(setup)
        replay.state.request_batch()
        if setup.id_column and find_column(setup.id_column, [*replay.specs]):
            raise SettingError(f"id_column={id_column!r} is a variable of the graph. Name another.")
        create_pilot_file(Path(path), setup)
        return cls(path)

    @reject_unknown_keywords
    def ask(self, sheet: FilePath | None = None, *, study_budget: float | None = None) -> Request:
        """Return what to collect next. The request stands until the file changes.

        Parameters
        ----------
        sheet : path
            A CSV or xlsx file to write, with the columns to fill in.
        study_budget : float
            The main study's budget, for judging whether the request can pay for itself.

        Returns
        -------
        Request
        """
        study_budget = _validate_study_budget(study_budget)
        with open_pilot_file(self.path, is_writable=True) as file:
            setup, revision = file.read_setup(), file.get_revision()
            if study_budget and setup.settings.goal:
                raise SettingError(
                    f"study_budget={study_budget:g} is for a pilot without a goal. To limit this "
                    "study's spending, amend total_budget."
                )
            request = next((r for r in file.read_requests()[-1:] if r.revision == revision), None)
            replay = Replay(setup, file.read_batches())
            if request is None:
                batch = replay.state.request_batch()
                if batch is None:
                    return Request(done=True, stop=replay.state.stop_reason, buy={})
                request = file.append_request(batch)
            columns = list_measured_columns(replay.dag, request.nodes)
            columns = [setup.id_column, *columns] if setup.id_column else columns
            if sheet is not None:
                write_table(sheet, columns)
        items = replay.candidates.space.prices.find_cheapest_cover(request.nodes)
        break_even_budget, pays = _compute_break_even_budget(replay.state, request), None
        if break_even_budget is not None and (study_budget or break_even_budget == math.inf):
            pays = (study_budget or 0) > break_even_budget
        return Request(
            done=False,
            number=request.number,
            rows=request.row_count,
            columns=tuple(columns),
            buy={item.name: item.cost for item in items},
            price=request.price,
            total=request.row_count * request.price,
            break_even_budget=break_even_budget,
            pays=pays,
        )

    @reject_unknown_keywords
    @document_parameters
    def tell(
        self,
        data: TableLike,
        *,
        request: int | None = None,
        existing: bool = False,
        again: bool = False,
        table: str | None = None,
        query: str | None = None,
        na_values: NaValuesLike | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
    ) -> Receipt:
        """Add collected rows. The corrected rows of a withdrawn batch answer its request.

        Parameters
        ----------
        data : DataFrame, path or URL
            The rows.
        request : int
            The number of the request that they answer. By default, the latest.
        existing : bool, default False
            Whether they existed before the pilot, and so cost nothing and may lack columns.
        again : bool, default False
            Whether to accept them even if they look like repeated rows, or differently coded.

        Returns
        -------
        Receipt
        """
        options = {
            "table": table,
            "query": query,
            "na_values": na_values,
            "encoding": encoding,
            "decimal": decimal,
        }
        with open_pilot_file(self.path, is_writable=True) as file:
            setup, batches = file.read_setup(), file.read_batches()
            replay, id_column = Replay(setup), setup.id_column
            settings = replace(replay.settings, **drop_unset(options))
            (raw_table,) = open_tables([data], replay.specs, ReadOptions.from_settings(settings))
            if request is None and not existing and any(batch.withdrawn for batch in batches):
                names = [*replay.specs, id_column] if id_column else [*replay.specs]
                records = build_records(read_raw_columns(raw_table, names))
                unparsed = StoredBatch(request=None, **records._asdict())
                if replaced := find_replaced_batch(unparsed, batches, replay.specs, id_column):
                    request, existing = replaced.request, replaced.request is None
            answered = self._resolve_request(file, request, existing)
            batch, notes = build_batch(raw_table, answered, replay.candidates, settings, again)
            columns = list_measured_columns(replay.dag, batch.nodes)
            duplicate = None if again else find_duplicate_batch(batch, batches, columns, id_column)
            if duplicate:
                return _build_receipts(batches, id_column)[batches.index(duplicate)]
            validate_file_size([*batches, batch])
            Replay(setup, [*batches, batch])  # a batch that the race refuses is not stored
            if not again:
                validate_compatible_batch(batch, batches, replay.dag)
            receipt = _build_receipts([*batches, file.append_batch(batch)], id_column)[-1]
        ignored_columns = list_ignored_columns(raw_table, batch.columns)
        return replace(receipt, new=True, ignored_columns=ignored_columns, notes=tuple(notes))

    @reject_unknown_keywords
    def status(self, study_budget: float | None = None, *, show_effect: bool = False) -> Status:
        """Return the state of the race, or of the study if the file has a goal.

        Parameters
        ----------
        study_budget : float
            The main study's budget, for judging whether more piloting can pay for itself.
        show_effect : bool, default False
            Whether to include the pooled effect before a study has ended.

        Returns
        -------
        Status
        """
        study_budget = _validate_study_budget(study_budget)
        with open_pilot_file(self.path) as file:
            setup, batches, requests = file.read_setup(), file.read_batches(), file.read_requests()
        state = Replay(setup, batches).state
        batch = state.request_batch()
        selection, progress, estimate, waiting = None, None, None, None
        try:
            if isinstance(state, StudyState):
                progress = build_study_progress(state)
                if show_effect or not (batch and progress.best):
                    estimate = build_study(state)
            else:
                selection = build_selection(state)
                if show_effect:
                    estimate = build_study(StoredPilot(setup, batches).replay_study())
        except DataError as error:
            waiting = str(error) if state.ledger.row_count else "No rows have been told."
        if selection and any(each.algorithm_version < ALGORITHM_VERSION for each in requests):
            note = (
                "An earlier version of the algorithm made some requests. Their rows and spending "
                "stand, and the bounds are those of the current version."
            )
            selection = replace(selection, notes=(*selection.notes, note))
        return Status(
            done=batch is None,
            spent=state.ledger.spent,
            rows=state.ledger.row_count,
            selection=selection,
            waiting=waiting,
            outlook=_build_outlook(state, batch.unit_cost, study_budget)
            if batch and selection
            else None,
            study=progress,
            estimate=estimate if show_effect or not batch else None,
            batches=tuple(_build_receipts(batches, setup.id_column)),
        )

    @reject_unknown_keywords
    def undo(self, batch: int | None = None, reason: str = "") -> Receipt:
        """Withdraw a batch. Its rows stay in the file, and no longer count.

        Parameters
        ----------
        batch : int
            The batch's number. By default, the last active batch.
        reason : str
            A note to store with it.

        Returns
        -------
        Receipt
        """
        with open_pilot_file(self.path, is_writable=True) as file:
            id_column = file.read_setup().id_column
            active = {each.number: each for each in file.read_batches() if not each.withdrawn}
            if not active:
                raise PilotError(f"Cannot withdraw a batch: {self.path} has no active batches.")
            number = max(active) if batch is None else batch
            if number not in active:
                raise PilotError(
                    f"batch={batch} is not an active batch; expected one of {[*active]}."
                )
            withdrawn = replace(active[number], withdrawn=file.withdraw_batch(number, reason))
        return _build_receipts([withdrawn], id_column)[0]

    @reject_unknown_keywords
    @document_parameters
    def amend(
        self,
        costs: CostsLike = None,
        *,
        past: bool = False,
        encoding: str | None = None,
        se: float | _Default | None = _UNCHANGED,
        total_budget: float | _Default | None = _UNCHANGED,
        effect: float | _Default | None = _UNCHANGED,
        power: float | _Default | None = _UNCHANGED,
        alpha: float | _Default = _UNCHANGED,
        epsilon: float | _Default = _UNCHANGED,
        budget: float | _Default | None = _UNCHANGED,
        min_batch: int | _Default | None = _UNCHANGED,
        max_batch: int | _Default | None = _UNCHANGED,
        visits: int | _Default | None = _UNCHANGED,
    ) -> None:
        """Replace the prices, or change the goal or a limit. None removes one.

        A goal makes a pilot a study, which drops the pilot's `budget` and `visits`.

        Parameters
        ----------
        costs : mapping or path
            The new prices.
        past : bool, default False
            Whether the earlier batches are charged at the new prices too.
        encoding : str
            The encoding of the price file, if it is not UTF-8.

        Returns
        -------
        None
        """
        changes = {k: v for k, v in locals().items() if k in _AMENDABLE and v is not _UNCHANGED}
        with open_pilot_file(self.path, is_writable=True) as file:
            current = file.read_setup()
            settings = apply_keywords(current.to_settings(), changes | {"costs_encoding": encoding})
            prices = current.to_prices() if costs is None else costs
            candidates = CandidateSet.from_graph(current.to_graph(), prices, settings)
            setup = StoredSetup.from_candidates(candidates, settings)
            Replay(setup, file.read_batches()).state.request_batch()
            for request in file.read_requests() if past else ():
                file.update_price(
                    request.number, candidates.space.prices.compute_unit_cost(request.nodes)
                )
            if past or setup != current:
                file.append_setup(setup)

    @reject_unknown_keywords
    def export(self, path: FilePath | None = None, *, all_rows: bool = False) -> pd.DataFrame:
        """Return the stored rows.

        Parameters
        ----------
        path : path
            A CSV or xlsx file to write them to.
        all_rows : bool, default False
            Whether to include withdrawn batches and repeated subjects.

        Returns
        -------
        DataFrame
        """
        with open_pilot_file(self.path) as file:
            batches, id_column = file.read_batches(), file.read_setup().id_column
        names = [*dict.fromkeys(c for batch in batches for c in batch.columns if c != BATCH_COLUMN)]
        names = [BATCH_COLUMN, WITHDRAWN_COLUMN, *names] if all_rows else [BATCH_COLUMN, *names]
        records = []
        for batch in batches if all_rows else iter_active_batches(batches, id_column):
            for cells in batch.rows:
                row = dict(zip(batch.columns, cells, strict=True))
                label = (
                    f"{batch.number} ({row[BATCH_COLUMN]})" if BATCH_COLUMN in row else batch.number
                )
                row |= {BATCH_COLUMN: label, WITHDRAWN_COLUMN: batch.withdrawn}
                records.append([row.get(name) for name in names])
        if path is not None:
            write_table(path, names, records)
        return pd.DataFrame(records, columns=names)

    def _resolve_request(
        self, file: PilotFile, number: int | None, is_existing: bool
    ) -> StoredRequest | None:
        requests = {request.number: request for request in file.read_requests()}
        if number is not None and is_existing:
            raise PilotError(f"request={number} cannot be combined with existing=True.")
        if number is not None and number not in requests:
            raise PilotError(
                f"request={number} does not exist: {self.path} has {len(requests)} requests."
            )
        return None if is_existing else requests.get(number or max(requests, default=0))


def _build_receipts(batches: Sequence[StoredBatch], id_column: str | None) -> list[Receipt]:
    counts = {batch.number: len(batch.rows) for batch in iter_active_batches(batches, id_column)}
    return [
        Receipt(
            batch=batch.number,
            request=batch.request,
            origin=batch.origin,
            told=batch.made,
            rows=counts.get(batch.number, 0),
            repeated=0 if batch.withdrawn else len(batch.rows) - counts[batch.number],
            spent=counts.get(batch.number, 0) * batch.price,
            withdrawn=batch.withdrawn,
        )
        for batch in batches
    ]


def _validate_study_budget(study_budget: float | None) -> float | None:
    if study_budget is None:
        return None
    return validate_value("study_budget", study_budget, PositiveAmount)


def _compute_break_even_budget(state: PilotState, request: StoredRequest) -> float | None:
    """A pilot's rows count in the estimate, so it must repay only its price above the leader's."""
    ranking = state.bandit.get_ranking()
    if state.settings.goal or state.settings.absolute or not ranking:
        return None
    surcharge = request.price - ranking.best.cost
    return (
        compute_break_even_budget(ranking, surcharge, request.row_count) if surcharge > 0 else None
    )


def _build_outlook(
    state: PilotState, unit_cost: float, study_budget: float | None
) -> Outlook | None:
    ranking = state.bandit.get_ranking()
    if state.settings.absolute or not ranking:
        return None
    forecast = estimate_rows_to_certify(ranking, state.settings.epsilon)
    if not forecast:
        return None
    median, upper = forecast
    outlook = Outlook(
        rows=median, cost=median * unit_cost, rows_high=upper, cost_high=upper * unit_cost
    )
    extension = find_best_extension(ranking, unit_cost, study_budget) if study_budget else None
    if not extension:
        return outlook
    row_count, saving = extension
    cost = row_count * unit_cost
    return replace(outlook, pays=saving > cost, best_rows=row_count, best_cost=cost, saving=saving)
