"""Which spellings are one category, and which of two levels is the reference."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dagbai.data.column import Column, ColumnSpec, DeclaredLevels, format_number
from dagbai.exceptions import DataError, quote_names
from dagbai.parsing.names import FALSE_WORDS, MISSING_MARKERS, TRUE_WORDS, normalize_name

_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1)+")
_NEGATING_PREFIXES = ("un", "non", "not", "no", "in")
_NEGATED_LABEL = re.compile(
    r"(.* )?(no|non|not|never|without|didn't|nein|kein|sin|sans)\b.*|non\w+"
)
_INERT_WORD = "placebo|sham|vehicle|comparator|comparison|wait ?list|unexposed|untreated|none"
_CONTROL_WORD = "controls?|ctrl|reference"
_ROUTINE_WORD = "usual|standard|conventional|soc|tau"
_CONTROL_LABEL = re.compile(
    rf"((treatment|care) as )?({_INERT_WORD}|{_CONTROL_WORD}|{_ROUTINE_WORD})"
    r"( (of )?care| treatment| therapy)?( group| arm| condition)?"
)
# After most words, as in "pain control", "control" names an intervention.
_PARTIAL_CONTROL_LABEL = re.compile(
    rf"(.* )?({_INERT_WORD})( .*)?|((\w|\d+|group|arm|active|attention|healthy|historical|matched"
    rf"|negative) )*({_CONTROL_WORD})( .*)?"
)
_PARTIAL_ROUTINE_LABEL = re.compile(rf"(.* )?({_ROUTINE_WORD})( .*)?")
# Each pair is a reference level and its opposite.
_OPPOSITES = (
    ("absent", "present"),
    ("negative", "positive"),
    ("neg", "pos"),
    ("off", "on"),
    ("low", "high"),
    ("before", "after"),
    ("pre", "post"),
    ("old", "new"),
    ("normal", "abnormal"),
    ("healthy", "diseased"),
    ("survived", "died"),
    ("survived", "dead"),
    ("living", "deceased"),
    ("living", "dead"),
)


def build_category_keys(texts: Sequence[str], parser_version: int) -> list[str]:
    """Return a key for each text, such that the spellings of one category share a key.

    Letter case matters only in genotypes such as Aa, or where a single letter is all that varies.
    """
    keys = list(map(normalize_name, texts))
    distinct = set(keys) - MISSING_MARKERS
    is_one_letter = len(distinct) == 1 and len(min(distinct)) == 1 and not is_boolean(distinct)
    dotted = [key for key in distinct if key.endswith(".") and parser_version > 1]
    merged = {key: key[:-1] for key in dotted if key[:-1] in distinct}
    case_sensitive = {key for key in distinct if is_one_letter or _GENOTYPE.fullmatch(key)}
    pairs = zip(texts, keys, strict=True)
    return [text if key in case_sensitive else merged.get(key, key) for text, key in pairs]


def is_boolean(keys: set[str]) -> bool:
    """Return whether keys spell yes and no. Beside N or Y, an F may stand for "former"."""
    is_mixed = keys & {"t", "f"} and keys & {"y", "n", "yes", "no"}
    return keys <= TRUE_WORDS | FALSE_WORDS and not is_mixed and not keys <= {"0", "1"}


def find_level(name: str, column: Column, labels: Sequence[str]) -> int | None:
    """Return the index in `labels` of the level that a user's `name` denotes, if any."""
    keys, key = list(map(normalize_name, labels)), normalize_name(name)
    spellings = [key]
    with suppress(ValueError):
        spellings.append(format_number(float(name)))
        if column.declared and float(name) in column.declared.codes:
            label = column.declared.labels[column.declared.codes.index(float(name))]
            spellings.append(normalize_name(label))
    if set(keys) <= TRUE_WORDS | FALSE_WORDS:
        spellings += sorted(TRUE_WORDS) if key in TRUE_WORDS else []
        spellings += sorted(FALSE_WORDS) if key in FALSE_WORDS else []
    if name in labels:
        return labels.index(name)
    return next((keys.index(spelling) for spelling in spellings if spelling in keys), None)


def order_levels(column: Column, spec: ColumnSpec) -> Column:
    """Put the reference of a binary treatment or outcome at index 0, and the event at index 1."""
    labels = column.labels or ()
    if spec.event is not None:
        index = find_level(spec.event, column, labels)
        if len(labels) > 2 or (index is None and len(labels) == 2):
            raise DataError(
                f"event={spec.event!r} must be one of the two levels of a binary outcome, "
                f"but {spec.name!r} has the levels {quote_names(labels, 6)}."
            )
        if index is None:  # no subject has had the event yet
            return replace(column, labels=(*(labels or ["other"]), spec.event))
        if len(labels) == 1:
            return replace(column, values=column.values + 1, labels=("other", *labels))
        is_reversed = index == 0
    elif len(labels) == 2 and spec.role != "other" and spec.parser_version > 1:
        is_reversed = _rank_level(labels[1], labels[0], column) < _rank_level(*labels, column)
    else:
        return column
    if not is_reversed:
        return column
    return replace(column, values=np.subtract(1, column.values), labels=labels[::-1])


def has_evident_reference(column: Column) -> bool:
    """Return whether more than the alphabet orders the two levels of a treatment."""
    labels = column.labels or ()
    if len(labels) != 2 or all(re.search(r"\d", label) for label in labels):
        return True
    return _rank_level(*labels, column)[:-2] != _rank_level(labels[1], labels[0], column)[:-2]


def _rank_level(label: str, other: str, column: Column) -> tuple[object, ...]:
    """Return a sort key that is lower for the reference: by declaration, meaning, then text."""
    key, other_key = normalize_name(label), normalize_name(other)
    words, other_words = (re.findall(r"[^\W_]+", text) for text in (key, other_key))
    phrase = " ".join(words)
    difference = (
        " ".join(word for word in words if word not in other_words),
        " ".join(word for word in other_words if word not in words),
    )
    declared = column.declared or DeclaredLevels(())
    order = list(map(normalize_name, declared.labels)) if declared.is_ordered else []
    declared_index = order.index(key) if key in order else len(order)
    codes = dict(zip(order, declared.codes, strict=False))
    is_reference = [
        (codes.get(key), codes.get(other_key)) == (0, 1),
        not declared.is_coded and other_key in order[declared_index + 1 :],
        key in FALSE_WORDS and other_key in TRUE_WORDS,
        any("".join(words) == prefix + "".join(other_words) for prefix in _NEGATING_PREFIXES),
        _CONTROL_LABEL.fullmatch(phrase),
        _PARTIAL_CONTROL_LABEL.fullmatch(phrase),
        _NEGATED_LABEL.fullmatch(key.replace("_", " ")),
        _PARTIAL_ROUTINE_LABEL.fullmatch(phrase),
        difference in _OPPOSITES,
    ]
    parts = re.split(r"((?:^-)?\d+(?:\.\d+)?)", key)  # so that "5 mg" precedes "10 mg"
    natural_key = [float(part) if index % 2 else part for index, part in enumerate(parts)]
    return *(not flag for flag in is_reference), declared_index, natural_key
