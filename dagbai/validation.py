"""Validation of arguments against annotated types, with uniform error messages."""

from collections.abc import Callable, Collection
from functools import wraps
from typing import Annotated, Any, ParamSpec, TypeVar, get_args

import msgspec
from msgspec import Meta

from dagbai.exceptions import SettingError, quote_names, suggest_name

P = ParamSpec("P")
R = TypeVar("R")

PositiveAmount = Annotated[float, Meta(gt=1e-60, lt=1e300, description="a finite number above 0")]
NonnegativeAmount = Annotated[float, Meta(ge=0, lt=1e300, description="a finite number, 0 or more")]
Probability = Annotated[float, Meta(gt=0, lt=1, description="a number between 0 and 1")]
ErrorRate = Annotated[float, Meta(gt=0, lt=0.5, description="a number between 0 and 0.5")]
PositiveInteger = Annotated[int, Meta(ge=1, description="an integer, 1 or more")]
NonnegativeInteger = Annotated[int, Meta(ge=0, description="an integer, 0 or more")]


def validate_value(name: str, value: Any, annotation: Any) -> Any:
    """Return `value` converted to `annotation`, an Annotated type whose Meta has a description.

    >>> validate_value("delta", 0.7, ErrorRate)
    Traceback (most recent call last):
    dagbai.exceptions.SettingError: delta must be a number between 0 and 0.5; got 0.7.
    """
    try:
        builtin = value.tolist() if hasattr(value, "tolist") else value  # a NumPy scalar or array
        return msgspec.convert(builtin, annotation)
    except msgspec.ValidationError:
        description = get_args(annotation)[-1].description
        raise SettingError(f"{name} must be {description}; got {value!r}.") from None


def validate_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise SettingError(f"{name} must be one of {quote_names(choices)}; got {value!r}.")


def reject_unknown_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """Make an unknown keyword raise SettingError, with a suggestion, instead of TypeError."""
    code = function.__code__
    known = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])

    @wraps(function)
    def call_validated(*args: P.args, **kwargs: P.kwargs) -> R:
        if not known.issuperset(kwargs):
            name = min(kwargs.keys() - known)
            suggestion = suggest_name(name, known)
            raise SettingError(f"{function.__name__} has no keyword {name!r}.{suggestion}")
        return function(*args, **kwargs)

    return call_validated
