"""HTML rendering of results in a notebook."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


class Tabular(ABC):
    """A result that a notebook renders as its `repr` above the table from `to_frame`."""

    __slots__ = ()

    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

    def _repr_html_(self) -> str:
        frame = self.to_frame().dropna(axis=1, how="all")
        frame = frame.map(lambda cell: ", ".join(cell) if isinstance(cell, list) else cell)
        table = frame.to_html(max_rows=20, na_rep="", float_format="{:,.6g}".format)
        summary = html.escape(repr(self)[1:-1])
        return f'<div class="mathjax_ignore tex2jax_ignore"><p>{summary}</p>{table}</div>'
