"""Contrasts of the mean outcomes under the treatment's levels, linear on a link scale."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from dagbai.arrays import Floats
from dagbai.data.column import Column
from dagbai.data.levels import find_level, has_evident_reference
from dagbai.estimands.base import Estimand, EstimandSpec, describe_outcome
from dagbai.estimands.scales import SCALES, Scale
from dagbai.exceptions import (
    DataError,
    InsufficientDataError,
    SettingError,
    quote_names,
    suggest_name,
)
from dagbai.parsing.names import normalize_name
from dagbai.settings import ContrastLike

MAX_LEVEL_COUNT = 20
MIN_NEGATIVE_MEAN_Z = 4
MIN_ROWS_FOR_MISSPELLING = 200  # a level that so many rows lack is unlikely to appear later


@dataclass(frozen=True)
class LinearContrast(Estimand):
    """τ = Σₓ λₓ g(E[Y(x)]), with λ in `weights` and the link g of `scale`."""

    weights: Floats
    scale: Scale = SCALES["difference"]
    population: str = "ate"

    @classmethod
    def from_spec(cls, spec: EstimandSpec, treatment: Column, outcome: Column) -> Self | None:
        summary = describe_outcome(spec, outcome)
        levels = treatment.list_distinct_values()
        labels = tuple(map(treatment.get_label, levels[: MAX_LEVEL_COUNT + 1]))
        if len(levels) > (MAX_LEVEL_COUNT if spec.contrast else 2):
            raise DataError(
                f"The treatment {spec.treatment!r} has {len(levels)} levels: "
                f"{quote_names(labels, 6)}. Name a contrast over at most {MAX_LEVEL_COUNT}, such "
                f"as '{labels[-1]} vs {labels[0]}', or give the node type=continuous for a slope."
            )
        contrast = spec.contrast or dict(zip(labels[::-1], (1.0, -1.0), strict=False))
        weights = np.zeros(len(levels))
        for name, weight in contrast.items():
            index = find_level(name, treatment, labels)
            if index is None or len(levels) < 2:
                raise InsufficientDataError(
                    f"{_describe_levels(spec, treatment, labels)}. Every level that is compared "
                    "needs rows."
                )
            weights[index] += weight
        if not weights.any():
            raise InsufficientDataError(
                f"No levels of {spec.treatment!r} are compared. Check its column."
            )
        description = f"{summary} under {_describe_weights(spec.treatment, labels, weights)}"
        _validate_comparison(spec, weights, outcome)
        _validate_ratio_outcome(spec, outcome)
        needs_treated_level = spec.estimand in ("att", "atc") and not spec.contrast
        if needs_treated_level and not has_evident_reference(treatment):
            raise DataError(
                f"estimand={spec.estimand!r} needs the treated level, which the labels "
                f"{quote_names(labels)} do not show. Give contrast='{labels[0]} vs {labels[1]}', "
                "or the reverse, with the treated first."
            )
        scale = SCALES[spec.scale]
        if scale.is_logarithmic:
            description = (
                f"the {scale.noun} of {description.replace(' against ', ' to that under ')}"
            )
        description += _describe_population(spec, labels, weights)
        return cls(description, levels, labels, weights, scale, spec.estimand)

    @property
    def target_level(self) -> int | None:
        indices = {"att": self.weights.argmax(), "atc": self.weights.argmin()}
        return int(indices[self.population]) if self.population in indices else None

    def compute_value(self, components: Floats) -> float:
        levels, scale = self.list_required_levels(), self.scale
        for level in levels:
            if not scale.low < components[level] < scale.high:
                raise InsufficientDataError(
                    f"The {scale.noun} is undefined: the mean outcome under the level "
                    f"{self.labels[level]!r} is estimated as {components[level]:.3g}. Use "
                    "scale='difference', or give more rows if that level has few events."
                )
        return float(self.weights[levels] @ scale.link(components[levels]))

    def compute_gradient(self, components: Floats) -> Floats:
        return self.weights * self.scale.derivative(np.where(self.weights, components, 0.5))

    def list_required_levels(self) -> list[int]:
        return np.flatnonzero(self.weights).tolist()


def parse_contrast(contrast: ContrastLike | None) -> dict[str, float] | None:
    """Return the weight of each level.

    >>> parse_contrast("high vs low"), parse_contrast("a=0.5, b=0.5, c=-1"), parse_contrast("high")
    ({'high': 1.0, 'low': -1.0}, {'a': 0.5, 'b': 0.5, 'c': -1.0}, {'high': 1.0})
    """
    if contrast is None:
        return None
    terms: Any = contrast
    with suppress(ValueError, TypeError):
        if isinstance(contrast, str):
            terms = contrast.split(" vs " if " vs " in contrast else ",")
            if " vs " not in contrast and all("=" in term for term in terms):
                terms = dict(term.rsplit("=", 1) for term in terms)
        if not isinstance(terms, Mapping):
            terms = dict(zip(terms, (1.0, -1.0)[: len(terms)], strict=True))
        weights = {str(level).strip(): float(weight) for level, weight in terms.items()}
        if any(weights.values()) and np.isfinite([*weights.values()]).all():
            return weights
    raise SettingError(
        "contrast must be 'high vs low', one level for its mean, or weights such as "
        f"'high=1,mid=-0.5,low=-0.5'; got {contrast!r}."
    )


def reject_misspelt_levels(spec: EstimandSpec, treatment: Column) -> None:
    """Raise DataError if the contrast names an absent level that resembles an observed one."""
    labels = treatment.labels
    if not (spec.contrast and labels and len(treatment.values) >= MIN_ROWS_FOR_MISSPELLING):
        return
    named = set(map(normalize_name, spec.contrast))
    unnamed_labels = [label for label in labels if normalize_name(label) not in named]
    for name in spec.contrast:
        suggestion = suggest_name(name, unnamed_labels)
        if suggestion and find_level(name, treatment, labels) is None:
            levels = _describe_levels(spec, treatment, labels)
            raise DataError(f"{levels}, and the contrast names {name!r}.{suggestion}")


def _validate_comparison(spec: EstimandSpec, weights: Floats, outcome: Column) -> None:
    """Refuse a scale or a population that the contrast or the outcome does not support."""
    is_pair = sorted(weights[weights != 0]) == [-1, 1]
    for name, value, default in (
        ("scale", spec.scale, "difference"),
        ("estimand", spec.estimand, "ate"),
    ):
        if value != default and not is_pair:
            raise SettingError(
                f"{name}={value!r} compares two levels; got contrast={spec.contrast}. Give a "
                "contrast such as 'high vs low'."
            )
    if spec.estimand == "late" and len(weights) > 2:
        raise DataError(
            f"estimand='late' needs a binary treatment; {spec.treatment!r} has more levels."
        )


def _validate_ratio_outcome(spec: EstimandSpec, outcome: Column) -> None:
    if spec.scale == "difference":
        return
    values = outcome.values[~np.isnan(outcome.values)]
    if spec.horizon is None and set(pd.unique(values)[:3]) == {1, 2}:
        raise DataError(
            f"{spec.outcome!r} is coded 1 and 2, so scale={spec.scale!r} would compare the codes. "
            "Name the event with event."
        )
    if (
        len(values) > 1
        and values.mean() + MIN_NEGATIVE_MEAN_Z * values.std() / len(values) ** 0.5 < 0
    ):
        raise DataError(
            f"scale={spec.scale!r} needs positive means, but that of {spec.outcome!r} is "
            f"{values.mean():.3g}. Use scale='difference'."
        )
    if spec.scale == "odds-ratio" and ((values < 0) | (values > 1)).any():
        raise DataError(
            f"scale='odds-ratio' needs a binary outcome or a risk; {spec.outcome!r} has values "
            "outside 0 to 1. Name the event with event, or use scale='ratio'."
        )


def _describe_population(spec: EstimandSpec, labels: tuple[str, ...], weights: Floats) -> str:
    if spec.estimand == "late":
        return f", among those who comply with {spec.assigned_node}"
    label = labels[weights.argmax() if spec.estimand == "att" else weights.argmin()]
    return "" if spec.estimand == "ate" else f", among those with {spec.treatment} = {label}"


def _describe_levels(spec: EstimandSpec, treatment: Column, labels: tuple[str, ...]) -> str:
    return (
        f"The treatment {spec.treatment!r} takes only the values {quote_names(labels)} in "
        f"{len(treatment.values):,} rows"
    )


def _describe_weights(treatment: str, labels: tuple[str, ...], weights: Floats) -> str:
    terms = sorted(
        ((w, label) for w, label in zip(weights, labels, strict=True) if w), reverse=True
    )
    match terms:
        case [(1, level)]:
            return f"{treatment} = {level}"
        case [(1, level), (-1, reference)]:
            return f"{treatment} = {level} against {reference}"
    listed = ", ".join(f"{weight:+g} × {level}" for weight, level in terms)
    return f"the levels of {treatment}, weighted {listed}"
