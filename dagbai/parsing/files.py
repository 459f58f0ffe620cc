"""Reading and writing files, with operating-system errors turned into messages."""

import gzip
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from dagbai.exceptions import CostError, DagbaiError, DataError, GraphError, SettingError

FilePath = str | os.PathLike[str]

_ENCODING_REMEDY = "'cp1252' (Excel's plain CSV) or 'utf-16' (Excel's Unicode Text)"
_DECODING_REMEDIES: dict[type[DagbaiError], str] = {
    DataError: f"Set encoding (--encoding), for example to {_ENCODING_REMEDY}.",
    CostError: "Set encoding (--encoding), or costs_encoding (--costs-encoding) if the command "
    f"also reads data, for example to {_ENCODING_REMEDY}.",
    GraphError: "Save it with the UTF-8 encoding.",
}


@contextmanager
def open_text(
    path: Path, error_type: type[DagbaiError], encoding: str | None = None, errors: str = "strict"
) -> Iterator[TextIO]:
    """Open a text file, which may be gzipped, and raise `error_type` if it cannot be read."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise SettingError(f"encoding={encoding!r} is unknown. Use {_ENCODING_REMEDY}.") from None
    try:
        with opener(path, "rt", encoding=encoding or "utf-8-sig", errors=errors) as file:
            yield file
    except (OSError, EOFError, zlib.error) as cause:
        reason = getattr(cause, "strerror", None) or cause
        raise error_type(f"Cannot read {path}: {reason}. Check the path and the file.") from None
    except UnicodeError:
        raise build_decoding_error(path, error_type, encoding) from None


def build_decoding_error(
    path: Path, error_type: type[DagbaiError], encoding: str | None
) -> DagbaiError:
    return error_type(f"{path} is not {encoding or 'UTF-8'} text. {_DECODING_REMEDIES[error_type]}")


def is_sqlite(path: object) -> bool:
    if isinstance(path, str | os.PathLike) and os.path.isfile(path):  # noqa: PTH113 (never raises)
        with suppress(OSError), Path(path).open("rb") as content:
            return content.read(16) == b"SQLite format 3\0"
    return False


@contextmanager
def translate_write_errors(path: FilePath) -> Iterator[None]:
    """Turn an OSError into a SettingError that names `path`."""
    try:
        yield
    except OSError as cause:
        raise SettingError(f"Cannot write {path}: {cause.strerror}. Name another file.") from None


def write_file(path: FilePath, content: bytes) -> None:
    """Write `content` atomically: a failure leaves neither a partial file nor a changed one."""
    target = Path(path).resolve()
    temporary = target.with_name(f".dagbai-{secrets.token_hex(8)}")
    with translate_write_errors(path):
        try:
            temporary.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666, False)
            temporary.write_bytes(content)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
