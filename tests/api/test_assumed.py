"""What a user sees of a plan without data, of a simulated source and of a template."""

import json
import re

import numpy as np
import pytest
from support.assumed_graphs import CONFOUNDED, PRICES, build_graph
from support.cli import run_command

import dagbai
import dagbai.simulate
from dagbai.planning.model_variances import LOST_SUBJECT_COUNT, LOST_SUBJECTS_PER_NODE

RANGED = CONFOUNDED + 'P -> Y [beta="0.1..0.7"] A -> X [odds_ratio="1.9..2.1"]'
PROXIED = CONFOUNDED + "Q -> A [beta=0.8]"


def write_inputs(directory, text, prices=PRICES):
    dagbai.write_graph(build_graph(text), directory / "graph.dot")
    rows = "".join(f"{item},{cost}\n" for item, cost in prices.items())
    (directory / "costs.csv").write_text(f"item,cost\n{rows}")
    return directory / "graph.dot", "--costs", directory / "costs.csv"


@pytest.mark.parametrize(
    ("text", "prices", "arguments"),
    [
        (CONFOUNDED, PRICES, ["--se", 0.1]),
        (CONFOUNDED, PRICES, ["--budget", 20_000]),
        (PROXIED, PRICES | {"A": 300, "Q": 1}, ["--se", 0.05, "--phases", 2]),
    ],
)
def test_plan_without_data_lists_its_assumptions_and_names_no_pilot(
    text, prices, arguments, tmp_path
):
    command = ["plan", *write_inputs(tmp_path, text, prices), *arguments]

    printed = run_command(*command, "--report", tmp_path / "plan.html").stdout
    document = run_command(*command, "--json").stdout

    for output in (printed, document, (tmp_path / "plan.html").read_text()):
        assert not re.search("pilot|certif", output, re.IGNORECASE)
        assert "assumed" in output
        assert re.search("P -(>|&gt;) Y", output)
    assert {"subject": "X", "attribute": "prevalence", "value": 0.4, "low": 0.4, "high": 0.4} in (
        json.loads(document)["assumptions"]
    )
    assert bool(json.loads(document)["second_phase"]) == ("--phases" in arguments)


@pytest.mark.parametrize(
    "arguments",
    [["select"], ["plan", "--se", 0.1], ["study", "--se", 0.2], ["estimate", "--rows", 500]],
)
@pytest.mark.parametrize("is_table", [False, True])
def test_simulated_sources_are_reported_as_assumed(arguments, is_table, tmp_path):
    graph, *costs = write_inputs(tmp_path, CONFOUNDED)
    source, (name, *options) = ["--data-source", graph], arguments
    if is_table:
        dagbai.make_simulator(graph)(500, list("XYAP")).to_csv(tmp_path / "rows.csv", index=False)
        source = ["--data-source", tmp_path / "rows.csv", "--simulated"]
        options = [] if name == "estimate" else options
    command = [name, graph, *costs, *source, *options]

    printed = run_command(*command, "--report", tmp_path / "page.html").stdout

    for output in (printed, (tmp_path / "page.html").read_text()):
        assert not re.search("pilot|certif", output, re.IGNORECASE)
        assert "These figures are assumed" in output
    assert json.loads(run_command(*command, "--json").stdout)["assumed"] is True


def test_a_recorded_rehearsal_stays_assumed(tmp_path):
    graph = build_graph(CONFOUNDED)

    dagbai.select(graph, dagbai.make_simulator(graph), PRICES, record=tmp_path / "a.pilot")

    plan = dagbai.plan(tmp_path / "a.pilot", se=0.05)
    assert plan.assumed
    assert not plan.certified


def test_data_decide_whatever_the_graph_assumes():
    frame = dagbai.make_simulator(build_graph(CONFOUNDED))(600, list("XYAP"))
    plain, wrong = build_graph("A -> {X Y} {P X} -> Y"), build_graph(CONFOUNDED + "P -> Y [beta=x]")

    first, second = (dagbai.plan(graph, frame, PRICES, se=0.1) for graph in (plain, wrong))

    assert first.to_dict() == second.to_dict()
    assert not second.assumed
    assert any("beta=x" in note for note in dagbai.check(wrong, frame).notes)


def test_check_names_the_assumptions_that_are_off():
    frame = dagbai.make_simulator(build_graph(CONFOUNDED + "Y [sd=8] A [sd=3]"))(4000, list("XYAP"))
    stated = CONFOUNDED + 'Y [sd=8] A -> X [odds_ratio=1.2] P -> Y [beta="0.1..0.3"]'

    result = dagbai.check(build_graph(stated), frame)

    off = {each.assumption.subject: each.estimate for each in result.assumptions if each.is_off}
    assert off == pytest.approx({"A -> X": 2, "P -> Y": 0.5}, rel=0.1)
    assert len(result.assumptions) == 6
    assert result.passed


def test_check_intervals_cover_true_survival_and_cluster_values():
    graph = build_graph(
        "cluster_size=10 X [prevalence=0.4, icc=0.2] A [icc=0.3] A -> X [odds_ratio=2] "
        'Y [columns="t,d", type=survival, event_rate=0.2, censoring_rate=0.1] '
        "{A X} -> Y [hazard_ratio=1.6]"
    )
    sources = (dagbai.make_simulator(graph, seed) for seed in range(25))

    results = [
        dagbai.check(graph, each, rows=1500, horizon=5, cluster="c", covariates=["A"])
        for each in sources
    ]

    assert {len(result.assumptions) for result in results} == {8}
    assert sum(any(each.is_off for each in result.assumptions) for result in results) <= 4


def test_ranges_rank_the_assumptions_and_value_a_pilot():
    graph = build_graph(RANGED)

    large, small = (dagbai.plan(graph, None, PRICES | {"P": 4}, se=se) for se in (0.02, 0.2))

    assert large.sensitivity.effects[0].assumption.subject == "P -> Y"
    assert large.sensitivity.pilot_pays
    assert not small.sensitivity.pilot_pays
    # P is bought; at beta=0.1 it costs 26/22 as much, and removes 0.01 of 0.8 residual variance.
    assert large.sensitivity.worst_regret == pytest.approx(26 / 22 * 0.74 / 0.75 - 1, abs=0.005)
    widths = [bar.get_width() for bar in large.plot_sensitivity().patches]
    assert max(widths) == large.sensitivity.effects[0].at_low - large.subjects


def test_power_alone_is_for_the_models_effect():
    graph = build_graph(CONFOUNDED + "Y [sd=10]")

    plan = dagbai.plan(graph, power=0.9)

    assert plan.goal.effect == pytest.approx(3, rel=0.002)
    assert plan.subjects == pytest.approx(dagbai.plan(graph, effect=3, power=0.9).subjects, abs=2)
    with pytest.raises(dagbai.SettingError, match="allow one of 0"):
        dagbai.plan(build_graph(CONFOUNDED + 'X -> Y [beta="-0.1..0.4"]'), power=0.9)


def test_break_even_price_is_where_the_plan_changes():
    graph = build_graph(CONFOUNDED)
    (price,) = [
        e.price for e in dagbai.plan(graph, None, PRICES, se=0.1).break_even if e.item == "P"
    ]

    below, above = (
        dagbai.plan(graph, None, PRICES | {"P": price * factor}, se=0.1) for factor in (0.98, 1.02)
    )

    assert (below.best.nodes, above.best.nodes) == ({"A", "P"}, {"A"})


def test_an_instruments_power_is_that_of_the_reduced_form():
    text = (
        "X [prevalence=0.5] Z [prevalence=0.5] U [latent] U -> X [odds_ratio=3] U -> Y [beta=0.5] "
        "Z -> X [odds_ratio=5] X -> Y [beta=0.6]"
    )
    graph = build_graph(text)
    frame = dagbai.make_simulator(graph)(200_000, list("XYZ"))
    groups = frame.groupby("Z").Y
    expected = 2 * groups.var().sum() * (2.8016 / np.ptp(groups.mean())) ** 2

    assumed = dagbai.plan(graph, estimand="late", effect=0.6, power=0.8)
    from_data = dagbai.plan(graph, frame, estimand="late", effect=0.6, power=0.8)

    sizes = [assumed.subjects - LOST_SUBJECT_COUNT - LOST_SUBJECTS_PER_NODE, from_data.subjects]
    assert sizes == pytest.approx([expected] * 2, rel=0.06)


@pytest.mark.parametrize("keyword", [{"rows": 100}, {"weights": "w"}, {"pilot_budget": 10}])
def test_keywords_of_data_are_refused_without_data(keyword):
    with pytest.raises(dagbai.SettingError, match=f"'{next(iter(keyword))}' needs data"):
        dagbai.plan(build_graph(CONFOUNDED), se=0.1, **keyword)


@pytest.mark.parametrize("suffix", ["dot", "dagitty"])
def test_a_template_has_exactly_the_blanks_that_a_plan_needs(suffix, tmp_path):
    text = "A -> {X Y} B -> Y [beta=0.2] X -> Y Y -> D X -> E A <-> B"
    dagbai.write_graph(build_graph(text), tmp_path / "graph.dot")
    path = tmp_path / f"model.{suffix}"

    result = run_command("template", tmp_path / "graph.dot", path, "--binary", "B")

    assert "odds_ratio (given" in result.stdout
    assert path.read_text().count('"?"') == 8
    assert not re.search(r'"[DE]" \[', path.read_text())
    with pytest.raises(dagbai.GraphError, match="prevalence of"):
        dagbai.plan(path, se=0.1)
    path.write_text(path.read_text().replace('"?"', "0.3"))
    assert dagbai.plan(path, se=0.1).best.nodes == {"A", "B"}
    assert run_command("template", tmp_path / "graph.dot", path).exit_code == 2


def test_experiments_run_on_a_users_graph():
    experiment = dagbai.simulate.Experiment(
        graph=build_graph(RANGED), costs=PRICES, populations=2, runs=1, subjects=300
    )

    runs = [result.run for result in experiment.run()]

    assert [run["algorithm"] for run in runs] == ["study", "race"] * 2
    assert all(run["formulas"] == 2 and 0.7 < run["cost_ratio"] < 20 for run in runs)


def test_two_phase_range_covers_the_plan_at_each_end():
    """Two phases save most where B predicts least, although one phase saves most elsewhere."""
    text = "X [prevalence=0.5] X -> Y [beta=0.3] B -> X [odds_ratio=1.3] B -> Y [beta={}]"
    ranged, weak, strong = (
        dagbai.plan(
            build_graph(text.format(beta)), costs={"base": 10, "B": 200}, power=0.8, phases=2
        )
        for beta in ('"0.01..0.5"', 0.01, 0.5)
    )
    (effect,) = ranged.sensitivity.effects
    assert strong.budget <= ranged.budget_high < 1.5 * strong.budget
    assert ranged.budget_low == pytest.approx(weak.budget, rel=0.1)
    assert (effect.at_low, effect.at_high) == (ranged.subjects_low, ranged.subjects_high)


def test_upper_size_is_found_inside_a_range():
    graph = build_graph('X [prevalence=0.5] Y [prevalence="0.1..0.6"] X -> Y [odds_ratio=1.01]')
    expected = 4 * 0.5 * 0.5 / 0.03**2
    assert dagbai.plan(graph, se=0.03).subjects_high == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("odds_ratio", [1, '"0.8..3"'])
def test_instrument_that_may_have_no_effect_is_refused(odds_ratio):
    graph = build_graph(
        f"Z [prevalence=0.5] X [prevalence=0.4] U [latent] Z -> X [odds_ratio={odds_ratio}] "
        "U -> X [odds_ratio=2] U -> Y [beta=0.3] X -> Y [beta=0.3]"
    )
    with pytest.raises(dagbai.GraphError, match="from 'Z' to 'X' allow an instrument with no"):
        dagbai.plan(graph, estimand="late", effect=0.3, power=0.8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Y [variance=100]", "Did you mean 'sd'"),
        ("A [prev=0.3]", "Did you mean 'prevalence'"),
        ("X -> Y [odds_ratio=2]", "X -> Y has odds_ratio"),
    ],
)
def test_attribute_that_would_be_ignored_is_refused(text, message):
    with pytest.raises(dagbai.GraphError, match=message):
        dagbai.plan(build_graph(CONFOUNDED + text), se=0.1)


@pytest.mark.parametrize(("stated", "blank"), [("X", "Y"), ("Y", "X")])
def test_clusters_need_the_icc_of_both_treatment_and_outcome(stated, blank):
    graph = build_graph(f"X [prevalence=0.5] {stated} [icc=0.1] X -> Y [beta=0.3]")
    graph.graph["cluster_size"] = 20
    with pytest.raises(dagbai.GraphError, match=f"'{blank}' needs an icc"):
        dagbai.plan(graph, se=0.1)


def test_event_rate_alone_declares_a_censored_time():
    graph = build_graph(
        "X [prevalence=0.5] Y [event_rate=0.1,censoring_rate=0] X -> Y [hazard_ratio=1]"
    )
    risk = 1 - np.exp(-0.5)
    expected = 4 * risk * (1 - risk) / 0.02**2
    assert dagbai.plan(graph, se=0.02, horizon=5).subjects == pytest.approx(expected, rel=0.01)
    with pytest.raises(dagbai.SettingError, match="still at risk at horizon=500"):
        dagbai.plan(graph, se=0.02, horizon=500)


def test_correlations_as_a_paper_prints_them_give_the_same_plan(write):
    graph = build_graph("X [prevalence=0.5] A -> X [odds_ratio=2] A -> Y X -> Y [beta=0.2]")
    clean = write("clean.csv", ",A,Y\nA,1,0.4\nY,0.4,1\n")
    printed = write("printed.csv", "Variable;Mean;A;Y;\n;;;;\nA;51;-;;\ny;7;.40**;-;\n\n")
    expected, actual = (dagbai.plan(graph, se=0.1, correlations=path) for path in (clean, printed))
    assert actual.subjects == expected.subjects
