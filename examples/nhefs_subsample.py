"""The waves of docs/two-phase.md, as if the NHEFS cohort lacked the baseline weight."""

from pathlib import Path

import pandas as pd

import dagbai

directory = Path(__file__).parent / "nhefs"
graph, costs = directory / "repaired.dot", directory / "costs.csv"
cohort = pd.read_csv(directory / "data.csv")
archive = cohort.pop("wt71")
cohort.to_csv("cohort.csv", index=False)

for budget in (5000, 5000):
    wave = dagbai.select_subsample(graph, cohort, costs, budget=budget)
    print(wave)
    cohort = wave.frame.assign(wt71=archive.where(wave.frame.is_sampled))
cohort.to_csv("wave-2.csv", index=False)

result = dagbai.estimate(graph, cohort, covariates=wave.formula.covariates)
print(result)
