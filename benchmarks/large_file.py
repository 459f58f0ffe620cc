"""`select` on Parquet files of 50 columns, compared with one scan of the columns that it needs."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pyarrow as pa
from pyarrow import parquet
from timing import measure_peak_memory, print_row, time_interleaved

import dagbai

PREDICTORS = [f"P{i}" for i in range(47)]


def write_parquet(path, row_count):
    rng, writer = np.random.default_rng(0), None
    for _ in range(row_count // 250_000):
        v, noise, *predictors = rng.normal(size=(49, 250_000))
        x = 1 * (rng.logistic(size=len(v)) < v / 2)
        columns = {"V": v, "X": x, "Y": x + v + predictors[0] + noise}
        table = pa.table(columns | dict(zip(PREDICTORS, predictors, strict=True)))
        writer = writer or parquet.ParquetWriter(path, table.schema)
        writer.write_table(table)
    writer.close()


def run_select(path, column_count):
    """Run `select` with a multi-column node P that is priced above its break-even price."""
    graph = nx.DiGraph(["VX", "VY", "PY", "XY"])
    graph.nodes["P"]["columns"] = PREDICTORS[: int(column_count) - 3]
    costs = {"base": 10, "V": 0, "P": 14}
    return dagbai.select(graph, path, costs, treatment="X", outcome="Y")


def scan_columns(path, column_count):
    for _ in parquet.ParquetFile(path).iter_batches(
        columns=[*"VXY", *PREDICTORS[: column_count - 3]]
    ):
        pass


if __name__ == "__main__" and sys.argv[1:]:
    run_select(*sys.argv[1:])
elif __name__ == "__main__":
    print_row("Rows stored", "Columns needed", "Rows used", "Scan s", "`select` s", "Peak MB")
    print_row(*["---"] * 6)
    with tempfile.TemporaryDirectory() as directory:
        for row_count in (500_000, 5_000_000):
            path = Path(directory) / "data.parquet"
            write_parquet(path, row_count)
            for column_count in (10, 50):
                jobs = {job: partial(job, path, column_count) for job in (scan_columns, run_select)}
                seconds, results = time_interleaved(jobs, repeats=3, clock=time.process_time)
                peak = measure_peak_memory(sys.executable, __file__, path, column_count)
                print_row(
                    f"{row_count:,}",
                    column_count,
                    f"{results[run_select].rows:,}",
                    *seconds.values(),
                    peak,
                )
