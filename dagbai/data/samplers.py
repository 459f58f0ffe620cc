"""Samplers: a callable, a function named as `module:function`, or a Bayesian network."""

import os
import pkgutil
import re
import runpy
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dagbai.data.batches import Sampler
from dagbai.exceptions import DataError
from dagbai.parsing.files import open_text


@dataclass(frozen=True)
class Simulator:
    """A `source(n, columns)` of simulated subjects, so that results are reported as assumed."""

    sampler: Sampler
    assumptions: tuple[Any, ...] = ()

    def __call__(self, n: int, columns: list[str]) -> pd.DataFrame:
        return self.sampler(n, columns)


def is_simulator(source: object) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    return isinstance(source, Simulator) or (is_path and _is_network(str(source)))


def resolve_sampler(source: object, seed: int) -> Sampler | None:
    """Return the sampler that `source` is or names, or None if `source` is a table."""
    if callable(source):
        return source
    if not is_sampler(source):
        return None
    name = str(source)
    if _is_network(name):
        return _load_network(Path(name), seed)
    module, _, function_name = name.rpartition(":")
    return _import_sampler(module, function_name)


def is_sampler(source: object) -> bool:
    """Return whether `source` is a callable, a `module:function` name or a BIF file's path."""
    if not isinstance(source, str | os.PathLike):
        return callable(source)
    name = str(source)
    is_function_name = re.fullmatch(r"(.+\.py|[^\W\d][\w.]*):[^\W\d]\w*", name)
    return _is_network(name) or bool(is_function_name and not Path(name).exists())


def _is_network(name: str) -> bool:
    return name.lower().endswith((".bif", ".bif.gz"))


def _import_sampler(module: str, function_name: str) -> Sampler:
    """Import a function from a script or a module.

    The script's directory, or the working directory for a module, is on `sys.path` during the
    import and during each call, so that the function's own lazy imports resolve.
    """
    is_script = module.endswith(".py")
    directory = str(Path(module).resolve().parent if is_script else Path.cwd())
    try:
        with _extend_import_path(directory):
            namespace = (
                runpy.run_path(module) if is_script else vars(pkgutil.resolve_name(f"{module}:"))
            )
    except Exception as cause:
        raise DataError(f"Cannot import {module}: {type(cause).__name__}: {cause}.") from cause
    function = namespace.get(function_name)
    if not callable(function):
        raise DataError(
            f"{module} has no function {function_name!r}. Expected a function of (n, columns)."
        )
    return _extend_import_path(directory)(function)


@contextmanager
def _extend_import_path(directory: str) -> Iterator[None]:
    """Append `directory` to `sys.path` temporarily, as a context manager or a decorator."""
    sys.path.append(directory)
    try:
        yield
    finally:
        if directory in sys.path:  # remove the last occurrence: an earlier one is not ours
            del sys.path[-1 - sys.path[::-1].index(directory)]


def _load_network(path: Path, seed: int) -> Sampler:
    with open_text(path, DataError) as file:
        text = file.read()
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        from pgmpy.readwrite import BIFReader
        from pgmpy.sampling import BayesianModelSampling
    try:  # pgmpy ignores a final block without a trailing newline
        model = BayesianModelSampling(BIFReader(string=text + "\n").get_model())
    except Exception as cause:
        raise DataError(f"{path} is not a valid BIF model: {cause}. Check its tables.") from None
    if not model.model.nodes:
        raise DataError(f"{path} declares no variables. Expected a model in BIF format.")
    rng = np.random.default_rng(seed)

    def sample_batch(row_count: int, columns: list[str]) -> pd.DataFrame:
        global_state = np.random.get_state()  # noqa: NPY002 (pgmpy seeds the global generator)
        try:
            frame = model.forward_sample(
                row_count, seed=int(rng.integers(2**32)), show_progress=False
            )
        finally:
            np.random.set_state(global_state)  # noqa: NPY002
        return frame.astype(str)

    return sample_batch
