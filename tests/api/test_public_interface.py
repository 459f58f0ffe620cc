"""Every documented name, keyword, option and JSON key. Additions pass; removals and renames fail.

Names are written in whitespace-separated strings. Default values are not pinned.
"""

import inspect
import json
import shutil
from operator import attrgetter
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import dagbai
import dagbai.simulate
from dagbai.cli import main

FUNCTIONS = """adjustment_sets check draw enumerate_arms estimate explain frontdoor_sets plan
    make_simulator read_graph run_study sample_complexity select select_subsample write_graph
    write_report write_template"""
CLASSES = """Arm ArmList ArmResult Check Constants CustomArm Drawing Estimate Explanation Pilot Plan
    Progress Receipt Request Selection Status Study StudyProgress Subsample"""
EXCEPTIONS = "CostError DagbaiError DataError GraphError PilotError SettingError"

ROLES = "treatment outcome require forbid"
ESTIMAND = "scale estimand cluster weights horizon summary"
MODEL = f"{ROLES} kinds contrast event effect_model learner seed {ESTIMAND}"
READING = "encoding decimal na_values"
DATA = f"{READING} table query costs_encoding id_column"
LIMITS = "epsilon budget min_batch max_batch visits"
BANDIT = f"{LIMITS} delta algorithm bound batch absolute outcome_range min_propensity"

# Each callable's positional parameters, in order, and its other keywords.
SIGNATURES = {
    "read_graph": ("graph", ""),
    "write_graph": ("graph path", ""),
    "make_simulator": ("graph seed", "correlations horizon"),
    "write_template": ("graph path", ""),
    "write_report": ("result path", ""),
    "adjustment_sets": ("graph minimal", ROLES),
    "frontdoor_sets": ("graph minimal", ROLES),
    "enumerate_arms": ("graph costs", f"{ROLES} kinds sets limit encoding"),
    "explain": ("graph costs", f"{ROLES} covariates mediators encoding"),
    "draw": ("graph arm", "treatment outcome"),
    "sample_complexity": ("gaps widths costs epsilon algorithm", ""),
    "select": (
        "graph source costs",
        f"{MODEL} {DATA} {BANDIT} constants extra_arms record progress",
    ),
    "estimate": ("graph source costs", f"{MODEL} {DATA} covariates mediators level rows repeats"),
    "plan": (
        "graph source costs",
        f"{MODEL} {DATA} se budget effect power alpha rows pilot_budget epsilon delta progress",
    ),
    "run_study": (
        "graph source costs",
        f"{MODEL} {DATA} se budget effect power alpha level batch min_batch max_batch visits "
        "extra_arms record progress",
    ),
    "check": ("graph source costs", f"{MODEL} {DATA} covariates mediators alpha rows"),
    "Constants": ("", "lipschitz subgaussian nuisance_error"),
    "Drawing.save": ("self path", ""),
    "Pilot": ("path", ""),
    "Pilot.new": ("path graph costs", f"{MODEL} {BANDIT} {READING} id_column"),
    "Pilot.ask": ("self sheet", ""),
    "Pilot.tell": ("self data", f"request existing again table query {READING}"),
    "Pilot.status": ("self study_budget", ""),
    "Pilot.undo": ("self batch reason", ""),
    "Pilot.amend": ("self costs", f"past encoding {LIMITS}"),
    "Pilot.export": ("self path", "all_rows"),
    "simulate.population": ("family paths number", ""),
    "simulate.Experiment": (
        "",
        "family paths populations runs algorithms bound printed epsilon delta absolute batch "
        "budget learner seed trace",
    ),
    "simulate.Experiment.run": ("self jobs scheduler", ""),
}

ARM = "kind covariates mediators cost"
ARM_RESULT = f"{ARM} variance variance_low variance_high ratio low high rows status reason"
SELECTION = """best arms certified regret_bound complete spent rows stop disagreement buy contrast
    notes"""
ESTIMATE = "effect se low high level contrast formula covariates mediators notes rows used"
SIZES = "subjects subjects_low subjects_high budget budget_low budget_high se se_low se_high"
PLAN = f"best buy certified disagreement notes options break_even {SIZES}"
BREAK_EVEN = "item bought price low high"
CHECK = "passed notes formula independences formulas disagreements"
INDEPENDENCE = "a b given correlation p harmful"
DISAGREEMENT = "arms effects se p"
REQUEST = "done stop number rows columns buy price total"
RECEIPT = "batch request origin told rows repeated spent withdrawn new ignored_columns notes"
STATUS = "done spent rows rivals batches waiting outlook"
OUTLOOK = "rows cost pays"
CONVERTERS = "to_frame to_dict _repr_html_"
PLOTS = "draw plot_costs plot_race plot_spending plot_overlap plot_precision"

ATTRIBUTES = {
    "ArmList": "complete reason _repr_html_",
    "Arm": ARM,
    "Explanation": "valid dominated_by reason",
    "Drawing": "svg save",
    "Selection": f"{SELECTION} rivals {PLOTS} {CONVERTERS}",
    "ArmResult": ARM_RESULT,
    "Progress": "rows spent arms rivals regret_bound",
    "Estimate": f"{ESTIMATE} {CONVERTERS}",
    "Plan": f"{PLAN} selection {CONVERTERS}",
    "option": f"role at_least {SIZES}",
    "break_even": BREAK_EVEN,
    "Check": f"{CHECK} failed {CONVERTERS}",
    "independence": INDEPENDENCE,
    "disagreement": DISAGREEMENT,
    "Request": REQUEST,
    "Receipt": RECEIPT,
    "Status": f"{STATUS} selection {CONVERTERS}",
    "outlook": OUTLOOK,
}

FORMULA_OPTIONS = "adjust mediator"
DATA_OPTIONS = f"{MODEL} {DATA} costs data_source json"
# Each command's arguments, in order, and its options, with "_" for "-".
COMMANDS = {
    "arms": ("graph", f"{ROLES} costs kinds encoding sets limit draw arm json"),
    "explain": ("graph", f"{ROLES} {FORMULA_OPTIONS} costs encoding json"),
    "convert": ("graph output", ""),
    "select": ("graph", f"{DATA_OPTIONS} {BANDIT} record report"),
    "estimate": ("graph", f"{DATA_OPTIONS} {FORMULA_OPTIONS} level rows repeats"),
    "plan": (
        "graph",
        f"{DATA_OPTIONS} se budget effect power alpha rows pilot_budget epsilon delta report",
    ),
    "study": (
        "graph",
        f"{DATA_OPTIONS} se budget effect power alpha level batch min_batch max_batch visits "
        "record report",
    ),
    "sample": (
        "graph",
        f"{DATA_OPTIONS} {FORMULA_OPTIONS} budget output phase1_variable sampling_probability",
    ),
    "check": ("graph", f"{DATA_OPTIONS} {FORMULA_OPTIONS} alpha rows"),
    "pilot new": ("file graph", f"{MODEL} {BANDIT} {READING} costs id_column json"),
    "pilot ask": ("file", "sheet min_batch max_batch visits json"),
    "pilot tell": ("file data", f"request existing again table query {READING} json"),
    "pilot status": ("file", "study_budget report json"),
    "pilot undo": ("file", "batch reason json"),
    "pilot amend": ("file", f"costs encoding past {LIMITS} json"),
    "pilot export": ("file output", "all_rows json"),
    "simulate": (
        "",
        f"{SIGNATURES['simulate.Experiment'][1]} figure jobs scheduler output overwrite json",
    ),
}

INPUTS = "graph.dot --data-source data.csv --costs costs.csv"
SELECTION_KEYS = {"": f"{SELECTION} epsilon delta absolute", "best": ARM_RESULT, "arms": ARM_RESULT}
# Each command line's keys: "" is the top level, and a name is that object or that list's first.
JSON_KEYS = {
    "arms graph.dot": {"": "nodes edges complete reason arms", "arms": f"{ARM} estimator"},
    "explain graph.dot --adjust V": {"": "valid reason dominated_by"},
    f"select {INPUTS}": SELECTION_KEYS,
    f"estimate {INPUTS}": {"": ESTIMATE},
    f"plan {INPUTS} --se 0.1": {
        "": f"{SELECTION_KEYS['']} {PLAN} goal",
        "goal": "se budget effect power alpha",
        "options": f"role {ARM} estimator variance rows {SIZES} at_least reason",
        "break_even": f"{BREAK_EVEN} cost",
    },
    "check graph.dot --data-source biased.csv --costs costs.csv": {
        "": f"{CHECK} alpha rows",
        "formula": ARM,
        "formulas": ARM,
        "independences": f"{INDEPENDENCE} rows failed",
        "disagreements": DISAGREEMENT,
    },
    "pilot new new.pilot graph.dot": {"": "file"},
    "pilot ask study.pilot": {"": REQUEST},
    "pilot tell study.pilot biased.csv --again": {"": RECEIPT},
    "pilot status study.pilot --study-budget 1e6": {
        "": f"{SELECTION_KEYS['']} {STATUS}",
        "batches": RECEIPT,
        "outlook": f"{OUTLOOK} rows_high cost_high best_rows best_cost saving",
    },
    "pilot undo study.pilot": {"": RECEIPT},
    "pilot amend study.pilot --epsilon 0.1": {"": "file"},
    "pilot export study.pilot export.csv": {"": "file"},
    "simulate --paths 1 --populations 1 --runs 1 --algorithms race --jobs 1 --output runs": {
        "": "settings summary output",
        "settings": SIGNATURES["simulate.Experiment"][1],
        "summary": "formulas algorithm wrong capped runs rows spent",
    },
}

GRAPH = "digraph { X [exposure=true]; Y [outcome=true]; V -> X -> Y; V -> Y; P -> Y }"
PRICES = {"base": 10, "V": 0, "P": 40}  # the two arms tie
# A valid value for each keyword that a function may accept through `**options`.
KEYWORD_VALUES = {
    "treatment": "X",
    "outcome": "Y",
    "require": ["V"],
    "forbid": ["P"],
    "kinds": ["adjustment"],
    "contrast": "1 vs 0",
    "effect_model": "any",
    "learner": "linear",
    "seed": 1,
    "encoding": "utf-8",
    "costs_encoding": "utf-8",
    "decimal": ".",
    "na_values": [-999],
    "id_column": "id",
    "epsilon": 0.1,
    "delta": 0.1,
    "budget": 1e5,
    "algorithm": "cs-lucb",
    "bound": "asymptotic",
    "absolute": False,
    "batch": 100,
}


def get_missing_names(expected, actual):
    return set(expected.split()) - set(actual)


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """A graph, prices, a pilot file, a table that fits the graph and one that violates it."""
    directory, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    v, x = rng.integers(0, 2, (2, 400))
    p, noise = rng.normal(size=(2, 400))
    frame = pd.DataFrame({"id": range(400), "V": v, "P": p, "X": x, "Y": x + v + 2 * p + noise})
    frame.to_csv(directory / "data.csv", index=False)
    biased = frame.assign(P=p + x, Y=frame.Y + 2 * x)
    biased.to_csv(directory / "biased.csv", index=False)
    (directory / "graph.dot").write_text(GRAPH)
    pd.Series(PRICES, name="cost").to_csv(directory / "costs.csv", index_label="item")
    dagbai.Pilot.new(directory / "study.pilot", directory / "graph.dot", PRICES).tell(frame)
    return directory


@pytest.fixture
def working_directory(study_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(study_directory, tmp_path / "study"))


@pytest.fixture(scope="module")
def results(study_directory):
    graph, data = study_directory / "graph.dot", study_directory / "data.csv"
    arms, updates = dagbai.enumerate_arms(graph, PRICES), []
    selection = dagbai.select(graph, data, PRICES, progress=updates.append)
    plan = dagbai.plan(graph, data, PRICES, se=0.1)
    check = dagbai.check(graph, study_directory / "biased.csv", PRICES)
    pilot = dagbai.Pilot(shutil.copy(study_directory / "study.pilot", study_directory / "copy"))
    status = pilot.status(1e6)
    return {
        "ArmList": arms,
        "Arm": arms[0],
        "Explanation": dagbai.explain(graph, covariates=["V"]),
        "Drawing": dagbai.draw(graph, arms[0]),
        "Selection": selection,
        "ArmResult": selection.best,
        "Progress": updates[-1],
        "Estimate": dagbai.estimate(graph, data, covariates=["V"]),
        "Plan": plan,
        "option": plan.options[0],
        "break_even": plan.break_even[0],
        "Check": check,
        "independence": check.independences[0],
        "disagreement": check.disagreements[0],
        "Request": pilot.ask(),
        "Receipt": status.batches[0],
        "Status": status,
        "outlook": status.outlook,
    }


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (dagbai, f"{FUNCTIONS} {CLASSES} {EXCEPTIONS}"),
        (dagbai.simulate, "Experiment Population population"),
    ],
    ids=["dagbai", "dagbai.simulate"],
)
def test_exports(module, names):
    assert not get_missing_names(names, module.__all__)
    assert all(callable(getattr(module, name)) for name in names.split())


def test_exceptions_share_base_class():
    assert all(issubclass(getattr(dagbai, name), dagbai.DagbaiError) for name in EXCEPTIONS.split())


def test_read_graph_returns_digraph(study_directory):
    assert isinstance(dagbai.read_graph(study_directory / "graph.dot"), nx.DiGraph)


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    positional, keywords = (names.split() for names in SIGNATURES[name])
    signature = inspect.signature(attrgetter(name)(dagbai))
    assert [*signature.parameters][: len(positional)] == positional
    signature.bind_partial(*positional, **dict.fromkeys(keywords))
    signature.bind_partial(**dict.fromkeys(positional))


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize("name", ["select", "estimate", "plan", "check", "Pilot.new"])
def test_keywords_are_accepted_at_run_time(name):
    """A signature with `**options` binds any keyword, so this passes valid values."""
    documented = SIGNATURES[name][1].split()
    options = {key: value for key, value in KEYWORD_VALUES.items() if key in documented}
    inputs = ("new.pilot", "graph.dot") if name == "Pilot.new" else ("graph.dot", "data.csv")
    assert attrgetter(name)(dagbai)(*map(Path, inputs), Path("costs.csv"), **options) is not None


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_result_attributes(name, results):
    assert not get_missing_names(ATTRIBUTES[name], dir(results[name]))
    if name[0].isupper():
        assert isinstance(results[name], getattr(dagbai, name))


@pytest.mark.parametrize("name", COMMANDS)
def test_command_parameters(name):
    command = main
    for word in name.split():
        command = command.get_command(None, word)
    arguments, options = COMMANDS[name]
    flags = [flag for parameter in command.params for flag in parameter.opts]
    assert sum(not flag.startswith("-") for flag in flags) == len(arguments.split())
    assert {"--" + option.replace("_", "-") for option in options.split()} <= set(flags)


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize("command_line", JSON_KEYS)
def test_json_keys(command_line):
    result = CliRunner().invoke(main, [*command_line.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    document = json.loads(result.stdout)
    for key, expected in JSON_KEYS[command_line].items():
        value = document[key] if key else document
        assert not get_missing_names(expected, value[0] if isinstance(value, list) else value), key
