"""Concatenated tables and text encodings."""

import json

import pytest
from support.cli import run_command
from support.tables import (
    DAG,
    FRAME,
    ROW_COUNT,
    estimate_summary,
    read_through_pilot,
)

import dagbai


def test_tables_are_stacked_whatever_their_dialects(tmp_path):
    dagbai.write_graph(DAG, tmp_path / "graph.dot")
    FRAME[:120].to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    FRAME[120:][[*"YAX"]].rename(columns=str.lower).to_excel(tmp_path / "b.xlsx")
    sources = ["--data-source", tmp_path / "a.csv", "--data-source", tmp_path / "b.xlsx"]
    output = json.loads(run_command("estimate", tmp_path / "graph.dot", *sources, "--json").stdout)
    assert output["effect"] == pytest.approx(dagbai.estimate(DAG, FRAME).effect)
    with pytest.raises(dagbai.DataError, match=r"table 2 repeats data row 151 of table 1"):
        estimate_summary([FRAME[:200], FRAME[150:]])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_encoding_is_named_in_message_and_passed_through(encoding, tmp_path):
    path = tmp_path / "data.csv"
    path.write_text(FRAME.assign(ville="Orléans").to_csv(), encoding)
    costs = tmp_path / "costs.csv"
    costs.write_text("item,cost\nbase,9 €\nA,1 €", encoding)
    with pytest.raises(dagbai.DataError, match=r"not UTF-8 text. Set encoding"):
        estimate_summary(path)
    assert estimate_summary(path, encoding=encoding) == pytest.approx(estimate_summary(FRAME))
    assert read_through_pilot(path, tmp_path, encoding=encoding).status().rows == ROW_COUNT
    assert dagbai.enumerate_arms(DAG, costs, encoding=encoding)[0].cost == 10
    assert dagbai.select(DAG, None, costs, costs_encoding=encoding).best.cost == 10
    with pytest.raises(dagbai.SettingError, match="'utf-99' is unknown"):
        estimate_summary(path, encoding="utf-99")


def test_stata_file_with_wrong_encoding_is_rejected(tmp_path):
    FRAME.to_stata(tmp_path / "data.dta")
    with pytest.raises(dagbai.DataError, match=r"data\.dta"):
        estimate_summary(tmp_path / "data.dta", encoding="utf-16")
