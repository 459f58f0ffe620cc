"""Stata's and SPSS's value labels and measurement levels."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from dagbai.arrays import Floats
from dagbai.data.column import ColumnSpec, DeclaredLevels, format_number
from dagbai.data.parsing import list_numeric_na_values
from dagbai.data.raw import RawColumn
from dagbai.exceptions import DataError
from dagbai.parsing.names import normalize_name

MAX_NOMINAL_LEVELS = 100  # SPSS also marks many true measurements as nominal

_CLEAR_PHRASE = (
    r"don.?t know|do not know|dk|no answer|inapplicable|n/a"
    r"|not (answered|asked|applicable|ascertained|stated|reported|recorded|known)"
    r"|(refused|declined|prefer not) to (answer|say|respond)"
)
# These may also name a point of a scale: cognition that declined, or a tumour with no response.
_AMBIGUOUS_PHRASE = (
    r"refus(ed|al)|declined|no response|non-?response|not sure|unknown|missing( data| values?)?"
)
_PHRASE = rf"({_CLEAR_PHRASE}|{_AMBIGUOUS_PHRASE})"
_NONRESPONSE = re.compile(rf"[-\d\W]*{_PHRASE}((\W+| or ){_PHRASE})*( ?\(.*\))?\W*")


def apply_value_labels(raw: RawColumn, spec: ColumnSpec) -> tuple[RawColumn, list[str]]:
    """Return labelled codes as categories, and the labels that were read as missing values.

    A covariate whose values are all labelled keeps "Don't know" as a category. Anywhere else such
    a code would be averaged or compared, so it is a missing value.
    """
    if raw.cells.dtype.kind not in "iuf" or not (raw.value_labels or raw.measure):
        return raw, []
    values = raw.cells.to_numpy(float, na_value=np.nan)
    codes = np.unique(values[~np.isnan(values)]).tolist()
    labels = {code: raw.value_labels[code] for code in codes if code in raw.value_labels}
    stated = set(map(normalize_name, spec.na_values))
    missing = {*list_numeric_na_values(spec)}
    missing |= {code for code, label in labels.items() if normalize_name(label) in stated}
    nonresponse, ambiguous = _find_nonresponse(raw, {*codes} - missing, missing)
    substantive = [code for code in codes if code not in missing | nonresponse]
    is_categorical = _is_categorical(raw, spec, substantive)
    if is_categorical and spec.role == "other":
        nonresponse = set()
    elif ambiguous and spec.type is None:
        code = min(ambiguous)
        raise DataError(
            f"In column {spec.name!r}, the value {code:g} is labelled {labels[code]!r}, in "
            f"{raw.locate_row(int(np.argmax(values == code)))}, which may mean nonresponse or a "
            "point of the scale. For nonresponse, set na_values (--na-values "
            f"'{spec.name}={code:g}'). Otherwise give the node type=continuous or type=categorical."
        )
    values = np.where(np.isin(values, [*missing, *nonresponse]), np.nan, values)
    nonresponse_labels = [labels[code] for code in sorted(nonresponse)]
    if not is_categorical or spec.parser_version < 2:
        if spec.type is None and not is_categorical:
            _validate_labelled_numbers(raw, spec, values, labels)
        return replace(raw, cells=pd.Series(values), value_labels={}), nonresponse_labels

    labelled_codes = [code for code in raw.value_labels if isinstance(code, int | float)]
    names = {
        code: raw.value_labels.get(code) or format_number(code)
        for code in {*codes, *labelled_codes}
    }
    if len(set(map(normalize_name, names.values()))) < len(names):
        names = {code: f"{name} ({format_number(code)})" for code, name in names.items()}
    ordered_codes = tuple(sorted(map(float, names)))
    declared = DeclaredLevels(
        tuple(names[code] for code in ordered_codes), True, ordered_codes, is_coded=True
    )
    cells = pd.Series(values).map(names).astype(object)
    return replace(raw, cells=cells, declared=declared, value_labels={}), nonresponse_labels


def _find_nonresponse(
    raw: RawColumn, observed: set[float], missing: set[float]
) -> tuple[set[float], set[float]]:
    """Return the observed codes that mean nonresponse, and those that may or may not."""
    labels = {
        code: normalize_name(label)
        for code, label in raw.value_labels.items()
        if isinstance(code, int | float) and code not in missing
    }
    suspects = {code for code, label in labels.items() if re.search(rf"\b{_PHRASE}\b", label)}
    complete = {code for code in suspects if _NONRESPONSE.fullmatch(labels[code])}
    clear = {code for code in suspects if re.search(rf"\b({_CLEAR_PHRASE})\b", labels[code])}
    codes = observed | labels.keys()
    scale = np.array(sorted(codes - complete - clear))
    step = max(1, np.median(np.diff(scale))) if len(scale) > 2 else 1
    adjacent = {code for code in suspects if ((abs(scale - code) <= step) & (scale != code)).any()}
    nonresponse = {code for code in complete if code in clear or code not in adjacent}
    if len(codes - nonresponse) == 2:  # such as Accepted and Declined
        return nonresponse & observed, set()
    scale_points = adjacent - complete - clear  # such as "No teeth missing"
    return nonresponse & observed, (suspects - nonresponse - scale_points) & observed


def _is_categorical(raw: RawColumn, spec: ColumnSpec, codes: list[float]) -> bool:
    if spec.type is not None:
        return spec.type == "categorical"
    is_fully_labelled = bool(codes) and all(code in raw.value_labels for code in codes)
    if spec.role == "outcome":  # a rating scale is averaged if the file declares it to be one
        return is_fully_labelled and (len(codes) <= 2 or raw.measure not in ("ordinal", "scale"))
    is_nominal = spec.role == "other" and raw.measure in ("nominal", "ordinal")
    are_codes = len(codes) <= MAX_NOMINAL_LEVELS and not any(code % 1 for code in codes)
    return is_fully_labelled or (is_nominal and are_codes)


def _validate_labelled_numbers(
    raw: RawColumn, spec: ColumnSpec, values: Floats, labels: Mapping[float, str]
) -> None:
    """Refuse a labelled code that lies apart from the measurements, unlike a scale's endpoint."""
    distinct = np.unique(values[~np.isnan(values)])
    unlabelled = distinct[~np.isin(distinct, [*labels])]
    if len(unlabelled) < 2:
        return
    max_step = np.diff(unlabelled).max()
    for code in distinct[np.isin(distinct, [*labels])]:
        has_other_sign = code < 0 <= unlabelled[0]
        if code and (has_other_sign or np.abs(unlabelled - code).min() > 2 * max_step):
            raise DataError(
                f"Column {spec.name!r} holds numbers, but its value {code:g} is labelled "
                f"{labels[code]!r}, in {raw.locate_row(int(np.argmax(values == code)))}. Name it "
                "in na_values (--na-values), or give the node type=continuous to average it."
            )
