"""The baseline for `select`: fit DoubleML once for each set in a JSON list, on NHEFS."""

import json
import sys

import pandas as pd
from doubleml import DoubleMLData, DoubleMLIRM
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import NHEFS


def iter_variances(sets):
    frame = pd.read_csv(NHEFS / "data.csv")
    for covariates in sets:
        complete_cases = frame[["qsmk", "wt82_71", *covariates]].dropna()
        propensity = make_pipeline(StandardScaler(), LogisticRegression())
        model = DoubleMLIRM(
            DoubleMLData(complete_cases, "wt82_71", "qsmk"), LinearRegression(), propensity
        )
        yield len(complete_cases) * model.fit().se[0] ** 2


if __name__ == "__main__":
    print(list(iter_variances(json.loads(sys.argv[1]))))
