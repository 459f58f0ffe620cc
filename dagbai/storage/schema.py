"""The stored form of a pilot's graph, prices and settings. docs/pilot.md describes the format.

The schema is explicit, so renaming or adding a setting does not change how a file is read. A field
that is added later gets the default that describes the files without it.
"""

from __future__ import annotations

from typing import Any

import msgspec
import networkx as nx

from dagbai.costs import Item, Prices
from dagbai.estimands.contrast import parse_contrast
from dagbai.exceptions import SettingError
from dagbai.goals import Goal
from dagbai.parsing.names import format_cell
from dagbai.sequential.candidates import CandidateSet
from dagbai.settings import Settings

AMENDABLE_SETTINGS = ("epsilon", "budget", "min_batch", "max_batch", "visits", "goal", "simulated")


class StoredNode(msgspec.Struct, frozen=True, omit_defaults=True):
    latent: bool | None = None
    columns: list[str] | None = None
    type: str | None = None
    cost: float | None = None


class StoredPrices(msgspec.Struct, frozen=True):
    stated: bool
    base: float
    items: list[tuple[str, float, list[str]]]
    """Each item's name, price and nodes."""
    own_costs: dict[str, float] = {}


class StoredGoal(msgspec.Struct, frozen=True, kw_only=True):
    se: float | None
    budget: float | None
    effect: float | None
    power: float | None
    alpha: float


class StoredSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    treatment: str
    outcome: str
    contrast: dict[str, float] | None
    effect_model: str
    kinds: list[str]
    require: list[str]
    forbid: list[str]
    epsilon: float
    delta: float
    absolute: bool
    budget: float | None
    algorithm: str
    bound: str
    batch: int | None
    min_batch: int | None
    max_batch: int | None
    visits: int | None
    learner: list[str]
    outcome_range: tuple[float, float] | None
    min_propensity: float | None
    seed: int
    # Since format 2.
    event: str | None = None
    na_values: dict[str, list[str]] | None = None
    encoding: str | None = None
    decimal: str | None = None
    parser_version: int = 1
    goal: StoredGoal | None = None
    scale: str = "difference"
    estimand: str = "ate"
    instruments: list[str] | None = None
    cluster: str | None = None
    weights: str | None = None
    horizon: float | None = None
    summary: str | None = None
    repeated_id_column: str | None = None
    unavailable_nodes: list[str] = []
    simulated: bool = False


class StoredSetup(msgspec.Struct, frozen=True, kw_only=True):
    nodes: dict[str, StoredNode]
    edges: list[tuple[str, str]]
    prices: StoredPrices
    settings: StoredSettings
    id_column: str | None

    @classmethod
    def from_candidates(cls, candidates: CandidateSet, settings: Settings) -> StoredSetup:
        dag, prices = candidates.dag, candidates.space.prices
        is_list = isinstance(settings.learner, list | tuple)
        learners = [*settings.learner] if is_list else [settings.learner]
        if candidates.custom_arms or settings.constants or set(map(type, learners)) != {str}:
            raise SettingError(
                "A pilot file holds no Python objects, so it takes learners by name only, "
                "and no extra_arms or constants."
            )
        graph = dag.to_networkx()
        unlisted = graph.nodes - dag.observed - {dag.treatment, dag.outcome}
        resolved = {
            "treatment": dag.treatment,
            "outcome": dag.outcome,
            "contrast": parse_contrast(settings.contrast),
            "kinds": sorted(candidates.space.kinds),
            "require": sorted(dag.required),
            "forbid": sorted(node for node in unlisted if not dag.attributes[node].get("latent")),
            "absolute": bool(settings.absolute),
            "learner": learners,
            "event": None if settings.event is None else format_cell(settings.event),
            "na_values": settings.normalize_na_values() or None,
            "instruments": sorted(dag.question.instruments) or None,
            "unavailable_nodes": sorted(dag.question.unavailable_nodes),
            "goal": msgspec.to_builtins(settings.goal),
        }
        values = {name: getattr(settings, name) for name in StoredSettings.__struct_fields__}
        items = sorted((item.name, item.cost, sorted(item.covers)) for item in prices.items)
        return cls(
            nodes=msgspec.convert(dict(graph.nodes.items()), dict[str, StoredNode]),
            edges=sorted(graph.edges),
            prices=StoredPrices(prices.is_stated, prices.base, items, prices.own_costs),
            settings=msgspec.convert(values | resolved, StoredSettings),
            id_column=settings.id_column or None,
        )

    def to_graph(self) -> nx.DiGraph:
        graph = nx.DiGraph(distinct_names=True)
        graph.add_nodes_from(msgspec.to_builtins(self.nodes).items())
        graph.add_edges_from(self.edges)
        return graph

    def to_prices(self) -> Prices:
        items = [Item(name, cost, frozenset(nodes)) for name, cost, nodes in self.prices.items]
        return Prices(
            self.prices.base,
            items,
            "The pilot's price list" if self.prices.stated else "",
            own_costs=self.prices.own_costs,
        )

    def to_settings(self) -> Settings:
        values, goal = msgspec.structs.asdict(self.settings), self.settings.goal
        values["goal"] = goal and Goal(**msgspec.structs.asdict(goal))
        return Settings(id_column=self.id_column, **values)

    def list_fixed_differences(self, other: StoredSetup) -> list[str]:
        """Return the fields in which two setups differ, and that a pilot cannot amend."""
        first, second = self._flatten_fields(), other._flatten_fields()
        return [k for k in first if first[k] != second[k] and k not in AMENDABLE_SETTINGS]

    def _flatten_fields(self) -> dict[str, Any]:
        fields = msgspec.structs.asdict(self)
        fields["prices"] = msgspec.structs.replace(self.prices, own_costs={})  # format 1 has none
        return msgspec.structs.asdict(fields.pop("settings")) | fields
