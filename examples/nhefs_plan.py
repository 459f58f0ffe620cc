"""NHEFS, from graph to plan: what would a new study of quitting and weight change cost?"""

from pathlib import Path

import dagbai

study_directory = Path(__file__).with_name("nhefs")
graph, data, costs = (
    study_directory / "repaired.dot",
    study_directory / "data.csv",
    study_directory / "costs.csv",
)

print(dagbai.enumerate_arms(graph, costs))
print(dagbai.check(graph, data, costs))

plan = dagbai.plan(graph, data, costs, se=0.25)
print(plan)
print(plan.to_frame()[["role", "cost", "subjects", "budget"]])
print(dagbai.estimate(graph, data, covariates=plan.best.covariates))

dagbai.write_report(plan, "nhefs.html")
