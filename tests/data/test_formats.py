"""The same rows give the same estimate in every file format and database."""

import gzip
import os
import sqlite3
import traceback
from contextlib import closing

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import sqlalchemy
from support.cli import run_command
from support.sources import open_source, read_rows
from support.studies import CONFOUNDED_GRAPH, make_confounded_frame

import dagbai
from dagbai.data import table_source

CHEAPEST_SET = ["age", "education", "race", "sex", "smokeintensity", "wt71"]
WRITERS = {
    "csv.gz": lambda frame, path: frame.to_csv(path, sep=";", decimal=","),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t", index_label=False, na_rep="NA"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "xlsx": lambda frame, path: frame.to_excel(path, startrow=3, startcol=1),
    "dta": lambda frame, path: frame.to_stata(path),
    "sav": lambda frame, path: pyreadstat.write_sav(frame, path),
    "xpt": lambda frame, path: pyreadstat.write_xport(frame, path),
}


@pytest.fixture
def estimate_nhefs(nhefs):
    def estimate_summary(source, **options):
        result = dagbai.estimate(nhefs / "graph.dot", source, covariates=CHEAPEST_SET, **options)
        return pytest.approx((result.effect, result.se, result.rows), rel=1e-9)

    return estimate_summary


@pytest.fixture
def nhefs_frame(nhefs):
    return pd.read_csv(nhefs / "data.csv")[::-1]


@pytest.mark.parametrize("extension", WRITERS)
def test_file_format_preserves_estimate(extension, estimate_nhefs, nhefs_frame, nhefs, tmp_path):
    path = str(tmp_path / f"data.{extension}")
    WRITERS[extension](nhefs_frame, path)
    assert estimate_nhefs(path).expected == estimate_nhefs(nhefs / "data.csv")


@pytest.mark.parametrize("extension", [*WRITERS, "sas7bdat", "bif"])
@pytest.mark.parametrize("content", [b"", b"\x00\x01 not a table", None])
def test_corrupt_or_absent_file_raises_data_error(extension, content, tmp_path):
    if content is not None:
        (tmp_path / f"data.{extension}").write_bytes(content)
    with pytest.raises(dagbai.DataError):
        dagbai.estimate(CONFOUNDED_GRAPH, tmp_path / f"data.{extension}")


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'data.db'}"
    return os.environ.get("DAGBAI_TEST_POSTGRES") or pytest.skip("DAGBAI_TEST_POSTGRES is not set")


def store_table(frame, database_url, name):
    url = database_url.replace("postgresql:", "postgresql+psycopg:")
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    frame.to_sql(name, engine, index=False, if_exists="replace")


def test_database_preserves_estimate(database_url, estimate_nhefs, nhefs_frame, nhefs):
    store_table(nhefs_frame, database_url, "Wave 1")
    query = """SELECT * FROM "Wave 1" WHERE 'a:b' LIKE 'a:%' -- everyone"""
    assert estimate_nhefs(database_url, table="Wave 1").expected == estimate_nhefs(
        nhefs / "data.csv"
    )
    assert estimate_nhefs(database_url, query=query).expected == estimate_nhefs(nhefs / "data.csv")


def test_sql_identifiers_are_quoted(database_url):
    name, frame = 'a"; DROP TABLE t; --', pd.DataFrame({'x" FROM y; --': [1.5], "select": [2]})
    store_table(frame, database_url, name)
    source = open_source(database_url, dict.fromkeys(frame), 0, table=name)
    assert [source.get_column(column).values[0] for column in frame] == [1.5, 2]


def test_database_access_is_read_only(tmp_path):
    database_url = f"sqlite:///{tmp_path / 'data.db'}"
    store_table(make_confounded_frame(50), database_url, "t")
    for source, query in [(database_url, "DELETE FROM t"), (database_url + "x", None)]:
        with pytest.raises(dagbai.DataError):
            dagbai.estimate(CONFOUNDED_GRAPH, source, query=query)
    with closing(sqlite3.connect(tmp_path / "data.db")) as connection:
        assert connection.execute("SELECT count(*) FROM t").fetchone() == (50,)
    assert [path.name for path in tmp_path.iterdir()] == ["data.db"]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:sesame@/db?host={directory}",
        "postgresql:///db?host={directory}&password=sesame",
        "postgresql://me:open@sesame@/db?host={directory}",
        "postgresql:/me:sesame@/db",
        "nodriver://me:sesame@/db",
        "host={directory} password=sesame",
    ],
)
def test_password_is_never_printed(url, tmp_path, nhefs):
    url, graph = url.format(directory=tmp_path), nhefs / "graph.dot"
    with pytest.raises(dagbai.DagbaiError) as error_info:
        dagbai.estimate(graph, url)
    assert "sesame" not in "".join(traceback.format_exception(error_info.value))
    for arguments in ([graph, "--data-source", url], [graph, url], [url]):
        result = run_command("select", *arguments)
        assert (result.exit_code, "sesame" in result.output) == (2, False)


def test_pilot_file_omits_database_url(database_url, tmp_path):
    store_table(make_confounded_frame(200), database_url, "told")
    path = tmp_path / "p"
    dagbai.Pilot.new(path, CONFOUNDED_GRAPH).tell(database_url, table="told")
    assert b"://" not in path.read_bytes()


def test_workbook_with_two_matching_sheets_requires_table(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"note": ["read me"]}).to_excel(workbook, sheet_name="notes")
        for wave, size in {"one": 100, "two": 200}.items():
            make_confounded_frame(size).to_excel(workbook, sheet_name=wave)
    with pytest.raises(dagbai.DataError, match="'one', 'two'"):
        dagbai.estimate(CONFOUNDED_GRAPH, path)
    assert dagbai.estimate(CONFOUNDED_GRAPH, path, table="Two").rows == 200


def test_jsonl_accepts_missing_keys_and_mixed_spellings(tmp_path):
    lines = '{"dose": 1.5, "drug": true}\n\n{"site": "a", "dose": "NA", "drug": "no"}\n'
    path = tmp_path / "data.jsonl.gz"
    path.write_bytes(gzip.compress(lines.encode()))
    assert set(read_rows(path)) == {("1.5", "true", None), (None, "no", "a")}


@pytest.mark.parametrize("digits", [0, 6])
def test_streamed_parquet_matches_in_memory_frame(digits, tmp_path, monkeypatch):
    frame = (
        make_confounded_frame(70_000)
        .round(digits)
        .assign(T=lambda t: np.where(t.P > 0, "up", "down"))
    )
    frame.loc[5] = np.nan
    path = tmp_path / "data.parquet"
    frame.to_parquet(path)
    in_memory = open_source(frame, dict.fromkeys(frame), 0)
    monkeypatch.setattr(table_source, "INITIAL_ROW_COUNT", 1000)
    streamed = open_source(path, dict.fromkeys(frame), 0)
    for row_count, total in [(900, 900), (9100, 10_000), (59_999, 69_999)]:
        streamed.sample_subjects(row_count, frame)
        for name in frame:
            actual, expected = (source.get_column(name)[:total] for source in (streamed, in_memory))
            np.testing.assert_array_equal(actual.to_cells(), expected.to_cells())
    assert streamed.remaining_count == 0
