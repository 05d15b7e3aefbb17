"""What every format's reader does: matching columns, casting them, and reporting damage."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa

from hdfs_assets.errors import DataError, HdfsAssetsError, SchemaError
from hdfs_assets.formats import calendar
from hdfs_assets.schema.arrays import Leaf
from hdfs_assets.schema.cast import cast_field, cast_leaf
from hdfs_assets.schema.types import is_moment

BATCH_BYTES = 16 << 20
READ_BYTES = 4 << 20


def folded(name: str) -> str:
    """A column name without the differences that people don't mean."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def match_columns(
    found: list[str], schema: pa.Schema, all_columns: list[str] | None, trusted: bool
) -> dict[str, str]:
    """The file's name for each column of the schema that it has."""
    if trusted and found == schema.names:
        return {name: name for name in found}
    known = {*(all_columns or ()), *schema.names}
    spellings: dict[str, list[str]] = {}
    for name in found:
        spellings.setdefault(folded(name), []).append(name)
    matched = {}
    for field in schema:
        names = spellings.get(folded(field.name), [])
        names = [n for n in names if n == field.name or not (trusted or n in known)]
        if len(names) > 1:
            raise SchemaError(f"The file has column {field.name!r} more than once: {names}.")
        if names:
            matched[field.name] = names[0]
        elif not field.nullable:
            raise SchemaError(
                f"The file lacks required column {field.name!r}. It has {found[:50]}."
            )
    return matched


def fit(
    table: pa.Table, schema: pa.Schema, names: Mapping[str, str], first_row: int, leaf: Leaf
) -> pa.Table:
    """A file's rows as `schema`, with nulls for the columns that `names` doesn't map."""
    if not schema.names:
        return table.select([])
    absent = pa.nulls(table.num_rows)
    columns = [
        cast_field(table[names[f.name]] if f.name in names else absent, f, first_row, leaf)
        for f in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def stored_leaf(array: pa.Array, field: pa.Field, *, julian: bool) -> pa.Array:
    """Values from Parquet or Avro, where Spark keeps an interval as bare microseconds."""
    if pa.types.is_duration(field.type) and array.type == pa.int64():
        return array.view(field.type)
    values = cast_leaf(array, field)
    if julian and is_moment(values.type):
        calendar.require_modern(values)
    return values


@contextmanager
def decoding(what: str, *library_errors: type[BaseException]) -> Iterator[None]:
    """Turn a decoder's complaints into `DataError`. The file system's errors pass through."""
    try:
        yield
    except (HdfsAssetsError, MemoryError):
        raise
    except (pa.ArrowException, OSError, UnicodeError, *library_errors) as error:
        # Arrow reports bad bytes as a bare OSError without a number.
        if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
            raise
        raise damaged(what, str(error).strip()) from error


def damaged(what: str, detail: str) -> DataError:
    """The error for a file that can't be decoded."""
    return DataError(f"The file is damaged, cut short or not {what}: {detail:.300}")
