"""A data source whose columns are addressed by the graph's nodes."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from typing import Annotated

import numpy as np
from msgspec import Meta

from dagbai.arrays import Ints
from dagbai.data.column import Column, ColumnSpec, Role
from dagbai.data.sources import Source
from dagbai.designs.base import count_units
from dagbai.designs.registry import build_design
from dagbai.diagnostics.identifiers import reject_identifiers
from dagbai.estimands.base import Estimand, EstimandSpec
from dagbai.estimands.contrast import parse_contrast, reject_misspelt_levels
from dagbai.estimands.registry import build_estimand
from dagbai.estimands.survival import read_outcome
from dagbai.estimators.sample import Sample
from dagbai.exceptions import GraphError, InsufficientDataError, SettingError
from dagbai.graph.dag import EMPTY_NODES, Dag, Nodes
from dagbai.graph.io.read import resolve_nodes
from dagbai.parsing.names import format_cell, match_columns
from dagbai.settings import Settings
from dagbai.validation import validate_value

MAX_ROW_COUNT = 5_000_000
_RowCount = Annotated[int, Meta(ge=1, le=MAX_ROW_COUNT, description=f"from 1 to {MAX_ROW_COUNT:,}")]


def build_column_specs(dag: Dag, nodes: Iterable[str], settings: Settings) -> dict[str, ColumnSpec]:
    """Return how to parse each column of the treatment, the outcome and these nodes."""
    roles: dict[str, Role] = {dag.treatment: "treatment", dag.outcome: "outcome"}
    na_values = settings.normalize_na_values()
    graph_columns = list_graph_columns(dag)
    indices = match_columns(na_values.keys() - {"*"}, graph_columns, "For na_values, the graph")
    own_na_values = {graph_columns[index]: na_values[name] for name, index in indices.items()}
    event = None if settings.event is None else format_cell(settings.event)
    question, event_column = dag.question, dag.get_columns(dag.outcome)[-1]
    types: dict[str, str | None] = {
        name: "continuous"
        if name in (question.weights, question.sampling_probability)
        else "categorical"
        for name in question.design_columns
    }
    nodes_by_column = {name: v for v in [*roles, *sorted(nodes)] for name in dag.get_columns(v)}
    types |= {name: dag.attributes[node].get("type") for name, node in nodes_by_column.items()}
    return {
        name: ColumnSpec(
            name=name,
            type=None if types[name] == "survival" else types[name],
            role=roles.get(nodes_by_column.get(name, ""), "other"),
            na_values=(*na_values.get("*", ()), *own_na_values.get(name, ())),
            event=event if name == event_column else None,
            parser_version=settings.parser_version,
            is_cluster=name == question.cluster,
        )
        for name in list_measured_columns(dag, nodes)
    }


def build_estimand_spec(dag: Dag, settings: Settings) -> EstimandSpec:
    return EstimandSpec(
        dag.treatment,
        dag.outcome,
        parse_contrast(settings.contrast),
        dag.has_continuous_treatment,
        scale=settings.scale,
        estimand=settings.estimand,
        assigned_node=dag.assigned_node,
        horizon=settings.horizon,
        summary=settings.summary or "risk",
        has_named_event=settings.event is not None,
    )


def validate_outcome_type(dag: Dag, settings: Settings) -> None:
    """Refuse a treatment or an outcome whose columns do not suit its type or the settings."""
    outcome, column_count = dag.outcome, len(dag.get_columns(dag.outcome))
    if len(dag.get_columns(dag.treatment)) > 1:
        raise GraphError(f"The treatment takes one column; {dag.treatment!r} has more.")
    if column_count != (2 if dag.has_survival_outcome else 1):
        raise GraphError(
            f"The outcome takes one column, or two with type=survival, as in "
            f'columns="time,status"; {outcome!r} has {column_count}.'
        )
    if dag.has_survival_outcome and settings.horizon is None:
        raise SettingError(f"{outcome!r} has type=survival, so horizon is required. Give a time.")
    if not dag.has_survival_outcome and (settings.horizon or settings.summary):
        raise SettingError(
            f"horizon and summary need a censored outcome. Give {outcome!r} the attributes "
            'type=survival and columns="time,status", or omit them.'
        )


def list_graph_columns(dag: Dag) -> list[str]:
    names = [name for node in dag.attributes for name in dag.get_columns(node)]
    return list(dict.fromkeys([*names, *dag.question.design_columns]))


def list_measured_columns(dag: Dag, nodes: Iterable[str]) -> list[str]:
    """Return the columns of the design, the treatment, the outcome and these nodes."""
    ordered = [dag.treatment, dag.outcome, *sorted(nodes)]
    names = [name for node in ordered for name in dag.get_columns(node)]
    return list(dict.fromkeys([*dag.question.design_columns, *names]))


class Measurements:
    """Samples subjects from a source, and reads their measurements by node."""

    def __init__(
        self, dag: Dag, source: Source, settings: Settings, table_nodes: Nodes = EMPTY_NODES
    ) -> None:
        self.dag, self.source = dag, source
        self.table_nodes = table_nodes
        """The nodes that a table with missing values has, whether or not an arm needs them."""
        self.auxiliary_nodes = EMPTY_NODES
        """The nodes, besides a formula's own, given which values are missing at random."""
        self.response_predictors: dict[str, Nodes] = {}
        self.phase1_nodes = None
        if settings.phase1_variables is not None:
            self.phase1_nodes = resolve_nodes(settings.phase1_variables, dag.attributes)
        self.spec = build_estimand_spec(dag, settings)
        self.design = build_design(settings, source)
        self.is_table = source.remaining_count < math.inf
        self.sampled_count = 0
        self._measured_nodes: set[str] = set()
        self._validated_nodes: set[str] = set()
        self._estimand: tuple[int, Estimand] | None = None

    def sample_subjects(self, row_count: int, nodes: Nodes) -> None:
        """Measure the nodes on new subjects. A table's column is validated whole, on first use."""
        self.source.sample_subjects(row_count, list_measured_columns(self.dag, nodes))
        self.sampled_count += row_count
        if self._estimand is None:
            with suppress(InsufficientDataError):
                self.build_estimand()
            reject_misspelt_levels(self.spec, *self.read_node(self.dag.treatment).values())
        for node in sorted(nodes - self._validated_nodes):
            columns = self.read_node(node)
            is_continuous = self.dag.attributes[node].get("type") == "continuous"
            if reject_identifiers(columns, is_continuous, is_complete=self.is_table):
                self._validated_nodes.add(node)
        self._measured_nodes |= nodes

    def resolve_row_count(self, rows: int | None) -> int:
        """Return the number of subjects to use: all of a table, or `rows` from a function."""
        if not self.is_table and rows is None:
            raise SettingError("rows is required when source is a callable or a simulator.")
        if self.is_table and rows is not None:
            raise SettingError(
                f"rows={rows} is valid only when source is a callable or a simulator; got a table."
            )
        return (
            int(self.source.remaining_count)
            if rows is None
            else validate_value("rows", rows, _RowCount)
        )

    def read_node(self, node: str) -> dict[str, Column]:
        return {name: self.source.get_column(name) for name in self.dag.get_columns(node)}

    def build_sample(
        self, subjects: Ints, is_for_race: bool = False, holdout_fold_count: int | None = None
    ) -> Sample:
        return Sample(
            self.read_node,
            subjects,
            self.spec,
            self.design,
            self.dag,
            auxiliary_nodes=self.auxiliary_nodes,
            response_predictors=self.response_predictors,
            phase1_nodes=self.phase1_nodes,
            is_for_race=is_for_race,
            holdout_fold_count=holdout_fold_count,
        )

    def list_incomplete_nodes(self, nodes: Nodes) -> Nodes:
        """Return those of the nodes, the treatment and the outcome that have missing values."""
        return frozenset(self.count_missing(nodes, slice(None)))

    def has_incomplete_data(self, nodes: Nodes) -> bool:
        """Return whether values are missing or censored, so that other nodes may explain which."""
        return self.dag.has_survival_outcome or bool(self.list_incomplete_nodes(nodes))

    def count_clusters(self, subjects: Ints) -> int | None:
        return count_units(subjects, self.design) if self.dag.question.cluster else None

    def build_estimand(self) -> Estimand:
        """Return the estimand for all the rows that have been read."""
        if self._estimand is None or self._estimand[0] != self.sampled_count:
            (treatment,) = self.read_node(self.dag.treatment).values()
            outcome = read_outcome(self.spec, self.read_node(self.dag.outcome))
            self._estimand = self.sampled_count, build_estimand(self.spec, treatment, outcome)
        return self._estimand[1]

    def count_missing(self, nodes: Nodes, subjects: Ints | slice) -> Counter[str]:
        """Count the subjects without the treatment, the outcome, or each of these nodes."""
        counts: Counter[str] = Counter()
        for node in [self.dag.treatment, self.dag.outcome, *sorted(nodes)]:
            masks = (np.isnan(each.values[subjects]) for each in self.read_node(node).values())
            counts[node] = int(np.count_nonzero(reduce(np.logical_or, masks)))
        return +counts

    def describe_columns(self) -> Iterator[str]:
        """Yield notes on how the measured columns were read."""
        yield from self.source.notes
        categorical, constant = [], []
        for node in sorted(self._measured_nodes):
            for name, column in self.read_node(node).items():
                if column.labels is not None:
                    categorical.append(f"{name} ({len(column.labels):,})")
                if not np.fmax.reduce(column.values) > np.fmin.reduce(column.values):
                    constant.append(name)
        if categorical:
            yield f"Read as categories, with their numbers of levels: {', '.join(categorical)}."
        if constant:
            yield f"Constant in these rows, and so uninformative: {', '.join(constant)}."
