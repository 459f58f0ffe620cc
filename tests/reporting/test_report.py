import pickle
import re
import shutil
from dataclasses import replace

import matplotlib as mpl
import networkx as nx
import numpy as np
import pytest
from matplotlib import pyplot
from playwright.sync_api import sync_playwright
from support.cli import run_command
from support.studies import CONFOUNDED_GRAPH, make_confounded_frame

import dagbai
from dagbai.reporting.tables import (
    build_options_table,
    build_purchases_table,
    build_variables_table,
)
from dagbai.reporting.text import describe_methods
from dagbai.results.estimate import LevelMean

mpl.use("agg")
MARKUP_NAME = "<script>document.title = 1</script> $x_$"
FRAME = (
    make_confounded_frame(600)
    .rename(columns={"P": MARKUP_NAME})
    .assign(X=lambda t: t.X.map({0: "<i>", 1: "<u>"}))
)


@pytest.fixture(scope="module")
def plan():
    dag = nx.relabel_nodes(CONFOUNDED_GRAPH, {"P": MARKUP_NAME})
    return dagbai.plan(dag, FRAME, {"base": 10, "V": 0, MARKUP_NAME: 30}, se=0.1)


@pytest.fixture
def browser():
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable)


def test_report_is_self_contained_and_escapes_names(plan, browser, tmp_path):
    path = tmp_path / "report.html"
    dagbai.write_report(plan, path)
    page, requests, errors = browser.new_page(viewport={"width": 375, "height": 700}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(path.as_uri())
    assert (requests, errors) == ([path.as_uri()], [])
    assert page.locator("script, i, u").count() == 0
    assert MARKUP_NAME in page.locator(".answer").inner_text()
    assert all("<script>" in page.locator("svg").nth(i).text_content() for i in (0, 3))
    assert page.locator("svg").count() == 6
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_report_is_reproducible_and_contains_no_subject_data(plan, tmp_path):
    for name, result in {"one": plan, "other": pickle.loads(pickle.dumps(plan))}.items():
        dagbai.write_report(result, tmp_path / f"{name}.html")
    page = (tmp_path / "one.html").read_text("utf-8")
    assert page == (tmp_path / "other.html").read_text("utf-8")
    assert not any(f"{value:.8f}"[:-1] in page for value in FRAME.Y)


def test_every_command_with_a_report_writes_it(tmp_path):
    dag, data = tmp_path / "g.dot", tmp_path / "d.csv"
    dagbai.write_graph(CONFOUNDED_GRAPH, dag)
    make_confounded_frame(300).to_csv(data)
    commands = [
        ["select", dag],
        ["select", dag, "--data-source", data, "--algorithm", "cs-se", "--record", tmp_path / "p"],
        ["pilot", "status", tmp_path / "p"],
    ]
    for i, command in enumerate(commands):
        assert run_command(*command, "--report", tmp_path / f"{i}.html").exit_code == 0
        assert "Measure and adjust for P, V." in (tmp_path / f"{i}.html").read_text("utf-8")
    assert run_command("select", dag, "--report", data).exit_code == 2


def test_results_show_as_tables_and_plots_in_a_notebook(plan):
    for result in (
        plan,
        plan.selection,
        dagbai.enumerate_arms(nx.relabel_nodes(CONFOUNDED_GRAPH, {"P": MARKUP_NAME})),
    ):
        assert "<table" in result._repr_html_()
        assert "<script>" not in result._repr_html_()
    bars = plan.selection.plot_spending().patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(plan.selection.spent)
    counts = [steps.get_data().values.sum() for steps in plan.selection.plot_overlap().patches]
    assert sum(counts) == plan.selection.best.rows
    pyplot.close("all")


def test_the_settings_keep_the_order_of_a_contrast(tmp_path):
    dagbai.write_report(
        dagbai.select(CONFOUNDED_GRAPH, make_confounded_frame(200), contrast=(1, 0)),
        tmp_path / "r.html",
    )
    assert "contrast: 1, 0" in (tmp_path / "r.html").read_text()


def test_cost_plot_shows_each_arm_at_its_cost_and_paired_variance(plan):
    best, rival = plan.selection.arms
    arms = (replace(best, variance=5.0), replace(rival, variance=99.0, ratio=1.5, status="open"))
    axes = replace(plan.selection, best=arms[0], arms=arms).plot_costs()
    pyplot.close("all")

    # The best arm has cost × variance 40 × 5 = 200, so the rival has 300 at a cost of 10.
    points = {group.get_label(): group.get_offsets().tolist() for group in axes.collections}
    assert points == {"best": [[40, 5]], "open": [[10, 30]]}
    assert {label.get_text(): label.xy for label in axes.texts} == {"1": (40, 5), "2": (10, 30)}
    assert np.prod(axes.lines[0].get_xydata(), axis=1) == pytest.approx([200, 200])


def test_methods_paragraph_uses_the_estimator_description(plan):
    record = replace(plan.selection.record, estimator_description="a test estimator")
    sentence = next(describe_methods(replace(plan.selection, record=record), None, "1"))
    assert "by a test estimator, adjusting for" in sentence


@pytest.fixture(scope="module")
def estimate():
    dag = nx.relabel_nodes(CONFOUNDED_GRAPH, {"P": MARKUP_NAME})
    means = (
        LevelMean(level="<i>", mean=0.5, se=0.125, low=0.255, high=0.745),
        LevelMean(level="<u>", mean=1.5, se=0.125, low=1.255, high=1.745),
    )
    return replace(dagbai.estimate(dag, FRAME, covariates=["V", MARKUP_NAME]), means=means)


def test_estimate_report_shows_means_and_plots_and_escapes_names(estimate, browser, tmp_path):
    dagbai.write_report(pickle.loads(pickle.dumps(estimate)), tmp_path / "report.html")
    page = browser.new_page(viewport={"width": 375, "height": 700})
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("script, i, u").count() == 0
    assert page.locator("svg").count() == 3
    assert "<script>" in page.locator("svg").nth(1).text_content()
    assert "1.255 to 1.745" in page.locator("table").first.inner_text()
    assert f"adjusting for {MARKUP_NAME}, V" in page.locator("blockquote").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_estimate_plots_show_its_values_and_it_retains_no_rows(estimate):
    before, after = (line.get_xdata() for line in estimate.plot_balance().lines[:2])
    expected = sorted((abs(entry.before), abs(entry.after)) for entry in estimate.balance)
    assert list(zip(before, after, strict=True)) == expected
    counts = [steps.get_data().values.sum() for steps in estimate.plot_overlap().patches]
    assert counts == FRAME.X.value_counts().sort_index().tolist()
    pyplot.close("all")
    assert len(pickle.dumps(estimate)) < FRAME.Y.nbytes
    assert "<script>" not in estimate._repr_html_()
    assert estimate.to_dict()["means"][1]["mean"] == 1.5


def test_estimate_command_prints_weights_and_writes_a_report(tmp_path):
    dagbai.write_graph(CONFOUNDED_GRAPH, tmp_path / "g.dot")
    make_confounded_frame(300).to_csv(tmp_path / "d.csv")
    inputs = [tmp_path / "g.dot", "--data-source", tmp_path / "d.csv"]
    output = run_command("estimate", *inputs, "--report", tmp_path / "r.html").stdout
    assert "effective rows" in output
    assert "(V) before weighting" in " ".join(output.split())
    assert "selected on the same rows" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("is_existing_data", [False, True])
def test_only_a_pilot_is_said_to_have_spent_money(plan, tmp_path, is_existing_data):
    record = replace(plan.selection.record, is_existing_data=is_existing_data)
    selection = replace(plan.selection, record=record)
    dagbai.write_report(selection, tmp_path / "r.html")
    for text in (repr(selection), (tmp_path / "r.html").read_text("utf-8")):
        assert bool(re.search("[Pp]ilot|spent|recruitment", text)) != is_existing_data
        assert (f"{selection.rows:,} existing rows" in text) == is_existing_data
    assert selection.to_dict()["spent"] == plan.selection.spent


def test_open_option_is_explained(plan):
    options = (plan.options[0], replace(plan.options[-1], role="open"))
    table = build_options_table(replace(plan, options=options))
    assert table.rows[1][0] == "open"
    assert "do not rule out" in table.footnote


def test_variables_bought_in_a_bundle_are_reported_apart_from_their_items(tmp_path):
    (tmp_path / "c.csv").write_text("item,cost,covers\nbase,10,\nV,4,\nP,4,\npanel,3,V P\n")
    plan = dagbai.plan(CONFOUNDED_GRAPH, make_confounded_frame(600), tmp_path / "c.csv", se=0.1)
    variables = build_variables_table(plan)
    assert variables.footnote == "Needed at any price: V."
    assert [(row[0], row[1], row[-1]) for row in variables.rows] == [("yes", "0", "P")]
    assert build_purchases_table(plan).rows == [["yes", "3", "8", "panel"]]
