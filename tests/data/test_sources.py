import numpy as np
import pandas as pd
import pytest
from support.sources import COLUMN_TYPES, open_source, read_rows

from dagbai import DataError

CLEAN_CSV = "dose,drug,site\n1.5,yes,north\n1200,no,south\n,yes,south\n-3,no,\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        "Pilot data, wave 1\n\n" + CLEAN_CSV.replace("\n", "\n\n,,\n  \n"),
        " Dose ;DRUG;Site\n1,5; Yes ;North\n1.200;NO;south \nNA;yes;SOUTH\n-3;no;n/a\n",
        ',site,note,drug,dose\n1,,"a,\nb",no,-3\n2,south,,yes,.\n3,south,,no,"1,200"\n4,north,,y,1.5',
        CLEAN_CSV.replace(",", "\t"),
    ],
)
def test_csv_dialects_give_same_rows_in_same_order(write, text):
    expected = read_rows(write("clean.csv", CLEAN_CSV))
    assert set(expected) == {
        ("1.5", "yes", "north"),
        ("1200", "no", "south"),
        (None, "yes", "south"),
        ("-3", "no", None),
    }
    assert read_rows(write("saved.csv", text)) == expected


def test_frame_and_csv_give_same_rows(write):
    path = write("clean.csv", CLEAN_CSV)
    frame = pd.read_csv(path)
    for variant in (frame, frame.convert_dtypes(), frame.astype({"site": "category"})[::-1]):
        assert read_rows(variant) == read_rows(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN_CSV + "high,no,north\n", "'dose'.*'high' in data row 5"),
        (CLEAN_CSV + "2,no\n", "Row 6 .* has 2 cells"),
        (CLEAN_CSV + "2,5,no,north\n", "Row 6 .* has 4 cells"),
        ("dose;drug;site\n1,200;no;a\n3;yes;b\n", "decimals or thousands"),
        ("Dose,DOSE,drug,site\n1,2,no,a\n", "2 columns for 'dose'"),
        (CLEAN_CSV.replace("site", "stie"), "'site'.*Did you mean 'stie'"),
        ("dose,drug,site\n", "no rows"),
    ],
)
def test_malformed_csv_is_rejected(write, text, message):
    with pytest.raises(DataError, match=message):
        read_rows(write("data.csv", text))


def test_unreadable_file_is_rejected(tmp_path):
    with pytest.raises(DataError, match="No such file"):
        read_rows(tmp_path / "data.csv")
    (tmp_path / "data.csv").write_bytes(CLEAN_CSV.encode("utf-16"))
    with pytest.raises(DataError, match="UTF-8"):
        read_rows(tmp_path / "data.csv")


def test_batches_share_category_labels():
    batches = iter([["south", "south"], ["North", None]])
    source = open_source(lambda n, _: pd.DataFrame({"site": next(batches)}), {"site": None}, 0)
    source.sample_subjects(2, ["site"])
    source.sample_subjects(2, ["site"])
    assert source.get_column("site").labels == ("North", "south")
    np.testing.assert_equal(source.get_column("site").values, [1, 1, 0, np.nan])


def test_categorical_codes_from_callable_stay_categorical():
    source = open_source(
        lambda n, _: pd.DataFrame({"site": pd.Categorical([3, 1, 2])}), COLUMN_TYPES, 0
    )
    source.sample_subjects(3, ["site"])
    assert source.get_column("site").labels == ("1", "2", "3")
