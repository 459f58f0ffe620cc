"""The errors that bad input raises, and the phrases that their messages share."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class DagbaiError(Exception):
    """Bad input. The message names the cause and the remedy."""

    def __init__(self, message: object) -> None:
        super().__init__(redact_passwords(str(message)))


class GraphError(DagbaiError):
    """The graph cannot be read, or does not support the query."""


class CostError(DagbaiError):
    """A price is missing or invalid."""


class DataError(DagbaiError):
    """The data cannot be read, or cannot support a result."""


class InsufficientDataError(DataError):
    """The data cannot support a result yet, but more rows might."""


class PilotError(DagbaiError):
    """A pilot file cannot be read or written, or a batch does not belong in it."""


class SettingError(DagbaiError):
    """An option is unknown, or its value is invalid."""


def redact_passwords(text: str) -> str:
    """Hide the password of a database URL that a message would echo.

    >>> redact_passwords("Cannot read mysql://me:p@ss@host/db?password=word")
    'Cannot read mysql://me:***@host/db?password=***'
    """
    text = re.sub(r"(:/{1,2}[^:/\s]*:).*@", r"\1***@", text)
    return re.sub(r"(?i)((?:password|passwd|pwd)(?:=|%3D))\S+", r"\1***", text)


def quote_names(names: Iterable[object], max_count: int = 12) -> str:
    """Return a list of names for a message.

    >>> quote_names("abcd", 2)
    "'a', 'b' and 2 more"
    """
    texts = [repr(name) for name in names]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest known name, or "" if none is close."""
    by_key = {known.casefold(): known for known in known_names}
    matches = get_close_matches(name.casefold(), by_key, n=1)
    return f" Did you mean {by_key[matches[0]]!r}?" if matches else ""
