"""The arms of a study: each formula with each estimator, and the user's own arms."""

import pkgutil
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

from dagbai.arms.arm import Arm
from dagbai.arms.family import Family
from dagbai.arms.kinds import list_instruments
from dagbai.arms.space import ArmSpace
from dagbai.costs import CostsLike, Prices
from dagbai.estimators.base import Estimator
from dagbai.estimators.bounded import BoundedCellLearner
from dagbai.estimators.custom import CustomArm, build_custom_estimator
from dagbai.estimators.partially_linear import PARTIALLY_LINEAR
from dagbai.exceptions import CostError, GraphError, SettingError, quote_names
from dagbai.graph.dag import Nodes
from dagbai.graph.io.load import GraphLike
from dagbai.graph.io.read import build_dag, collect_names, read_graph, resolve_nodes
from dagbai.graph.question import Question
from dagbai.identification.formula import CustomFormula
from dagbai.identification.registry import build_formula, find_violation
from dagbai.learners.base import Learner
from dagbai.learners.registry import choose_learners
from dagbai.sequential.measurements import validate_outcome_type
from dagbai.settings import Settings

CandidateT = TypeVar("CandidateT", Arm, Family)


class Candidates(NamedTuple):
    """The arms that are all raced, and the families that are searched."""

    arms: list[Arm]
    families: list[Family]


class _Method(NamedTuple):
    learner: Learner
    estimator: Estimator | None = None
    """None stands for the formula's own estimator."""


class CandidateSet:
    """An arm names its estimator only where a formula has more than one."""

    def __init__(self, space: ArmSpace, settings: Settings) -> None:
        self.space = space = _resolve_instrument(space)
        self.dag = space.dag
        self.has_constant_effect = settings.effect_model == "constant"
        self.bounded_learner = None
        if settings.outcome_range and settings.min_propensity:
            self.bounded_learner = BoundedCellLearner(
                *settings.outcome_range, settings.min_propensity
            )
        learners: dict[str, Learner] = choose_learners(settings.learner, settings.seed)
        if self.bounded_learner:
            learners = {"cells": self.bounded_learner}

        is_slope = self.dag.has_continuous_treatment
        self._methods: dict[str | None, _Method] = {}
        self._general_names: list[str | None] = []
        self._adjustment_names: list[str | None] = []
        for learner_name, learner in learners.items():
            name = learner_name if len(learners) > 1 else None
            self._methods[name] = _Method(learner, PARTIALLY_LINEAR if is_slope else None)
            self._general_names.append(name)
            if self.has_constant_effect and not is_slope:
                name = f"partially linear, {name}" if name else "partially linear"
                self._methods[name] = _Method(learner, PARTIALLY_LINEAR)
                self._adjustment_names.append(name)
        self._candidates: dict[Nodes, Candidates] = {}
        self.custom_arms = [self._register_custom_arm(arm) for arm in settings.extra_arms]

    @classmethod
    def from_graph(cls, graph: GraphLike, costs: CostsLike, settings: Settings) -> Self:
        """Read a graph and its prices. The graph is copied, since results outlive the call."""
        query = settings.treatment, settings.outcome, settings.require, settings.forbid
        question = Question(
            estimand=settings.estimand,
            effect_model=settings.effect_model,
            instruments=collect_names(settings.instruments),
            cluster=settings.cluster,
            weights=settings.weights,
            sampling_probability=settings.sampling_probability,
            repeated_id_column=settings.repeated_id_column,
            unavailable_nodes=frozenset(settings.unavailable_nodes),
        )
        dag = build_dag(read_graph(graph), *query, question)
        validate_outcome_type(dag, settings)
        return cls(ArmSpace(dag, costs, settings.kinds, settings.costs_encoding), settings)

    @cached_property
    def nodes(self) -> Nodes:
        """Every node that an arm might measure."""
        return self.space.find_usable_nodes().union(*(arm.nodes for arm in self.custom_arms))

    def find_common_nodes(self) -> Nodes:
        """Return the nodes that every arm measures."""
        arms, families = self.list_candidates()
        return frozenset.intersection(
            *(a.nodes for a in arms), *(f.required_nodes for f in families)
        )

    def find_common_covariates(self) -> Nodes:
        """Return the nodes that every arm measures, and that none has in another role."""
        arms, families = self.list_candidates()
        formulas = [*(a.formula for a in arms), *(f.formulas.template for f in families)]
        return self.find_common_nodes().difference(*(f.nodes - f.covariates for f in formulas))

    def set_prices(self, prices: Prices) -> None:
        self.space = ArmSpace(self.dag, prices, self.space.kinds)
        self.custom_arms = [
            replace(a, cost=prices.compute_unit_cost(a.nodes)) for a in self.custom_arms
        ]
        self._candidates.clear()

    def get_estimator(self, arm: Arm) -> Estimator:
        estimator = None if arm.instruments else self._methods[arm.estimator].estimator
        return estimator or pkgutil.resolve_name(arm.formula.estimator_path)

    def get_learner(self, arm: Arm) -> Learner:
        return self._methods[arm.estimator].learner

    def list_candidates(self, incomplete_nodes: Iterable[str] = ()) -> Candidates:
        """Return the arms that are not dominated, given the nodes that have missing values."""
        key = self.nodes.intersection(incomplete_nodes)
        if key not in self._candidates:
            self._candidates[key] = self._build_candidates(key)
        return self._candidates[key]

    def list_variants(self, candidate: CandidateT) -> list[CandidateT]:
        """Return an arm or a family with each of its estimators."""
        formula = candidate.formula if isinstance(candidate, Arm) else candidate.formulas.template
        names = self._general_names + (
            self._adjustment_names if formula.kind == "adjustment" else []
        )
        return [replace(candidate, estimator=name) for name in names]

    def resolve_formula(self, *roles: Iterable[str] | None) -> Arm:
        """Return the arm, without a price, of valid covariates, mediators and instruments."""
        dag, space = self.dag, self.space
        node_sets = (resolve_nodes(collect_names(names), dag.attributes) for names in roles)
        arm = Arm(formula=build_formula(*node_sets))
        if not dag.proper_causal_nodes:
            raise GraphError(space.describe_obstacle(False))
        if violation := find_violation(dag, arm.formula):
            valid = next(space.iter_minimal_arms(), None)
            remedy = f"One valid formula is '{valid}'." if valid else space.describe_obstacle(False)
            raise GraphError(f"The formula '{arm}' is not valid: {violation}. {remedy}")
        is_other_instrument = dag.question.estimand == "late" and dag.assigned_node not in arm.nodes
        if arm.instruments and (is_other_instrument or not dag.question.allows_instruments):
            raise SettingError(f"The formula '{arm}' has another estimand than the pilot file's.")
        if len(self._general_names) > 1:
            raise SettingError(
                f"A named formula takes one learner; got {quote_names(self._general_names)}."
            )
        return self.list_variants(arm)[-1]

    def _build_candidates(self, incomplete_nodes: Nodes) -> Candidates:
        listed, families = self.space.partition_arms(incomplete_nodes)
        if obstacle := self.space.describe_obstacle(bool(listed or families or self.custom_arms)):
            raise GraphError(obstacle)
        has_several = len(listed) > 1 or bool(families)
        if self.dag.has_continuous_treatment and has_several and not self.has_constant_effect:
            raise SettingError(
                "With a continuous treatment, each adjustment set estimates a differently weighted "
                "slope. Set effect_model to 'constant' if the slope is the same for all subjects."
            )
        arms = [variant for arm in listed for variant in self.list_variants(arm)] + self.custom_arms
        for arm in [*arms, *(family.find_initial_arm() for family in families)]:
            if not arm.cost:
                raise CostError(
                    f"The formula '{arm}' costs nothing, so any precision would be free. "
                    "Give 'base' the price of one subject with the treatment and the outcome."
                )
        return Candidates(arms, [v for family in families for v in self.list_variants(family)])

    def _register_custom_arm(self, custom: CustomArm) -> Arm:
        if not isinstance(custom, CustomArm) or custom.name in self._methods:
            raise SettingError(
                f"{custom!r} cannot be an extra arm. It needs a unique name, nodes, "
                "and a method influence(train, rows)."
            )
        dag = self.dag
        nodes = resolve_nodes(custom.nodes, dag.attributes) - {dag.treatment, dag.outcome}
        if unobserved := sorted(nodes - dag.observed):
            raise GraphError(
                f"The arm {custom.name!r} needs {quote_names(unobserved)}: latent or forbidden."
            )
        learner = self._methods[self._general_names[0]].learner
        self._methods[custom.name] = _Method(learner, build_custom_estimator(custom))
        arm = Arm.from_prices(CustomFormula(nodes), self.space.prices)
        return replace(arm, estimator=custom.name)


def _resolve_instrument(space: ArmSpace) -> ArmSpace:
    """Refuse instruments without an assumption. For the effect among compliers, fix the one."""
    dag, question = space.dag, space.dag.question
    if (question.instruments or "instrument" in space.kinds) and not question.allows_instruments:
        raise SettingError(
            f"An instrument does not identify estimand={question.estimand!r}. Set estimand='late' "
            "for the effect among compliers, or effect_model='constant' if the effect is the same "
            "for all subjects."
        )
    if question.estimand != "late":
        return space
    nodes = sorted(question.instruments) or list_instruments(dag)
    if len(nodes) > 1:
        raise SettingError(
            f"estimand='late' takes one instrument, since {quote_names(nodes)} each have their own "
            "compliers. Name one in instruments."
        )
    dag = replace(dag, question=replace(question, instruments=frozenset(nodes)))
    return ArmSpace(dag, space.prices, space.kinds)
