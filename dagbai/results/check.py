"""The result of testing a graph against data."""

from dataclasses import dataclass

import pandas as pd

from dagbai.arms.arm import Arm
from dagbai.display import Tabular
from dagbai.planning.assumption_checks import AssumptionCheck
from dagbai.results.selection import Disagreement
from dagbai.results.serialization import Serializable


@dataclass(frozen=True, slots=True, kw_only=True)
class Independence(Serializable):
    """The test of one conditional independence that the graph implies.

    Attributes
    ----------
    a, b : str
        The two nodes.
    given : tuple of str
        The conditioning set.
    p : float
        The p-value, corrected for the number of independences tested (Holm 1979).
    correlation : float
        The partial correlation of `a` and `b`, or of one with a nonlinear term of the other.
    rows : int
        The number of rows tested.
    failed : bool
        Whether the test rejects the independence.
    harmful : tuple of str
        If it failed, the edges between `a` and `b` that would invalidate the chosen formula.
    nonlinear_in : str or None
        The node whose nonlinear term gave `correlation`; None if the linear terms did.
    """

    a: str
    b: str
    given: tuple[str, ...]
    p: float
    correlation: float
    rows: int
    failed: bool
    harmful: tuple[str, ...] = ()
    nonlinear_in: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Check(Tabular, Serializable):
    """The result of `check`: independence tests, and comparisons of the formulas' estimates.

    Attributes
    ----------
    passed : bool
        Whether no test rejects the graph.
    alpha : float
        The family-wise probability of rejecting a true graph, split equally between the two
        kinds of test.
    rows : int
        The number of rows used.
    formula : Arm or None
        The formula against which failed independences are assessed.
    independences : tuple of Independence
        Every independence tested, the most significant first.
    formulas : tuple of Arm
        The formulas whose estimates were compared.
    disagreements : tuple of Disagreement
        The pairs of formulas whose estimates differ significantly.
    assumptions : tuple of AssumptionCheck
        The values on the graph beside their estimates, the largest discrepancy first. They do not
        affect `passed`.
    notes : tuple of str
        Counts and assumptions on which the result depends.
    """

    passed: bool
    alpha: float
    rows: int
    formula: Arm | None
    independences: tuple[Independence, ...]
    formulas: tuple[Arm, ...]
    disagreements: tuple[Disagreement, ...]
    assumptions: tuple[AssumptionCheck, ...]
    notes: tuple[str, ...]

    @property
    def failed(self) -> tuple[Independence, ...]:
        """The rejected independences."""
        return tuple(test for test in self.independences if test.failed)

    def to_frame(self) -> pd.DataFrame:
        """Convert the independence tests to a table.

        Returns
        -------
        pandas.DataFrame
            One row for each of `independences`.
        """
        return pd.DataFrame([test.to_dict() for test in self.independences])

    def __repr__(self) -> str:
        return (
            f"<Check: {'passed' if self.passed else 'failed'}; {len(self.failed)} of "
            f"{len(self.independences)} independences fail; formulas compared: "
            f"{len(self.formulas)}, pairs that disagree: {len(self.disagreements)}>"
        )
