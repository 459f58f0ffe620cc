"""Processor seconds and peak memory of whole commands, as their inputs grow.

Usage: limits.py pairs [GRAPH ...] | commands | maxima

`pairs` compares hard inputs with easy ones; each GRAPH adds its frontier at random prices.
`commands` runs every command at a usual size, and at ten times each dimension.
`maxima` runs the largest inputs that docs/formats.md allows.
"""

import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from inputs import Inputs, Size, write_inputs
from timing import DAGBAI, NHEFS, Usage, measure_usage, print_row, run_process

import dagbai

SEED = 19
USUAL = Size(edge_share=0.5)
SIZES = {
    "Usual": USUAL,
    "Rows": USUAL._replace(rows=20_000),
    "Columns": USUAL._replace(columns=100),
    "Categories": USUAL._replace(categories=100),
    "Nodes": USUAL._replace(covariates=80),
}
MAXIMA = {
    "8 million rows of 6 columns": (
        "estimate",
        USUAL._replace(rows=8_000_000, covariates=3),
    ),
    "A race to 5 million rows": ("select, tied", Size(5_000_000, 3, categories=0)),
    "A pilot file of 20 million cells": ("pilot status", USUAL._replace(rows=1_800_000)),
    "200 optional nodes": ("select", Size(30_000, 202, categories=0, confounder_share=0)),
    "300 measured nodes": ("check", Size(50_000, 300, categories=0, confounder_share=0.9)),
    "200 modelled nodes": ("plan, no data", Size(covariates=197)),
}
_TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()


def create_directory():
    return Path(tempfile.mkdtemp(dir=_TEMPORARY_DIRECTORY.name))


@cache
def get_inputs(size):
    return write_inputs(create_directory(), size, SEED)


def build_pilot_command(name, inputs, directory):
    path = directory / "pilot.db"
    run_process(DAGBAI, "pilot", "new", path, inputs.graph, "--costs", inputs.costs)
    tell = ["pilot", "tell", path, inputs.data, "--existing"]
    if name == "tell":
        return tell
    run_process(DAGBAI, *tell)
    return ["pilot", name, path, *([directory / "rows.csv"] if name == "export" else [])]


def build_sample_command(inputs, directory):
    frame = pd.read_csv(inputs.data)
    frame.drop(columns="V1").to_csv(directory / "cohort.csv", index=False)
    arguments = inputs._replace(data=directory / "cohort.csv").arguments
    return ["sample", *arguments, "--budget", 3000, "--output", directory / "sampled.csv"]


def build_command(name, inputs):
    directory, costs = create_directory(), ["--costs", inputs.costs]
    if name.startswith("pilot"):
        return build_pilot_command(name.split()[1], inputs, directory)
    if name == "sample":
        return build_sample_command(inputs, directory)
    return {
        "arms": ["arms", inputs.graph, *costs],
        "explain": ["explain", inputs.graph, *costs, "--adjust", "V0", "--adjust", "V1"],
        "convert": ["convert", inputs.graph, directory / "graph.dagitty"],
        "template": ["template", inputs.graph, directory / "blanks.dot"],
        "plan, no data": ["plan", inputs.model, *costs, "--power", 0.8],
        "select": ["select", *inputs.arguments],
        "select, tied": ["select", *inputs.arguments, "--epsilon", 0, "--batch", 5_000_000],
        "select --report": ["select", *inputs.arguments, "--report", directory / "report.html"],
        "plan": ["plan", *inputs.arguments, "--se", 0.05],
        "plan --phases 2": ["plan", *inputs.arguments, "--se", 0.05, "--phases", 2],
        "estimate": ["estimate", *inputs.arguments],
        "check": ["check", *inputs.arguments],
        "study": ["study", *inputs.arguments, "--se", 0.08],
    }[name]


def measure_command(name, inputs):
    inputs = get_inputs(inputs) if isinstance(inputs, Size) else inputs
    return measure_usage(DAGBAI, *build_command(name, inputs))


def write_workbook(inputs, has_far_cell):
    path = create_directory() / "data.xlsx"
    with pd.ExcelWriter(path, engine="xlsxwriter") as writer:
        pd.read_csv(inputs.data).to_excel(writer, sheet_name="data", index=False)
        if has_far_cell:
            sheet = writer.book.add_worksheet("notes")
            sheet.write("A1", "notes")
            sheet.write("BZ1048576", "stray")
    return inputs._replace(data=path)


def write_random_prices(graph):
    nodes, path = sorted(dagbai.read_graph(graph)), create_directory() / "costs.csv"
    prices = np.random.default_rng(SEED).uniform(1, 20, len(nodes)).round(2)
    pd.DataFrame({"item": ["base", *nodes], "cost": [50, *prices]}).to_csv(path, index=False)
    return Inputs(Path(graph), None, path, None)


def print_pair(label, hard, easy):
    ratios = (round(a / b, 2) for a, b in zip(hard, easy, strict=True))
    print_row(label, *(format_usage(each) for each in (hard, easy)), *ratios)


def format_usage(usage: Usage):
    return f"{usage.seconds:.1f} s, {usage.megabytes:,} MB"


def compare_pairs(*graphs):
    print_row("Input, and what it is compared with", "Usage", "Reference", "Time", "Memory")
    print_row(*["---"] * 5)
    wide, large = USUAL._replace(categories=0), USUAL._replace(rows=200_000, covariates=12)
    for label, name, hard, easy in [
        (
            "`plan`, 20,000 rows: 1,000 categories, 10",
            "plan",
            SIZES["Rows"]._replace(categories=1000),
            SIZES["Rows"],
        ),
        (
            "`select`, 2,000 rows: 200 covariates, 20",
            "select",
            wide._replace(covariates=200),
            wide._replace(covariates=20),
        ),
        ("`check`, 2,000 rows: 80 covariates, 8", "check", wide._replace(covariates=80), wide),
        (
            "`select`: a workbook with a far cell, one without",
            "select",
            *(write_workbook(get_inputs(USUAL), flag) for flag in (True, False)),
        ),
    ]:
        print_pair(label, measure_command(name, hard), measure_command(name, easy))
    reference = measure_command("estimate", large)
    for name in ("pilot tell", "pilot status"):
        print_pair(f"200,000 rows: `{name}`, `estimate`", measure_command(name, large), reference)
    nhefs = Inputs(*(NHEFS / name for name in ("graph.dot", "data.csv", "costs.csv")), None)
    for graph in graphs:
        inputs = write_random_prices(graph)
        arms = dagbai.enumerate_arms(graph, inputs.costs, kinds=["adjustment"], limit=None)
        label = f"`arms` on {Path(graph).stem} ({len(arms):,}, complete: {arms.complete})"
        usages = measure_command("arms", inputs), measure_command("select", nhefs)
        print_pair(f"{label}, `select` on NHEFS", *usages)


def compare_commands(*names):
    names = names or [
        *("arms", "explain", "convert", "template", "plan, no data", "select", "select --report"),
        *("plan", "plan --phases 2", "estimate", "check", "study", "sample"),
        *("pilot tell", "pilot ask", "pilot status", "pilot export"),
    ]
    print_row("Command", *SIZES)
    print_row(*["---"] * (1 + len(SIZES)))
    for name in names:
        print_row(f"`{name}`", *(format_usage(measure_command(name, s)) for s in SIZES.values()))


def measure_maxima(*labels):
    print_row("Input", "Command", "Usage")
    print_row(*["---"] * 3)
    for label in labels or MAXIMA:
        name, size = MAXIMA[label]
        print_row(label, f"`{name}`", format_usage(measure_command(name, size)))


if __name__ == "__main__":
    tables = {"pairs": compare_pairs, "commands": compare_commands, "maxima": measure_maxima}
    tables[sys.argv[1]](*sys.argv[2:])
