"""The second phase of a plan, and a subsample of an existing cohort."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dagbai.arms.arm import Arm
from dagbai.arrays import Floats
from dagbai.data.column import ColumnSpec
from dagbai.data.exports import SAMPLED_COLUMN
from dagbai.data.parsing import parse_column
from dagbai.data.raw import RawTable
from dagbai.exceptions import SettingError
from dagbai.graph.dag import Nodes
from dagbai.parsing.names import match_columns
from dagbai.planning.strata import Rule, assign_strata
from dagbai.results.serialization import Serializable, get_field_values


@dataclass(frozen=True, slots=True, kw_only=True)
class Stratum(Serializable):
    """Subjects who have one probability of being in phase 2.

    Attributes
    ----------
    description : str
        Its conditions on the phase-1 columns.
    subjects : int
        Its size; in a plan, the expected size.
    probability : float
        The probability that one of them is sampled; in a cohort, the mean over all waves.
    sampled : int
        The number to measure in phase 2; in a plan, the expected number.
    """

    description: str
    subjects: int
    probability: float
    sampled: int


@dataclass(frozen=True, slots=True, kw_only=True)
class SecondPhase(Serializable):
    """What a two-phase plan measures on a subsample, and how it draws that.

    Attributes
    ----------
    variables : frozenset of str
        The nodes of phase 2.
    subjects : int
        Its expected size.
    phase1_price, phase2_price : float
        The price of a subject in phase 1, and the further price in phase 2.
    strata : tuple of Stratum
        The sampling rule.
    saving : float
        The best one-phase cost for the same precision, over this plan's.
    """

    variables: Nodes
    subjects: int
    phase1_price: float
    phase2_price: float
    strata: tuple[Stratum, ...]
    saving: float
    rules: Sequence[Rule] = field(repr=False)
    specs: Mapping[str, ColumnSpec] = field(repr=False)
    curve: tuple[Floats, Floats] = field(repr=False, compare=False)
    """Phase-2 fractions, and the cost at each relative to the plan's."""

    def compute_probabilities(self, frame: pd.DataFrame) -> Floats:
        """A subject whose stratum depends on a missing value gets the largest probability."""
        if not isinstance(frame, pd.DataFrame):
            raise SettingError(f"frame must be a DataFrame; got {type(frame).__name__}.")
        table = RawTable.from_frame(frame, "the frame")
        names = {condition.column for rule in self.rules for condition in rule}
        indices = match_columns(names, table.names, table.origin)
        raw_columns = zip(indices, table.read_columns([*indices.values()]), strict=True)
        columns = {name: parse_column(raw, self.specs[name]) for name, raw in raw_columns}
        probabilities = [stratum.probability for stratum in self.strata]
        return np.array([*probabilities, max(probabilities)])[
            assign_strata(self.rules, columns, len(frame))
        ]

    def _collect_fields(self) -> dict[str, Any]:
        return get_field_values(self, "rules", "specs", "curve")


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Subsample(Serializable):
    """The result of `select_subsample`: the subjects of a cohort to measure next.

    Attributes
    ----------
    formula : Arm
        The formula that the measurements serve.
    variables : frozenset of str
        The nodes to measure.
    wave : int
        The number of this wave, from 1.
    subjects : int
        The number of subjects in this wave.
    price, spent : float
        The price of measuring one subject, and of this wave.
    strata : tuple of Stratum
        How this wave was drawn.
    notes : tuple of str
        How the strata were chosen, and what was skipped or assumed.
    frame : pandas.DataFrame
        The cohort, with `sampling_probability` and `is_sampled` over all waves, and the
        `sampling_wave` of each sampled subject. It is not part of `to_dict`.
    """

    formula: Arm
    variables: Nodes
    wave: int
    subjects: int
    price: float
    spent: float
    strata: tuple[Stratum, ...]
    notes: tuple[str, ...]
    frame: pd.DataFrame = field(compare=False)

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of `frame`.

        Returns
        -------
        pandas.DataFrame
        """
        return self.frame.copy()

    def _collect_fields(self) -> dict[str, Any]:
        return get_field_values(self, "frame")

    def __repr__(self) -> str:
        return (
            f"<Subsample: wave {self.wave} measures {', '.join(sorted(self.variables))} on "
            f"{self.subjects:,} of {len(self.frame):,} subjects, for {self.spent:,.2f}; "
            f"{self.frame[SAMPLED_COLUMN].sum():,} in all waves>"
        )
