"""Parsing of the node attributes that define the causal model."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from dagbai.exceptions import GraphError
from dagbai.parsing.names import normalize_name

_FLAG_ALIASES = {
    "exposure": "exposure",
    "treatment": "exposure",
    "outcome": "outcome",
    "latent": "latent",
    "unobserved": "latent",
}
TRUE_VALUES, _FALSE_VALUES, _UNSET_VALUES = {"true", "yes", "1"}, {"false", "no", "0"}, {"", "none"}

NodeAttributes = dict[str, dict[str, Any]]


def parse_node_attributes(node: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `attributes` with canonical names and typed values. False flags are omitted."""
    parsed: dict[str, Any] = {}
    is_declared_observed = False
    for raw_name, value in attributes.items():
        if value is True and raw_name in _FLAG_ALIASES:
            parsed[_FLAG_ALIASES[raw_name]] = True
            continue
        name = normalize_name(str(raw_name))
        text = normalize_name(str(value)).strip('"')
        if name in _FLAG_ALIASES or name == "observed":
            if text in _UNSET_VALUES:
                continue
            if text not in TRUE_VALUES and text not in _FALSE_VALUES:
                raise GraphError(f"Node {node!r} has {raw_name}={value}. Expected true or false.")
            flag = _FLAG_ALIASES.get(name, "latent")
            if text in (_FALSE_VALUES if name == "observed" else TRUE_VALUES):
                parsed[flag] = True
            elif flag == "latent":
                is_declared_observed = True
        elif name == "selected" and text in TRUE_VALUES:
            raise GraphError(
                f"Node {node!r} is marked selected, but no formula here corrects for selection. "
                "Remove the attribute if the study's subjects are the population of interest."
            )
        elif name == "columns":
            if isinstance(value, int | float):
                value = str(value)
            names = map(str.strip, value.strip('"').split(",")) if isinstance(value, str) else value
            parsed[name] = columns = [str(column) for column in names if column != ""]
            if not columns or max(Counter(columns).values()) > 1:
                raise GraphError(f"Node {node!r} has columns={value!r}. Name each column once.")
        elif name == "type":
            if text not in ("categorical", "continuous", "survival"):
                raise GraphError(
                    f"Node {node!r} has type={value}. Use categorical, continuous or survival."
                )
            parsed[name] = text
        elif name == "cost":
            try:
                parsed[name] = float(text)
            except ValueError:
                raise GraphError(f"Node {node!r} has cost={value}. Expected a number.") from None
        else:
            parsed[raw_name] = value
    if is_declared_observed and "latent" in parsed:
        conflicting = [
            f"{key}={value}"
            for key, value in attributes.items()
            if normalize_name(str(key)) in ("latent", "unobserved", "observed")
        ]
        raise GraphError(
            f"Node {node!r} has {' and '.join(conflicting)}, which contradict each other. Keep one."
        )
    return parsed
