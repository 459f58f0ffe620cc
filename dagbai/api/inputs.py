"""The one way in which the public functions open a graph, prices and data."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dagbai.api.pilot import Pilot
from dagbai.api.selection_result import build_progress
from dagbai.arms.kinds import set_unavailable_nodes
from dagbai.arms.space import ArmSpace
from dagbai.costs import CostsLike
from dagbai.data.raw import RawTable
from dagbai.data.readers import ReadOptions
from dagbai.data.samplers import Simulator, is_sampler, is_simulator, resolve_sampler
from dagbai.data.sources import Source, SourceLike, open_source, open_tables
from dagbai.data.table_source import TableSource
from dagbai.exceptions import DataError, SettingError, quote_names
from dagbai.graph.dag import Nodes
from dagbai.graph.io.load import GraphLike
from dagbai.graph.io.read import read_graph
from dagbai.inference.variance_bounds import VarianceBound
from dagbai.parsing.files import FilePath, is_sqlite
from dagbai.results.selection import Progress
from dagbai.sequential.candidates import CandidateSet
from dagbai.sequential.measurements import (
    MAX_ROW_COUNT,
    Measurements,
    build_column_specs,
    list_graph_columns,
)
from dagbai.sequential.runner import BatchCallback, run_batches
from dagbai.sequential.state import PilotState
from dagbai.sequential.study import StudyState
from dagbai.settings import BANDIT_KEYWORDS, Settings, drop_unset
from dagbai.storage.recording import Recorder
from dagbai.storage.replay import StoredPilot
from dagbai.storage.schema import StoredSetup
from dagbai.storage.sqlite import open_pilot_file

ProgressCallback = Callable[[Progress], None]


@dataclass
class Inputs:
    """A call's settings and candidate arms, with a data source or a replayed pilot file."""

    settings: Settings
    candidates: CandidateSet
    source: SourceLike | None = None
    stored_pilot: StoredPilot | None = None
    stored_state: PilotState | None = None

    def open_measurements(
        self, nodes: Nodes | None = None, should_shuffle: bool = True
    ) -> Measurements:
        """Open the source for a formula's nodes; by default, for all that a pilot may measure.

        If a table has missing values in those, its other nodes are read too, to model them.
        """
        dag, settings = self.candidates.dag, self.settings
        measurements = Measurements(dag, self._open_source(nodes, should_shuffle), settings)
        needed = self.candidates.nodes if nodes is None else nodes
        if not (measurements.is_table and measurements.has_incomplete_data(needed)):
            return measurements
        incomplete = measurements.list_incomplete_nodes(needed) - {dag.outcome}
        informative = dag.find_connected_nodes([dag.outcome], {dag.treatment})
        informative |= dag.find_connected_nodes(incomplete, frozenset())
        table_nodes = needed | self.list_available_nodes(informative & dag.observed)
        if measurements.phase1_nodes is not None:
            table_nodes = needed | (measurements.phase1_nodes - {dag.treatment, dag.outcome})
        source = measurements.source
        if table_nodes != needed:
            source = self._open_source(table_nodes, should_shuffle)
        measurements = Measurements(dag, source, settings, table_nodes)
        if nodes is not None:
            measurements.auxiliary_nodes = table_nodes
        return measurements

    def list_available_nodes(self, nodes: Iterable[str]) -> Nodes:
        """Return those of the nodes that the tables have columns for. A function has all."""
        if is_sampler(self.source):
            return frozenset(nodes)
        get_columns = self.candidates.dag.get_columns
        return frozenset(
            v for v in nodes if all(t.has_columns(get_columns(v)) for t in self.tables)
        )

    def has_columns(self, columns: Iterable[str]) -> bool:
        """Return whether the source is tables, all of which have these columns."""
        return not is_sampler(self.source) and all(t.has_columns(columns) for t in self.tables)

    def exclude_absent_nodes(self) -> None:
        """Keep optional formulas from nodes that a table lacks, or that a function may lack."""
        dag, prices = self.candidates.dag, self.candidates.space.prices
        if not dag.question.has_optional_formulas:
            return
        is_known = prices.is_stated or not is_sampler(self.source)
        if absent := dag.observed - self.list_available_nodes(dag.observed if is_known else ()):
            space = ArmSpace(set_unavailable_nodes(dag, absent), prices, self.settings.kinds)
            self.candidates = CandidateSet(space, self.settings)

    def run_pilot(
        self,
        measurements: Measurements,
        callback: BatchCallback | None = None,
        max_row_count: int = MAX_ROW_COUNT,
        bound: VarianceBound | None = None,
    ) -> PilotState:
        state_type = StudyState if self.settings.goal else PilotState
        state = state_type(self.candidates, measurements, self.settings, max_row_count, bound)
        return run_batches(state, callback=callback)

    def record_pilot(self, path: FilePath, callback: BatchCallback | None) -> PilotState:
        recorder = Recorder(Path(path), StoredSetup.from_candidates(self.candidates, self.settings))
        seed = (
            self.settings.seed + recorder.recorded_row_count
        )  # a resumed simulator must not repeat
        if sampler := resolve_sampler(self.source, seed):
            state = recorder.run_sampler(sampler, callback)
            state.settings = replace(state.settings, assumptions=self.settings.assumptions)
            return state
        self.settings = replace(self.settings, parser_version=recorder.parser_version)
        table = self._open_source(None, should_shuffle=True)
        assert isinstance(table, TableSource)
        return recorder.run_table(table, callback)

    def _open_source(self, nodes: Nodes | None, should_shuffle: bool) -> Source:
        if nodes is None:
            self.candidates.list_candidates()  # report a fault in the graph before any in the data
            nodes = self.candidates.nodes
        settings = self.settings
        specs = build_column_specs(self.candidates.dag, nodes, settings)
        source = self.source if self.source is not None and is_sampler(self.source) else self.tables
        options = ReadOptions.from_settings(settings)
        return open_source(
            source, specs, options, settings.seed % 2**64, settings.id_column, should_shuffle
        )

    @cached_property
    def tables(self) -> list[RawTable]:
        if self.source is None:
            raise SettingError("This needs data. Give a data source, or a pilot file as the graph.")
        columns = list_graph_columns(self.candidates.dag)
        return open_tables(self.source, columns, ReadOptions.from_settings(self.settings))


def open_inputs(
    graph: GraphLike,
    source: Any,
    costs: CostsLike,
    keywords: Mapping[str, Any],
    pilot_conflicts: Mapping[str, Any] | None = None,
    has_formula: bool = False,
) -> Inputs:
    """Validate the keywords, and read the graph and the prices.

    A pilot file may stand for the graph or the source if `pilot_conflicts` is given. That mapping
    holds the caller's other arguments that a pilot file does not allow.
    """
    given = drop_unset(keywords)
    idle = [name for name in BANDIT_KEYWORDS if name in given]
    if has_formula and idle:
        raise SettingError(
            f"{quote_names(idle)} has no effect when the formula is named. Omit one."
        )
    if pilot_conflicts is not None and (is_pilot_file(graph) or is_pilot_file(source)):
        given |= drop_unset(pilot_conflicts)
        if is_pilot_file(graph) and source is not None:
            given["source"] = source
        pilot = read_stored_pilot(graph, source, costs, given)
        state = pilot.replay_race()
        return Inputs(state.settings, state.candidates, stored_pilot=pilot, stored_state=state)
    if is_simulator(source):
        assumptions = source.assumptions if isinstance(source, Simulator) else ()
        given |= {"simulated": True, "assumptions": assumptions}
    settings = Settings(**given)
    inputs = Inputs(settings, CandidateSet.from_graph(graph, costs, settings), source)
    if source is not None and not has_formula:
        inputs.exclude_absent_nodes()
    return inputs


def is_pilot_file(argument: Any) -> bool:
    return isinstance(argument, Pilot) or is_sqlite(argument)


def read_stored_pilot(
    graph: Any, source: Any, costs: CostsLike, given: dict[str, Any]
) -> StoredPilot:
    """Read the pilot file in `graph` or `source`, which conflicts with the keywords in `given`.

    `costs` replace its prices, for this call only.
    """
    argument = graph if is_pilot_file(graph) else source
    path = argument.path if isinstance(argument, Pilot) else Path(argument)
    with open_pilot_file(path) as file:
        setup, batches = file.read_setup(), file.read_batches()
    settings = replace(setup.to_settings(), costs_encoding=given.pop("costs_encoding", None))
    conflicts = list(given)
    if not is_pilot_file(graph) and read_graph(graph).edges != setup.to_graph().edges:
        conflicts.append("graph")
    if conflicts:
        raise SettingError(
            f"{path} has its own {quote_names(conflicts)}. Give the pilot file alone."
        )
    if all(batch.withdrawn for batch in batches):
        raise DataError(f"{path} has no rows yet. Tell it some first.")
    if costs is not None:
        repriced = CandidateSet.from_graph(setup.to_graph(), costs, settings)
        setup = StoredSetup.from_candidates(repriced, settings)
    return StoredPilot(setup, batches)


def adapt_callback(
    progress: Callable[[Any], None] | None, summarize_state: Callable[[Any], Any] = build_progress
) -> BatchCallback | None:
    if progress is None:
        return None
    return lambda state: progress(summarize_state(state))
