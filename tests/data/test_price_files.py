"""Price file formats."""

import pandas as pd
import pytest
from support.tables import (
    DAG,
)

import dagbai


@pytest.mark.parametrize(
    "text",
    [
        "Item,Cost (USD)\nbase,US$1200\nA,$3.50",
        "item;price\nbase;R$ 1.200,00\nA;R$ 3,50",
        "item;cost_sek\nbase;1 200 kr\nA;3,50 kr.\nTotal;1203,50 kr\nSource: tariff 2027",
        "item,Cost (CAD)\nbase,$1200\nA,3.5",
        "item,cost\nWhat to buy,Per subject\nbase,NGN 1200\nA,3.5 NGN",
        '"item" "cost"\n"base" 1200\n"A" 3.5',
    ],
)
def test_price_file_forms(text, write):
    assert dagbai.enumerate_arms(DAG, write("costs.csv", text))[0].cost == 1203.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item;cost\nbase;1.200 €\nA;3 €", "decimals or thousands"),
        ('item,cost,note\nbase,1,"x\nA,3,y\n', "unmatched quote"),
        ("item,cost\nbase,1.2k\nA,3", "the price 1.2k"),
        ("item,Cost (USD)\nbase,1\nA,€20", "mixes currencies"),
        ("item,cost_cad\nbase,1\nA,20 USD", "mixes currencies"),
    ],
)
def test_ambiguous_price_file_is_rejected(text, message, write):
    with pytest.raises(dagbai.CostError, match=message):
        dagbai.enumerate_arms(DAG, write("costs.csv", text))


def test_price_file_may_be_workbook(nhefs, tmp_path):
    path = tmp_path / "costs.xlsx"
    pd.read_csv(nhefs / "costs.csv").to_excel(path, startrow=2)
    arms = [dagbai.enumerate_arms(nhefs / "graph.dot", c) for c in (path, nhefs / "costs.csv")]
    assert arms[0] == arms[1]
