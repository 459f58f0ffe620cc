"""Conversion of results to built-in types and to JSON."""

import json
from collections.abc import Mapping, Set
from dataclasses import fields
from typing import Any

import msgspec

from dagbai.arms.arm import Arm


class Serializable:
    """A dataclass whose `to_dict` has a key for each field, unless `_collect_fields` differs."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to built-in types.

        Returns
        -------
        dict
            The object that ``--json`` prints, except that an unbounded value is ``inf`` here and
            ``null`` in JSON. Sets of nodes become sorted lists.
        """
        return msgspec.to_builtins(_expand_results(self), enc_hook=_convert_unsupported)

    def _collect_fields(self) -> dict[str, Any]:
        """Return the unconverted values of `to_dict`, by key."""
        return get_field_values(self)


def get_field_values(instance: Any, *excluded_names: str) -> dict[str, Any]:
    """Return the fields of a dataclass instance by name, without `excluded_names`."""
    names = [field.name for field in fields(instance) if field.name not in excluded_names]
    return {name: getattr(instance, name) for name in names}


def encode_json(document: Any) -> str:
    """Return `document` as one line of ASCII JSON, with null for each non-finite float.

    >>> encode_json({"low": 0.5, "high": float("inf")})
    '{"low": 0.5, "high": null}'
    """
    encoded = msgspec.json.encode(_expand_results(document), enc_hook=_convert_unsupported)
    # msgspec cannot escape non-ASCII characters, some of which are terminal control codes.
    return json.dumps(json.loads(encoded))


def _expand_results(value: Any) -> Any:
    """Replace results and arms by dictionaries; msgspec has no hook for dataclasses."""
    if isinstance(value, Serializable):
        return {key: _expand_results(item) for key, item in value._collect_fields().items()}
    if isinstance(value, Arm):
        return value.to_dict()
    if isinstance(value, tuple):
        return [_expand_results(item) for item in value]
    return sorted(value) if isinstance(value, Set) else value


def _convert_unsupported(value: Any) -> Any:
    """Convert a mapping, a subclass of str or a NumPy scalar to its built-in type."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise NotImplementedError(f"Cannot serialize a value of type {type(value).__name__}.")
