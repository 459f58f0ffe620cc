"""Validation of a report's path, importable without the plotting libraries."""

import os
from pathlib import Path

from dagbai.exceptions import SettingError


def validate_report_path(path: str | os.PathLike[str]) -> None:
    """Raise SettingError unless `path` names an HTML file in an existing directory."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise SettingError(f"The report's path must end in .html or .htm; got {str(path)!r}.")
    if not Path(path).parent.is_dir():
        raise SettingError(f"The report's directory must exist; got {str(path)!r}. Create it.")
