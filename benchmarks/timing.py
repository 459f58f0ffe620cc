"""Timing, argument and output helpers for the benchmarks."""

import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

NHEFS = Path(__file__).parents[1] / "examples" / "nhefs"
DAGBAI = str(Path(sys.executable).with_name("dagbai"))


def run_process(*command):
    """Run `command` as a subprocess and discard its output."""
    subprocess.run([str(argument) for argument in command], stdout=subprocess.DEVNULL, check=True)


class Usage(NamedTuple):
    seconds: float
    """Of processor time."""
    megabytes: int
    """The peak RSS."""


def measure_usage(*command):
    """Run `command` from a small launcher, since a child inherits its parent's RSS."""
    launcher_code = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "usage = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024)"
    )
    output = subprocess.check_output([sys.executable, "-c", launcher_code, *map(str, command)])
    seconds, megabytes = output.split()
    return Usage(float(seconds), int(megabytes))


def measure_peak_memory(*command):
    return measure_usage(*command).megabytes


def time_interleaved(jobs, repeats=5, clock=time.perf_counter):
    """Return each job's median seconds and last result. Interleaving equalizes machine load."""
    seconds, results = {name: [] for name in jobs}, {}
    for _ in range(repeats):
        for name, job in jobs.items():
            start = clock()
            results[name] = job()
            seconds[name].append(clock() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}, results


def print_row(*cells):
    """Print a row of a Markdown table."""
    formatted_cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(formatted_cells), "|", flush=True)


def parse_int_arguments(*defaults):
    """Return the leading command-line arguments as integers, completed from `defaults`."""
    values = [int(argument) for argument in sys.argv[1 : 1 + len(defaults)]]
    return [*values, *defaults[len(values) :]]
