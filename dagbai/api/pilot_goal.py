"""The goal of a pilot file, from the keywords of `Pilot.new` and `Pilot.amend`."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from dagbai.exceptions import SettingError, quote_names
from dagbai.goals import Goal
from dagbai.settings import CERTIFICATE_KEYWORDS, Settings, drop_unset

GOAL_KEYWORDS = ("se", "total_budget", "effect", "power", "alpha")


def apply_keywords(settings: Settings, keywords: Mapping[str, Any]) -> Settings:
    """Return `settings` with `keywords` applied, of which None removes a limit or a goal.

    A pilot's limits on spending and visits end when it becomes a study.
    """
    changes = {name: value for name, value in keywords.items() if name not in GOAL_KEYWORDS}
    goal = _merge_goal(settings.goal, keywords)
    if goal and (idle := [k for k in CERTIFICATE_KEYWORDS if changes.get(k) is not None]):
        remedy = "Use total_budget for all spending" if "budget" in idle else "Omit it"
        raise SettingError(f"{quote_names(idle)} has no effect in a study with a goal. {remedy}.")
    if goal and not settings.goal:
        changes = {k: getattr(Settings, k) for k in (*CERTIFICATE_KEYWORDS, "visits")} | changes
    return replace(settings, **changes, goal=goal)


def _merge_goal(current: Goal | None, keywords: Mapping[str, Any]) -> Goal | None:
    """A new standard error replaces a power goal, and a new effect or power a standard error."""
    changes = {k.removeprefix("total_"): keywords[k] for k in GOAL_KEYWORDS if k in keywords}
    fields, given = asdict(current) if current else {}, drop_unset(changes)
    if "se" in given:
        fields |= {"effect": None, "power": None}
    elif given.keys() & {"effect", "power"}:
        fields["se"] = None
    fields = drop_unset(fields | changes)
    return Goal(**fields) if given or fields.keys() - {"alpha"} else None
