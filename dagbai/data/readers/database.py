"""Reader for a database table or query. Error messages never contain credentials."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import pandas as pd

from dagbai.data.raw import RawTable
from dagbai.exceptions import DataError, SettingError, quote_names, suggest_name

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection


def is_database_url(source: str) -> bool:
    """Return whether `source` resembles a database URL.

    A malformed URL counts, so that its password is not echoed in a file-not-found error.
    """
    if re.match(r"\s*[\w+:-]+://", source):
        return True
    return bool(re.search(r":[^\\]*@", source)) and not Path(source).exists()


def open_database(address: str, table: str | None, query: str | None) -> RawTable:
    """Return a lazy reader of `table` or `query` in the database at the URL `address`."""
    import sqlalchemy as sql

    url = _parse_url(address.strip())
    if table is not None and query is not None:
        raise SettingError(f"table={table!r} cannot be combined with query; pass only one.")
    with _open_connection(url) as connection:
        from_clause: Any
        if query is None:
            from_clause = _resolve_table(connection, table)
        else:  # escape bind-parameter colons; the newline terminates a trailing SQL comment
            text = query.strip().rstrip(";").replace(":", r"\:") + "\n"
            from_clause = sql.text(text).columns().subquery("pilot")
        select_all = sql.select(sql.text("*")).select_from(from_clause)
        names = list(connection.execute(select_all.where(sql.false())).keys())

    def read_cells(column_indices: Sequence[int]) -> list[pd.Series]:
        columns: list[Any] = [
            sql.column(sql.quoted_name(names[i], quote=True)) for i in column_indices
        ]
        with _open_connection(url) as connection:
            records = connection.execute(select_all.with_only_columns(*columns)).all()
        frame = pd.DataFrame(records, columns=range(len(column_indices)), dtype=object)
        return [cells for _, cells in frame.items()]

    return RawTable(
        origin=f"the {url.get_backend_name()} database", names=names, read_cells=read_cells
    )


def _parse_url(address: str) -> URL:
    from sqlalchemy import exc, make_url

    try:
        url = make_url(address)
    except (exc.ArgumentError, ValueError):
        url = None
    is_file = url is not None and url.get_backend_name() == "sqlite"
    if url is None or (not is_file and "@" in f"{url.host}{url.database}{[*url.query]}"):
        raise DataError(
            "Cannot parse the database URL. Expected dialect://user:password@host/database, "
            "with %40 for any @ in the password."
        )
    if is_file and not Path(url.database or "").is_file():  # connecting would create it
        raise DataError(f"There is no SQLite file at {url.database!r}. Check the path.")
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    return url


def _resolve_table(connection: Connection, name: str | None) -> Any:
    import sqlalchemy as sql

    inspector = sql.inspect(connection)
    table_names = sorted(inspector.get_table_names() + inspector.get_view_names())
    if name is None and len(table_names) != 1:
        raise SettingError(
            "table or query is required: the database has "
            f"{quote_names(table_names) or 'no tables'}."
        )
    name = table_names[0] if name is None else name
    schema, _, table_name = ("", "", name) if name in table_names else name.rpartition(".")
    if name not in table_names and not (schema and inspector.has_table(table_name, schema)):
        raise DataError(f"The database has no table {name!r}.{suggest_name(name, table_names)}")
    quoted_schema = sql.quoted_name(schema, quote=True) if schema else None
    return sql.table(sql.quoted_name(table_name, quote=True), schema=quoted_schema)


@contextmanager
def _open_connection(url: URL) -> Iterator[Connection]:
    """Yield a connection that never commits; raise driver errors as a redacted `DataError`."""
    from sqlalchemy import NullPool, create_engine, exc

    try:
        with create_engine(url, poolclass=NullPool).connect() as connection:
            yield connection
    except ImportError as error:
        raise DataError(
            f"This database needs the driver {error.name!r}. Install it; "
            "for PostgreSQL, install dagbai with its 'postgres' extra."
        ) from None
    except (exc.SQLAlchemyError, ValueError, TypeError) as error:
        cause = str(getattr(error, "orig", None) or error)
        secrets = [str(v) for k, v in url.query.items() if re.search("(?i)pass|pwd|odbc|token", k)]
        for secret in filter(None, [url.password, *secrets]):
            cause = cause.replace(secret, "***").replace(quote(secret, safe=""), "***")
        cause = cause.strip().partition("\n")[0].rstrip(".")
        raise DataError(f"Cannot read the {url.get_backend_name()} database: {cause}.") from None
