"""SPSS and Stata value labels."""

import re

import pyreadstat
import pytest
from support.studies import make_graph
from support.tables import (
    FRAME,
    estimate_summary,
    read_through_pilot,
)

import dagbai


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_name_levels_and_mark_nonresponse(suffix, tmp_path):
    outcome = (1.0 * (FRAME.Y > 1100)).mask(FRAME.index < 20)
    clean = FRAME.assign(A=(FRAME.A // 20).map({1: "b", 2: "c", 3: "a"}), Y=outcome)
    coded = FRAME.assign(X=2 - FRAME.X, A=FRAME.A // 20, Y=outcome.fillna(8).astype(int))
    labels = {
        "X": {1: "Yes", 2: "No"},
        "A": {1: "b", 2: "c", 3: "a"},
        "Y": {0: "Well", 1: "Ill", 8: "Don't know"},
    }
    path = tmp_path / f"data.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(coded, str(path), variable_value_labels=labels)
    for contrast, expected in [(None, None), ("Yes", "1"), ("1 vs 2", "1 vs 0")]:
        assert estimate_summary(path, contrast=contrast) == pytest.approx(
            estimate_summary(clean, contrast=expected)
        )
    pilot = read_through_pilot(path, tmp_path)
    pilot.tell(coded[20:60], again=True)
    assert re.search(r"Y = Ill .* X = Yes \S+ No$", pilot.status().selection.contrast)
    with pytest.raises(dagbai.DataError, match=r"only.*'1', '2'"):
        estimate_summary(coded.assign(Y=outcome), contrast="Yes")


def test_unrecognized_label_on_isolated_code_is_rejected(tmp_path):
    path, labels = str(tmp_path / "data.sav"), {"A": {-2: "weiß nicht"}}
    pyreadstat.write_sav(FRAME.assign(A=[-2, *FRAME.A[1:]]), path, variable_value_labels=labels)
    with pytest.raises(dagbai.DataError, match="-2 is labelled 'weiß nicht'"):
        estimate_summary(path)


def write_rating_scale(directory, labels, cells=None):
    """Return a table with an outcome from 1 to 5, and its SPSS file with these value labels."""
    frame = FRAME.assign(Y=(FRAME.Y // 150 - 4).clip(1, 5))
    frame.loc[:9, "Y"] = frame.Y[:10] if cells is None else cells
    path = str(directory / "data.sav")
    pyreadstat.write_sav(
        frame, path, variable_value_labels={"Y": labels}, variable_measure={"Y": "scale"}
    )
    return frame, path


@pytest.mark.parametrize("label", ["No teeth missing", "Not sure at all"])
def test_scale_label_with_nonresponse_word_is_a_value(label, tmp_path):
    frame, path = write_rating_scale(tmp_path, {1: label})
    assert estimate_summary(path) == pytest.approx(estimate_summary(frame))


@pytest.mark.parametrize(
    ("code", "label"), [(6, "Don't know"), (9, "Declined"), (8, "8. Don't know / Refused")]
)
def test_nonresponse_label_is_missing(code, label, tmp_path):
    frame, path = write_rating_scale(tmp_path, {code: label}, code)
    assert estimate_summary(path) == pytest.approx(estimate_summary(frame, na_values={"Y": code}))


@pytest.mark.parametrize(("code", "label"), [(1, "Declined"), (9, "Respondent refused interview")])
def test_ambiguous_label_is_rejected_until_resolved(code, label, tmp_path):
    frame, path = write_rating_scale(tmp_path, {code: label}, code)
    with pytest.raises(dagbai.DataError, match="nonresponse or a point of the scale"):
        estimate_summary(path)
    options = {"na_values": {"Y": code}}
    assert estimate_summary(path, **options) == pytest.approx(estimate_summary(frame, **options))
    dag = make_graph("AX", "AY", "XY", Y={"type": "continuous"})
    assert estimate_summary(path, dag) == pytest.approx(estimate_summary(frame, dag))


@pytest.mark.parametrize("labels", [("Accepted", "Declined"), ("Vaccinated", "Refused vaccine")])
def test_two_level_column_has_no_nonresponse(labels, tmp_path):
    path = str(tmp_path / "data.dta")
    pyreadstat.write_dta(FRAME, path, variable_value_labels={"X": dict(enumerate(labels))})
    assert estimate_summary(path) == pytest.approx(estimate_summary(FRAME))


def test_bare_code_outside_declared_codes_is_rejected(tmp_path):
    path, coded = str(tmp_path / "data.dta"), FRAME.assign(X=FRAME.X + 1)
    pyreadstat.write_dta(coded[:150], path, variable_value_labels={"X": {1: "No", 2: "Yes"}})
    assert estimate_summary([path, coded[150:]]) == pytest.approx(estimate_summary(FRAME))
    pilot = read_through_pilot(path, tmp_path)
    for read in (lambda frame: estimate_summary([path, frame]), pilot.tell):
        with pytest.raises(dagbai.DataError, match=r"has '0' .* '1 = No', '2 = Yes'"):
            read(FRAME[150:])
