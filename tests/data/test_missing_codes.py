"""Detection of numeric codes for missing values."""

import numpy as np
import pandas as pd
import pytest
from support.sources import read_rows
from support.tables import (
    DAG,
    FRAME,
    estimate_summary,
    read_through_pilot,
)

import dagbai
from dagbai.data.missing_codes import find_missing_codes


@pytest.mark.parametrize("codes", [[777, 999], [-99], [888], [-88], [999.9], [-1] * 9, [998, -9]])
def test_missing_codes_are_rejected_until_na_values_names_them(codes, tmp_path):
    coded = FRAME.assign(A=[*codes, *FRAME.A[len(codes) :]])
    with pytest.raises(dagbai.DataError, match=r"'A' .* na_values"):
        estimate_summary(coded)
    expected = pytest.approx(estimate_summary(coded.assign(A=coded.A.mask(coded.A.isin(codes)))))
    assert estimate_summary(coded, na_values=codes) == expected
    assert (
        estimate_summary(read_through_pilot(coded, tmp_path, na_values={"a": codes}).export())
        == expected
    )


@pytest.mark.parametrize("code", [7, 8, 9, 99, -9])
def test_single_code_in_binary_column_is_found(code):
    assert find_missing_codes(np.r_[np.arange(100) % 3 == 0, code]) == [code]


def test_missing_code_false_positive_rate_with_long_tails():
    rng, flags = np.random.default_rng(0), []
    for size in [50, 200, 2000] * 40:
        columns = [
            rng.poisson(0.4, size),
            rng.poisson(5, size),
            rng.negative_binomial(0.3, 0.1, size),
            rng.zipf(2.2, size),
            rng.lognormal(3, 1.5, size).round(),
            (5 * rng.standard_t(2, size)).round(),
            np.minimum(rng.normal(70, 15, size).round(), 99),
        ]
        flags += [bool(find_missing_codes(column.astype(float))) for column in columns]
    assert np.mean(flags) < 0.005


@pytest.mark.parametrize("study", ["nhefs", "nwtco", "pension", "rhc", "rotterdam"])
def test_real_studies_have_no_false_missing_codes(shared, study):
    frame = pd.read_csv(shared / "studies" / study / "data.csv").select_dtypes("number")
    flags = {name for name in frame if find_missing_codes(frame[name].to_numpy(float))}
    assert not flags


def test_unquoted_na_is_missing_and_constant_covariate_is_named(write):
    frame = FRAME.assign(A=["NA"] * 5 + ["EU"] * 295)
    result = dagbai.estimate(DAG, write("data.csv", frame.to_csv()))
    assert (result.used, result.notes[-2].endswith("uninformative: A.")) == (295, True)


@pytest.mark.parametrize("code", [-999, 999, -99, 9998, -9])
def test_outlying_missing_code_is_rejected(code):
    table = pd.DataFrame({"dose": np.r_[np.linspace(10, 20, 30), code, code]})
    with pytest.raises(dagbai.DataError, match=f" {code} in data row 31"):
        read_rows(table, {"dose": None})
    assert len(read_rows(table, {"dose": "continuous"})) == 32
    assert (
        len(read_rows(pd.DataFrame({"dose": np.linspace(0, code, 30).repeat(2)}), {"dose": None}))
        == 60
    )


@pytest.mark.parametrize(
    ("values", "spike", "row_count", "expected"),
    [
        (np.linspace(12, 20, 40), 999, 160, [999]),
        (np.linspace(12, 20, 12), -99, 48, [-99]),
        (np.arange(190) % 5 + 1, 9, 10, [9]),
        (np.arange(80) % 20, 40, 120, []),
        (np.arange(180) % 40, 100, 20, []),
        (np.arange(180) % 120, 365, 20, []),
        (np.arange(160) % 4, 7, 40, []),
    ],
)
def test_frequent_code_is_found_and_heaped_value_is_not(values, spike, row_count, expected):
    assert find_missing_codes(np.r_[values, [float(spike)] * row_count]) == expected


def test_few_distinct_negative_measurements_are_not_codes():
    temperatures = np.r_[np.arange(1, 30, 0.5), -1, -5.5, -7]
    assert find_missing_codes(temperatures) == []
