"""Error rate and pilot size of `select` as one constant of inference/calibration.py varies.

Usage: constants.py NAME VALUE[,VALUE ...] [RUNS [POPULATION ...]]

Keep the value with the fewest rows among those whose worst error rate is within δ. The seeds start
at 0, and so differ from those of traps.py, which measures the result.
"""

import sys

import numpy as np
from joblib import Parallel, delayed
from populations import POPULATIONS
from scipy.stats import gmean
from timing import print_row
from traps import DEFAULT_ROW_COUNT, run_select

from dagbai.inference import calibration


def run_with_constant(constant_name, value, *arguments):
    setattr(calibration, constant_name, value)
    return run_select(*arguments, DEFAULT_ROW_COUNT)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not hasattr(calibration, sys.argv[1]):
        sys.exit(__doc__)
    constant_name, values, *arguments = sys.argv[1:]
    seeds = range(int(arguments[0]) if arguments else 100)
    cases = [(name, arm) for name in arguments[1:] or POPULATIONS for arm in POPULATIONS[name][1]]
    print_row(constant_name, "Mean error rate", "Worst error rate", "Worst case", "Rows")
    print_row(*["---"] * 5)
    for value in map(type(getattr(calibration, constant_name)), values.split(",")):
        jobs = (
            delayed(run_with_constant)(constant_name, value, *case, seed)
            for case in cases
            for seed in seeds
        )
        is_wrong, _, row_counts = np.transpose(Parallel(-1)(jobs))
        rates = is_wrong.reshape(len(cases), -1).mean(axis=1)
        worst_case = ", ".join(cases[rates.argmax()])
        cells = f"{rates.mean():.1%}", f"{rates.max():.1%}", worst_case, f"{gmean(row_counts):,.0f}"
        print_row(str(value), *cells)
