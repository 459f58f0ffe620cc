"""Category labels and the reference level."""

import csv
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet
from support.sources import open_source
from support.tables import (
    DAG,
    FRAME,
    ROW_COUNT,
    estimate_summary,
    read_through_pilot,
)

import dagbai
from dagbai.data.levels import build_category_keys


@pytest.mark.parametrize(
    ("reference", "level"),
    [
        ("untreated", "treated"),
        ("placebo", "drug"),
        ("control", "case"),
        ("Unchecked", "Checked"),
        ("Usual care", "Intervention"),
        ("non-smoker", "current smoker"),
        ("not_exposed", "exposed"),
        ("5 mg", "10 mg"),
        ("low", "high"),
        ("Low dose", "High dose"),
        ("conventional", "tight control"),
        ("diet", "weight control"),
        ("no exercise", "usual exercise"),
        ("Placebo", "Birth control"),
        ("Usual care", "Glucose control"),
        ("sham surgery", "non-invasive surgery"),
        ("healthy control", "case"),
        ("(1)", "(2)"),
    ],
)
def test_reference_level_is_inferred_from_label(reference, level):
    labels = {0: reference, 1: level}
    binary = FRAME.assign(Y=1 * (FRAME.Y > 1100))
    expected = pytest.approx(estimate_summary(binary))
    assert estimate_summary(binary.assign(X=binary.X.map(labels))) == expected
    if "mg" not in level:
        assert estimate_summary(binary.assign(Y=binary.Y.map(labels))) == expected


def test_declared_order_and_event_survive_stacking_and_pilot_files(tmp_path):
    levels = pd.Categorical.from_codes(FRAME.X, ["white", "brown"], ordered=True)
    frame = FRAME.assign(X=levels, Y=np.where(FRAME.Y > 1100, 1, 2))
    expected = estimate_summary(FRAME.assign(Y=1 * (FRAME.Y > 1100)))
    assert estimate_summary(frame, event=1) == pytest.approx(expected)
    assert estimate_summary([frame[:100], frame[100:]], event="1") == pytest.approx(expected)
    pilot = dagbai.Pilot.new(tmp_path / "study.pilot", DAG, event=1)
    pilot.tell(frame)
    recorded = dagbai.select(DAG, frame, event=1, record=tmp_path / "recorded.pilot")
    for result in (pilot.status().selection, recorded):
        assert re.search(r"Y = 1 .* X = brown \S+ white$", result.contrast)
    with pytest.raises(dagbai.DataError, match="event='3'"):
        estimate_summary(frame, event=3)


def write_quoted_csv(frame, path):
    path = path.with_suffix(".csv")
    frame.to_csv(path, quoting=csv.QUOTE_NONNUMERIC)
    return path


def write_dictionary_parquet(frame, path):
    table = pa.table({"X": frame.X, "Y": frame.Y, "A": pa.array(frame.A).dictionary_encode()})
    path = path.with_suffix(".parquet")
    parquet.write_table(table, path)
    return path


def write_nominal_sav(frame, path):
    path = f"{path}.sav"
    pyreadstat.write_sav(frame, path, variable_measure={"A": "nominal"})
    return path


@pytest.mark.parametrize(
    ("levels", "save"),
    [
        (["EU", "NA", "APAC"], write_quoted_csv),
        (["Europe", "NA", "Asia"], lambda frame, _: frame),
        (["01", "1", "2"], write_quoted_csv),
        ([10**17 + 1, 10**17 + 2, 10**17 + 3], write_quoted_csv),
        ([10**17 + 1, 10**17 + 2, 10**17 + 3], lambda frame, _: frame),
        ([5, 1, 3], write_dictionary_parquet),
        ([5, 1, 3], write_nominal_sav),
        (["FR1", "FR2", "FR5"], write_quoted_csv),
        (["RM1", "RM2", "RM7"], write_quoted_csv),
        (["1A", "2A", "7A"], write_quoted_csv),
        (["1:10", "1:20", "1:40"], write_quoted_csv),
        (["18-24", "25-64", "65+"], write_quoted_csv),
    ],
)
def test_distinct_categories_stay_distinct(levels, save, tmp_path):
    source = save(FRAME.assign(A=[levels[age // 20 - 1] for age in FRAME.A]), tmp_path / "data")
    pilot = read_through_pilot(source, tmp_path)
    result = dagbai.estimate(DAG, source)
    assert result.used == ROW_COUNT
    for notes in (result.notes, pilot.status().selection.notes):
        assert any(note.endswith(": A (3).") for note in notes)
    if "NA" in levels:
        pilot.export(tmp_path / "export.csv")
        assert dagbai.estimate(DAG, tmp_path / "export.csv").used == ROW_COUNT


def test_categorical_type_makes_codes_categories():
    source = open_source(pd.DataFrame({"site": [10, 9, 10]}), {"site": "categorical"}, seed=0)
    assert source.get_column("site").labels == ("9", "10")


def test_labels_are_unicode_normalized():
    frame = pd.DataFrame({"site": ["Orl\u00e9ans", "Orle\u0301ans", "Paris"]})
    assert len(open_source(frame, {"site": None}, seed=0).get_column("site").labels) == 2


@pytest.mark.parametrize(
    ("levels", "column_type", "level_count"),
    [
        (["AA", "Aa", "aa"], None, 3),
        (["A/a", "a/a", "A/A"], None, 3),
        (["AA", "Aa", "aa", "Unknown", "unknown"], None, 4),
        (["A", "a"], None, 2),
        (["N", "F", "Y"], None, 3),
        (["250.1", "250.10", "401"], "categorical", 3),
        (["1", "1.0", "2"], "categorical", 2),
        (["M", "m", "F"], "categorical", 2),
        (["Yes", "TRUE", "n", "0"], None, 2),
    ],
)
def test_label_spellings_merge_and_distinct_labels_do_not(write, levels, column_type, level_count):
    path = write("levels.csv", "\n".join(["site", *levels]))
    assert (
        len(open_source(path, {"site": column_type}, seed=0).get_column("site").labels)
        == level_count
    )


@pytest.mark.parametrize("labels", [("Insured", "Uninsured"), ("Relapse", "No relapse")])
@pytest.mark.parametrize("name", "XY")
def test_zero_one_codes_and_declared_order_outrank_label_meaning(labels, name, tmp_path):
    binary, path = FRAME.assign(Y=1 * (FRAME.Y > 1100)), str(tmp_path / "data.dta")
    pyreadstat.write_dta(binary, path, variable_value_labels={name: dict(enumerate(labels))})
    ordered = binary.assign(**{name: pd.Categorical.from_codes(binary[name], labels, ordered=True)})
    for source in (path, ordered):
        assert estimate_summary(source) == pytest.approx(estimate_summary(binary))


def test_trailing_full_stop_is_significant_under_parser_version_1():
    assert build_category_keys(["Dr", "Dr."], parser_version=1) == ["dr", "dr."]
    assert build_category_keys(["Dr", "Dr."], parser_version=2) == ["dr", "dr"]
