"""Theorem 3: the sample complexity of the paper's algorithms."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from dagbai.exceptions import SettingError
from dagbai.validation import reject_unknown_keywords, validate_choice

MAX_UPDATE_COUNT = 2**62


@reject_unknown_keywords
def sample_complexity(
    gaps: Sequence[float],
    widths: Sequence[Callable[[int], float]],
    costs: Sequence[float],
    epsilon: float,
    algorithm: str = "cs-lucb",
) -> int:
    """Return an upper bound on the number of batches, which holds with probability 1 - δ.

    Arm k is resolved once cₖ Bₖ(n) ≤ max(Δₖ/4, ε/2). Each round of CS-LUCB samples two batches, of
    which at least one is for an unresolved arm. CS-SE eliminates an arm by comparing it with the
    current leader, so there the widest of all the arms' bounds must fall to that threshold.

    Parameters
    ----------
    gaps : sequence of float
        Δₖ: each arm's cost × variance minus the best arm's. Must be 0 or more.
    widths : sequence of callable
        Bₖ: `widths[k](n)` decreases in n, and is at least the half-width of the confidence
        sequence for arm k's variance after n batches, at level δ/K.
    costs : sequence of float
        cₖ: each arm's cost per subject.
    epsilon : float
        Absolute tolerance ε on cost × variance. Must be positive.
    algorithm : {"cs-lucb", "cs-se"}, default "cs-lucb"
        The algorithm whose batches are counted.

    Returns
    -------
    int
        The bound on the total number of batches over all arms.

    Raises
    ------
    SettingError
        If an argument is out of range, the sequences are empty or differ in length, or the widths
        never fall to the threshold.

    Examples
    --------
    >>> width = lambda n: n**-0.5
    >>> sample_complexity([0, 2], [width, width], costs=[1, 1], epsilon=0.5, algorithm="cs-se")
    20
    """
    validate_choice("algorithm", algorithm, ("cs-lucb", "cs-se"))
    if not len(gaps) == len(widths) == len(costs) > 0:
        raise SettingError(
            "gaps, widths and costs must each have one entry per arm, for at least one arm; "
            f"got lengths {len(gaps)}, {len(widths)} and {len(costs)}."
        )
    if not min(gaps) >= 0:
        raise SettingError(f"gaps must all be 0 or more; got {min(gaps)}.")
    if not epsilon > 0:
        raise SettingError(f"epsilon must be greater than 0; got {epsilon}.")

    def count_updates_to_resolve(k: int) -> int:
        arms = [k] if algorithm == "cs-lucb" else range(len(gaps))

        def is_resolved(n: int) -> bool:
            return all(costs[j] * widths[j](n) <= max(gaps[k] / 4, epsilon / 2) for j in arms)

        if not is_resolved(MAX_UPDATE_COUNT):
            raise SettingError(
                f"widths times costs never fall to epsilon / 2 = {epsilon / 2:g}, "
                "so the algorithm may never stop. Pass widths that decrease to 0."
            )
        return bisect_left(range(MAX_UPDATE_COUNT), True, lo=1, key=is_resolved)

    update_count = sum(map(count_updates_to_resolve, range(len(gaps))))
    return 2 * update_count - len(gaps) if algorithm == "cs-lucb" else update_count
