import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import brute_force
from support.studies import make_graph

import dagbai
from dagbai.costs import Item, Prices, read_prices

NODES = {v: {} for v in ["age", "blood pressure", "scan", "X", "Y"]}
VALID_PRICE_FILE = (
    'item,cost,covers\nbase,1200,\nage,0.5,\nscan,40,\nvisit,42.5,scan "blood pressure"\n'
)


@given(
    st.lists(
        st.tuples(st.integers(0, 9), st.frozensets(st.sampled_from("abcde"), min_size=1)),
        max_size=5,
    ),
    st.frozensets(st.sampled_from("abcde")),
)
def test_cheapest_cover_matches_brute_force(bundles, nodes):
    items = bundles + [(4, frozenset(v)) for v in "abcde"]
    prices = Prices(3, [Item(str(i), *item) for i, item in enumerate(items)])
    assert prices.compute_unit_cost(nodes) == brute_force.compute_unit_cost(nodes, 3, items)
    assert nodes <= set().union(*(item.covers for item in prices.find_cheapest_cover(nodes)))


@pytest.mark.parametrize(
    "text",
    [
        VALID_PRICE_FILE,
        "\ufeffPrices for 2027\r\n\r\n" + VALID_PRICE_FILE.replace("\n", "\r\n,,\r\n"),
        " Item ;COST;Covers\nBase;1.200 €\nAGE;0,5 €;\nscan;40;\nvisit;42,5;Scan, blood pressure",
        ',item,cost,covers\n1,base,"$1,200",\n2,age,$0.50,\n3,scan,40,\n'
        "4,visit,42.5,scan;blood pressure",
        "cost\titem\tcovers\n1000\tbase\n200\tY\n.5\tage\n40\tscan\n"
        "42.5\tvisit\tblood pressure,scan",
    ],
)
def test_read_prices_accepts_spreadsheet_dialects(write, text):
    prices = read_prices(write("costs.csv", text), NODES, "XY")
    assert prices.compute_unit_cost({"age", "scan"}) == 1240.5
    assert prices.compute_unit_cost({"scan", "blood pressure"}) == 1242.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID_PRICE_FILE + "scan,41,", "'scan' twice"),
        (VALID_PRICE_FILE + "agee,1,", "'agee', which is not a node.*Did you mean 'age'"),
        (VALID_PRICE_FILE + "kit,1,age scna", "'scna', which is not a node"),
        (VALID_PRICE_FILE + "kit,1,age,scan", "Line 6 .* more cells"),
        (VALID_PRICE_FILE + "kit,1,age Y", "bundle 'kit'"),
        (VALID_PRICE_FILE.replace("0.5", ""), "'age' no price"),
        (VALID_PRICE_FILE.replace("0.5", "free"), "'age' the price free"),
        (VALID_PRICE_FILE.replace("0.5", "$1").replace("40", "£2"), "currencies"),
        ("item;cost\nbase;1,200\n", "decimals or thousands"),
        ("name,price\nage,1\n", "needs a header row"),
        ("", "is empty"),
    ],
)
def test_invalid_price_file_is_rejected(write, text, message):
    with pytest.raises(dagbai.CostError, match=message):
        read_prices(write("costs.csv", text), NODES, "XY")


def test_price_list_overrides_cost_attributes():
    dag = make_graph("VX", "VY", "XY", V={"cost": 2}, Y={"cost": "10"})
    assert dagbai.enumerate_arms(dag)[0].cost == 12
    assert dagbai.enumerate_arms(dag, {"V": 5, "base": 1})[0].cost == 16
