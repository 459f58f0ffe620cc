"""Graphviz attributes that hide an element or change the direction of an edge."""

import re
from collections.abc import Mapping
from typing import Any

from dagbai.exceptions import GraphError

EDGE_STYLE_KEYS = frozenset({"dir", "arrowhead", "arrowtail", "style", "color", "penwidth"})
_ARROWS = {"forward": "->", "back": "<-", "both": "<->", "none": "--"}
_OPPOSITE_ENDS = {"arrowhead": "arrowtail", "arrowtail": "arrowhead"}
_INVISIBLE_STYLE = re.compile(r"\binvis(ible)?\b")
_INVISIBLE_STROKES = {
    "color": re.compile(r"transparent|invis|none|#[0-9a-f]{6}00"),
    "penwidth": re.compile(r"0+\.?0*|\.0+"),
}


def get_keyword(attributes: Mapping[str, Any], key: str) -> str:
    """Return the value of `key` unquoted and in lower case, or "" if it is unset."""
    value = attributes.get(key)
    return "" if value is None else str(value).strip('" ').lower()


def is_invisible(attributes: Mapping[str, Any]) -> bool:
    return "style" in attributes and bool(_INVISIBLE_STYLE.search(get_keyword(attributes, "style")))


def resolve_arrow(
    arrow: str, attributes: Mapping[str, Any], description: str
) -> tuple[str, dict[str, Any]]:
    """Return the arrow that Graphviz draws, and the attributes that apply to the stored edge.

    `arrow` is the default that `dir` overrides. `description` names the edge in errors.

    >>> resolve_arrow("->", {"dir": "both", "arrowhead": "none", "arrowtail": "vee"}, "")
    ('<-', {'arrowtail': 'none', 'arrowhead': 'vee'})
    """
    for key, pattern in _INVISIBLE_STROKES.items():
        if key in attributes and pattern.fullmatch(get_keyword(attributes, key)):
            raise GraphError(
                f"{description} has {key}={attributes[key]}, so its line is invisible. "
                f"Set style=invis if it is only for layout, or remove {key} if it is causal."
            )
    if direction := get_keyword(attributes, "dir"):
        if direction not in _ARROWS:
            raise GraphError(
                f"{description} has dir={attributes['dir']}. Use forward, back or both."
            )
        arrow = _ARROWS[direction]
    remaining = {key: value for key, value in attributes.items() if key != "dir"}
    if arrow not in _ARROWS.values():
        return arrow, remaining
    has_head = arrow.endswith(">") and _is_arrowhead(attributes, "arrowhead", description)
    has_tail = arrow.startswith("<") and _is_arrowhead(attributes, "arrowtail", description)
    if has_head:
        return "<->" if has_tail else "->", remaining
    if has_tail:
        return "<-", {_OPPOSITE_ENDS.get(key, key): value for key, value in remaining.items()}
    return "--", remaining


def _is_arrowhead(attributes: Mapping[str, Any], key: str, description: str) -> bool:
    shape = get_keyword(attributes, key)
    if shape == "odot":
        raise GraphError(
            f"{description} has {key}=odot, which marks an undetermined endpoint in a partial "
            f"ancestral graph. Set {key} to normal or none."
        )
    return not re.fullmatch("(none)+", shape)
