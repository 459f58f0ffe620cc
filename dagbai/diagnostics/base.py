"""The result of a failed diagnostic."""

from dataclasses import dataclass

VIOLATION_REMEDY = (
    "Restrict the study to subjects who could have either treatment and can be measured, "
    "or measure other variables."
)


@dataclass(frozen=True, slots=True)
class AssumptionViolation:
    """A reason not to use an arm. Unless it is conclusive, further rows may remove it."""

    reason: str
    is_conclusive: bool
    remedy: str = VIOLATION_REMEDY
