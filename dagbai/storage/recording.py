"""A live pilot that stores every batch in a pilot file before it uses the batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import pandas as pd

from dagbai.data.batch_validation import BATCH_ORIGIN, BatchValidator
from dagbai.data.batches import Sampler
from dagbai.data.raw import RawTable
from dagbai.data.table_source import TableSource
from dagbai.exceptions import DataError, PilotError, quote_names
from dagbai.sequential.measurements import list_measured_columns
from dagbai.sequential.runner import BatchCallback, iter_requests
from dagbai.sequential.state import PilotState
from dagbai.storage.deduplication import build_row_keys, iter_active_batches
from dagbai.storage.ingestion import Records, build_records, read_raw_columns
from dagbai.storage.replay import Replay
from dagbai.storage.schema import StoredSetup
from dagbai.storage.sqlite import StoredBatch, create_pilot_file, open_pilot_file

RECORDED_ORIGIN = "select"

_BatchSampler = Callable[[int, list[str]], tuple[Records, DataError | None]]
"""Returns a batch's records, and the error that makes them unusable, if any."""


class Recorder:
    """Starts a pilot file, or resumes one whose fixed settings are the same."""

    def __init__(self, path: Path, setup: StoredSetup) -> None:
        self._path = path
        Replay(setup).state.request_batch()  # invalid settings must not leave a file
        if not path.is_file() or not path.stat().st_size:
            create_pilot_file(path, setup)
        with open_pilot_file(path, is_writable=True) as file:
            stored_setup = file.read_setup()
            version = stored_setup.settings.parser_version
            settings = msgspec.structs.replace(setup.settings, parser_version=version)
            setup = msgspec.structs.replace(setup, settings=settings)
            differences = setup.list_fixed_differences(stored_setup)
            if stored_setup.settings.goal and not setup.settings.goal:
                raise PilotError(f"{path} records a study with a goal. Resume it with run_study.")
            if differences:
                raise PilotError(
                    f"{path} records a pilot with other {quote_names(differences)}. Run it as it "
                    "was started, or record into a new file."
                )
            if setup != stored_setup:
                file.append_setup(setup)
            self._batches = file.read_batches()
        self.parser_version = version
        self._replay, self._validator = (
            Replay(setup, self._batches),
            BatchValidator(setup.id_column),
        )
        self._recorded = [batch for batch in self._batches if batch.origin == RECORDED_ORIGIN]

    @property
    def recorded_row_count(self) -> int:
        return sum(len(batch.rows) for batch in self._recorded)

    def run_sampler(self, sampler: Sampler, callback: BatchCallback | None) -> PilotState:
        for batch in iter_active_batches(self._batches, None):
            columns = list_measured_columns(self._replay.dag, batch.nodes)
            self._validator.register_batch(batch.to_frame(), columns)
        return self._run_pilot(partial(self._call_sampler, sampler), callback)

    def run_table(self, table: TableSource, callback: BatchCallback | None) -> PilotState:
        """Continue with the table's rows after those that the file took from it before."""

        def sample_records(row_count: int, columns: list[str]) -> tuple[Records, None]:
            raw_columns = table.sample_raw_columns(row_count, self._validator.list_columns(columns))
            self._replay.source.remaining_count = table.remaining_count
            return build_records(raw_columns), None

        _skip_recorded_rows(table, self._recorded)
        self._replay.source.remaining_count = table.remaining_count
        return self._run_pilot(sample_records, callback)

    def _run_pilot(self, sample_batch: _BatchSampler, callback: BatchCallback | None) -> PilotState:
        self._replay.add_batches(self._record_batches(sample_batch), callback)
        return self._replay.state

    def _record_batches(self, sample_batch: _BatchSampler) -> Iterator[StoredBatch]:
        for batch in iter_requests(self._replay.state):
            # The request is written first, so that an unwritable file fails before any purchase.
            with open_pilot_file(self._path, is_writable=True) as file:
                request = file.append_request(batch)
            columns = list_measured_columns(self._replay.dag, batch.nodes)
            records, error = sample_batch(batch.row_count, columns)
            stored = StoredBatch(
                request=request.number,
                origin=RECORDED_ORIGIN,
                nodes=batch.nodes,
                price=batch.unit_cost,
                **records._asdict(),
            )
            with open_pilot_file(self._path, is_writable=True) as file:
                stored = file.append_batch(stored)
                if error:
                    file.withdraw_batch(stored.number, str(error))
            if error:
                raise PilotError(f"{error} The batch is in {self._path}, withdrawn.")
            yield stored

    def _call_sampler(
        self, sampler: Sampler, row_count: int, columns: list[str]
    ) -> tuple[Records, DataError | None]:
        """Keep the rows of an invalid batch too, since they were paid for."""
        requested_columns, error = self._validator.list_columns(columns), None
        frame = sampler(row_count, requested_columns)
        try:
            self._validator.validate_batch(frame, row_count, columns)
        except DataError as cause:
            if not isinstance(frame, pd.DataFrame) or frame.empty:
                raise
            error = cause
        table = RawTable.from_frame(frame, BATCH_ORIGIN)
        return build_records(read_raw_columns(table, requested_columns)), error


def _skip_recorded_rows(table: TableSource, batches: Sequence[StoredBatch]) -> None:
    for batch in batches:
        rows = []
        if len(batch.rows) <= table.remaining_count:
            rows = build_records(table.sample_raw_columns(len(batch.rows), batch.columns)).rows
        if build_row_keys(replace(batch, rows=rows), batch.columns) != build_row_keys(
            batch, batch.columns
        ):
            raise PilotError(
                f"Batch {batch.number} did not come from this table, so the table's unused rows "
                "are unknown. Add new rows with 'dagbai pilot tell', or record into a new file."
            )
