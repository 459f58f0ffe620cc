"""Reconstruction of a pilot's state from its stored batches. A file holds no such state."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd

from dagbai.data import exports
from dagbai.data.batches import BatchSource
from dagbai.exceptions import DataError
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.ledger import Batch
from dagbai.sequential.measurements import Measurements, build_column_specs, list_measured_columns
from dagbai.sequential.runner import BatchCallback, run_batches
from dagbai.sequential.state import MIN_EXISTING_ROW_COUNT, PilotState
from dagbai.sequential.study import StudyState
from dagbai.storage.deduplication import iter_active_batches
from dagbai.storage.schema import StoredSetup
from dagbai.storage.sqlite import StoredBatch

FIRST_STUDY_STEP_SIZE = 10_000  # a study fits more arms than a race, and certifies none


class Replay:
    """The state after these batches, at their stored sizes and prices.

    It is that of `run_study` if the setup has a goal or `should_pool` is set, else of `select`.
    """

    def __init__(
        self, setup: StoredSetup, batches: Sequence[StoredBatch] = (), should_pool: bool = False
    ) -> None:
        self.settings = settings = setup.to_settings()
        self.candidates = CandidateSet.from_graph(setup.to_graph(), setup.to_prices(), settings)
        self.dag = self.candidates.dag
        self.specs = build_column_specs(self.dag, self.candidates.nodes, settings)
        self.source = BatchSource(self.specs)
        measurements = Measurements(self.dag, self.source, settings)
        state_type = StudyState if should_pool or settings.goal else PilotState
        self.state = state_type(self.candidates, measurements, settings)
        self._first_step_size = MIN_EXISTING_ROW_COUNT
        if settings.algorithm != "race":
            self._first_step_size = sys.maxsize  # its batches are each for one arm
        elif state_type is StudyState:
            self._first_step_size = FIRST_STUDY_STEP_SIZE
        self._current_batch: StoredBatch | None = None
        self.add_batches(iter_active_batches(batches, setup.id_column))

    def add_batches(
        self, batches: Iterable[StoredBatch], callback: BatchCallback | None = None
    ) -> None:
        try:
            run_batches(self.state, self._load_batches(batches), callback)
        except DataError as error:
            batch = self._current_batch
            if batch is None:
                raise
            if not batch.number:
                raise DataError(f"With the rows of {batch.origin}: {error}") from None
            remedy = "To correct the batch, export it, undo it and tell it again."
            raise DataError(f"With batch {batch.number}: {error} {remedy}") from None

    def _load_batches(self, batches: Iterable[StoredBatch]) -> Iterator[Batch]:
        """Append each batch to the source. Existing rows did not measure a node that is empty."""
        for stored in batches:
            if not stored.rows:
                continue
            self._current_batch, is_requested = stored, stored.request is not None
            frame = stored.to_frame()
            for part, empty_columns in (
                [(frame, set())] if is_requested else exports.split_batches(frame)
            ):
                nodes = frozenset(
                    v for v in stored.nodes if not empty_columns >= set(self.dag.get_columns(v))
                )
                columns = list_measured_columns(self.dag, nodes)
                if len(part) > 2 * self._first_step_size:
                    part = self._shuffle_units(part)
                self.source.append_batch(part, columns, stored.levels)
                for index, size in enumerate(_split_row_count(len(part), self._first_step_size)):
                    yield Batch(
                        size,
                        nodes,
                        stored.price,
                        is_requested=is_requested and not index,
                        is_continuation=index > 0,
                    )
            self._current_batch = None

    def _shuffle_units(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Shuffle the clusters, or else the rows, so that the first rows are a random sample."""
        cluster = self.dag.question.cluster
        units = pd.factorize(frame[cluster])[0] if cluster in frame else np.arange(len(frame))
        keys = np.random.default_rng(self.settings.seed % 2**64).random(units.max() + 1)
        return frame.take(np.argsort(keys[units], kind="stable"))


def _split_row_count(row_count: int, size: int) -> Iterator[int]:
    """Yield the growing steps of a large batch, so that beaten arms are not fitted on all of it.

    >>> list(_split_row_count(200_000, 30_000)), list(_split_row_count(50_000, 30_000))
    ([30000, 170000], [50000])
    """
    while row_count > 2 * size:
        yield size
        row_count, size = row_count - size, 4 * size
    yield row_count


class StoredPilot(NamedTuple):
    """The contents of a pilot file, which either algorithm can replay."""

    setup: StoredSetup
    batches: Sequence[StoredBatch]

    def replay_race(self) -> PilotState:
        """Return the state of `select` on the batches, whether or not the file has a goal."""
        settings = msgspec.structs.replace(self.setup.settings, goal=None)
        state = Replay(msgspec.structs.replace(self.setup, settings=settings), self.batches).state
        state.request_batch()
        return state

    def replay_study(self) -> StudyState:
        state = Replay(self.setup, self.batches, should_pool=True).state
        assert isinstance(state, StudyState)
        if state.settings.goal:
            state.request_batch()
        return state
