"""Totals rows, titles, footnotes, stray quotes and extra sheets."""

import csv

import pandas as pd
import pytest
from support.tables import (
    FRAME,
    LINES,
    ROW_COUNT,
    SLOPE_DAG,
    estimate_summary,
    make_frame,
    read_through_pilot,
)

import dagbai
from dagbai.data import table_source
from dagbai.data.column import ColumnSpec
from dagbai.data.loading import parse_table
from dagbai.data.raw import RawTable

SUMS = ",".join(map(str, FRAME[[*"XAY"]].sum().round(2)))
MEANS = ",".join(map(str, FRAME[[*"XAY"]].mean().round(2)))
SAVED_FORMS = {
    "labelled totals": [*LINES, "", f"Total,{SUMS}"],
    "unlabelled totals": [*LINES, f",{SUMS}"],
    "unlabelled sums and means": [*LINES, f",{SUMS}", f",{MEANS}"],
    "totals on top": [LINES[0], f",{SUMS}", *LINES[1:]],
    "statistics block": [*LINES, f"Mean,{MEANS}", "SD,0.5,17,160", "N,300,300,300"],
    "subtotals": [*LINES[:99], "North Total,50,99,7", *LINES[99:], f"Grand Total,{SUMS}"],
    "qualtrics": [LINES[0], "ID,Did you?,1. Your age,Score", '"{""a"":1}",{b},{c},{d}', *LINES[1:]],
    "unit row": [LINES[0], ",,years,points", *LINES[1:]],
    "footnotes": [*LINES, "", "Source: registry, 2020", "* provisional,,,", "End"],
    "repeated header": [*LINES[:100], LINES[0], *LINES[100:]],
    "title with a quote": ['The 5" trial of X on Y by A', *LINES],
    "r table": FRAME.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC).splitlines(),
    "aligned": FRAME.to_string(index=False).splitlines(),
    "percent": FRAME.assign(A=FRAME.A.map("{}%".format)).to_csv().splitlines(),
    "unit": FRAME.assign(A=FRAME.A.map("{} years".format)).to_csv().splitlines(),
    "currency": FRAME.assign(Y=FRAME.Y.map("${:,.2f}".format)).to_csv().splitlines(),
    "euros": FRAME.assign(
        Y=FRAME.Y.map(lambda y: f"{y:_.2f} €".replace(".", ",").replace("_", "."))
    )
    .to_csv(sep=";")
    .splitlines(),
    "multi-line list": FRAME.assign(note="a, b, c, d, e, f\ng, h, i, j, k, l")
    .to_csv()
    .splitlines(),
    "categories that end in total": [
        *FRAME.assign(id=["Knee total", "Hip"] * 149 + ["Elbow total", "Hip"])
        .to_csv(index=False)
        .splitlines(),
        f"Total,{SUMS}",
    ],
    "subjects named as summaries": FRAME.assign(id=["Mean", *FRAME.id[1:-2], "Sum", "Total"])
    .to_csv(index=False)
    .splitlines(),
    "rounded means": [*LINES, f"Mean,0.5,{FRAME.A.mean():.0f},{FRAME.Y.mean():.0f}"],
    "multi-line comment": FRAME.assign(note='said "a",\nthen b').to_csv().splitlines(),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_form_gives_clean_estimate_and_pilot_rows(form, write, tmp_path):
    path = write("data.csv", "\n".join(SAVED_FORMS[form]))
    assert estimate_summary(path) == pytest.approx(estimate_summary(FRAME))
    exported = read_through_pilot(path, tmp_path).export()
    assert estimate_summary(exported) == pytest.approx(estimate_summary(FRAME))


def test_totals_row_is_skipped_in_workbook_and_large_parquet_file(tmp_path, monkeypatch):
    frame = pd.concat([FRAME, FRAME[[*"XAY"]].sum().to_frame().T], ignore_index=True)
    frame.to_excel(tmp_path / "data.xlsx")
    frame.to_parquet(tmp_path / "data.parquet")
    result = dagbai.estimate(SLOPE_DAG, tmp_path / "data.xlsx")
    assert (result.rows, "rows 301" in " ".join(result.notes)) == (ROW_COUNT, True)
    monkeypatch.setattr(table_source, "INITIAL_ROW_COUNT", 100)
    assert dagbai.estimate(SLOPE_DAG, tmp_path / "data.parquet").effect == result.effect


@pytest.mark.parametrize("cells", [['"open'], ['"', '"'], ['"open', '"closed" early']])
def test_stray_quote_is_rejected_with_its_line(cells, write, tmp_path):
    comments = ["none"] * ROW_COUNT
    comments[50 : 50 + 100 * len(cells) : 100] = cells
    lines = [f"{line},{text}" for line, text in zip(LINES, ["comment", *comments], strict=True)]
    path = write("data.csv", "\n".join(lines))
    for read in (estimate_summary, lambda source: read_through_pilot(source, tmp_path)):
        with pytest.raises(dagbai.DataError, match=r"Line 52 .* unmatched quote"):
            read(path)


def test_sheet_with_renamed_column_is_not_skipped_but_codebook_is(tmp_path):
    codebook = pd.DataFrame({"name": [*"XAY"], "meaning": "text", "type": "number", "unit": "-"})
    for name, second in {
        "renamed": FRAME.rename(columns={"Y": "score"}),
        "codebook": codebook,
    }.items():
        with pd.ExcelWriter(tmp_path / f"{name}.xlsx") as workbook:
            FRAME.to_excel(workbook, sheet_name="one", index=False)
            second.to_excel(workbook, sheet_name="two", index=False)
    assert estimate_summary(tmp_path / "codebook.xlsx") == pytest.approx(estimate_summary(FRAME))
    with pytest.raises(dagbai.DataError, match="'one', 'two'"):
        estimate_summary(tmp_path / "renamed.xlsx")


def test_codebook_row_with_two_column_names_is_not_a_header(tmp_path):
    codebook = pd.DataFrame({"variable": [*"AXY"], "label": "text", "unit": ["y", "", "points"]})
    with pd.ExcelWriter(tmp_path / "data.xlsx") as workbook:
        FRAME[[*"XAY"]].to_excel(workbook, sheet_name="data", index=False)
        codebook.to_excel(workbook, sheet_name="codebook", index=False)
    assert estimate_summary(tmp_path / "data.xlsx") == pytest.approx(estimate_summary(FRAME))


def test_category_named_average_is_a_subject():
    frame = FRAME.assign(A=["Average", *["Good", "Poor"] * 149, "Good"])
    for source in (frame, frame[::-1]):
        assert estimate_summary(source)[2] == ROW_COUNT


def test_totals_row_is_skipped_in_small_batch(write, tmp_path):
    pilot = read_through_pilot(make_frame(seed=1), tmp_path)
    path = write("data.csv", "\n".join([*LINES[:5], f"Total,,,{FRAME.Y[:4].sum():.1f}"]))
    assert pilot.tell(path).rows == 4


def test_parser_version_1_keeps_only_totals_without_treatment():
    frame = pd.concat([FRAME, FRAME[[*"AY"]].mean().to_frame().T])
    specs = {
        name: ColumnSpec(name, role=role, parser_version=1)
        for name, role in {"X": "treatment", "A": "other", "Y": "outcome"}.items()
    }
    for treatment, expected in [(None, ROW_COUNT + 1), (FRAME.X.mean(), ROW_COUNT)]:
        table = RawTable.from_frame(frame.assign(X=[*FRAME.X, treatment]), "the table")
        assert len(parse_table(table, specs).row_indices) == expected
