"""Decimal separators, units and dates."""

import pytest
from support.tables import (
    FRAME,
    estimate_summary,
)

import dagbai


def test_thousands_point_follows_used_columns_or_decimal_option(write):
    integer_valued = FRAME.assign(Y=FRAME.Y.round())
    grouped = integer_valued.assign(Y=integer_valued.Y.map(lambda y: f"{y:,.0f}".replace(",", ".")))
    expected = pytest.approx(estimate_summary(integer_valued))
    commas = grouped.assign(A=grouped.A.map("{},0".format))
    assert estimate_summary(write("a.csv", commas.to_csv(sep=";"))) == expected
    for separator in ";\t":
        path = write("b.csv", grouped.assign(diagnosis="250.1").to_csv(sep=separator))
        with pytest.raises(dagbai.DataError, match=r"'Y' has '1\.\d+' .* decimals or thousands"):
            estimate_summary(path)
        assert estimate_summary(path, decimal=",") == expected


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["8,73", *(f"{10 + i / 7:.3f}" for i in range(299))], "'A' has"),
        (["150 lb", *(f"{50 + i % 40} kg" for i in range(299))], "'150 lb' in data row 1"),
        (["0.5", *(f"{i % 40}%" for i in range(299))], "'A'.* num"),
        ([f"2020-01-{1 + i % 9:02}" for i in range(300)], "dates"),
        ([f"{1 + i % 28} Feb 2021" for i in range(300)], "dates"),
        ([f"3/{1 + i % 28}/21 09:30" for i in range(300)], "dates"),
    ],
)
def test_ambiguous_numbers_and_dates_are_rejected(cells, message, separator, write):
    with pytest.raises(dagbai.DataError, match=message):
        estimate_summary(write("data.csv", FRAME.assign(A=cells).to_csv(sep=separator)))
