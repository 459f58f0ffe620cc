from dataclasses import dataclass

import pytest
from support.studies import make_graph

import dagbai
from dagbai.arms.space import ArmSpace
from dagbai.graph.io.read import build_dag
from dagbai.identification.base import IdentificationStrategy
from dagbai.identification.formula import CustomFormula, Formula
from dagbai.identification.implications import list_invalidating_edges
from dagbai.identification.registry import STRATEGIES, build_formula, find_violation


@dataclass(frozen=True)
class ProxyFormula(Formula):
    @property
    def kind(self):
        return "proxy"

    def __str__(self):
        return f"proxy {min(self.covariates)}"


class ProxyStrategy(IdentificationStrategy):
    """A toy criterion: one parentless node whose only child is the treatment."""

    kind = noun = "proxy"

    def enumerate_formulas(self, dag, mode):
        formulas = (ProxyFormula(frozenset([node])) for node in sorted(dag.observed))
        return (formula for formula in formulas if not self.find_violation(dag, formula))

    def find_violation(self, dag, formula):
        if dag.get_parents(formula.nodes) or dag.get_children(formula.nodes) != {dag.treatment}:
            return "it has another edge"
        return None


@pytest.fixture
def proxy_kind(monkeypatch):
    monkeypatch.setitem(STRATEGIES, "proxy", ProxyStrategy())


def make_instrument_graph(latent="U"):
    return make_graph("ZX", "UX", "UY", "XY", latent=latent)


@pytest.mark.parametrize("sets", ["frontier", "minimal", "all"])
@pytest.mark.parametrize("kinds", [None, "proxy"])
def test_registered_kind_is_enumerated(proxy_kind, sets, kinds):
    costs = {"base": 10, "Z": 2}
    (arm,) = dagbai.enumerate_arms(make_instrument_graph(), costs, kinds=kinds, sets=sets)
    assert (arm.kind, arm.nodes, arm.cost, str(arm)) == ("proxy", {"Z"}, 12, "proxy Z")


def test_registered_kind_has_usable_nodes_and_violations(proxy_kind):
    dag, formula = build_dag(make_instrument_graph()), ProxyFormula(frozenset("Z"))
    assert ArmSpace(dag, None).find_usable_nodes() == {"Z"}
    assert find_violation(dag, formula) is None
    assert "latent" in find_violation(dag, ProxyFormula(frozenset("U")))
    assert list_invalidating_edges(dag, "Z", "Y", formula) == ["Z -> Y", "Z <-> Y"]


def test_registered_kind_is_named_in_reason(proxy_kind):
    reason = dagbai.enumerate_arms(make_instrument_graph(latent="UZ")).reason
    assert "No adjustment set or front door or proxy exists" in reason
    assert "any one of 'U', 'Z'" in reason


def test_unregistered_kind_is_rejected():
    with pytest.raises(dagbai.SettingError, match=r"kinds must be one of .*got 'proximal'"):
        dagbai.enumerate_arms(make_instrument_graph(), kinds="proximal")


def test_custom_formula_has_no_graphical_criterion():
    dag = build_dag(make_instrument_graph())
    assert "is open" in find_violation(dag, build_formula(frozenset("Z")))
    assert find_violation(dag, CustomFormula(frozenset("Z"))) is None
