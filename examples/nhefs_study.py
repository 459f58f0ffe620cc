"""The study of docs/study.md, in which the NHEFS table stands in for a field team."""

from pathlib import Path

import pandas as pd

import dagbai

directory = Path(__file__).parent / "nhefs"
subjects = pd.read_csv(directory / "data.csv").sample(frac=1, random_state=0)

pilot = dagbai.Pilot.new(
    "smoking.pilot", directory / "repaired.dot", directory / "costs.csv", se=0.6, min_batch=150
)
while not (request := pilot.ask()).done:
    batch, subjects = subjects[: request.rows], subjects[request.rows :]
    pilot.tell(batch[list(request.columns)])
    print(pilot.status())

study = dagbai.estimate(pilot)
print(study)
dagbai.write_report(study, "smoking.html")
