"""Parquet, as Spark, Hive and Impala read it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hdfs_assets.errors import SchemaError
from hdfs_assets.formats import calendar
from hdfs_assets.formats.base import FileWriter, Sink
from hdfs_assets.formats.parquet_write import (
    SPARK_SCHEMA,
    Writer,
    as_instant,
)
from hdfs_assets.formats.reading import (
    BATCH_BYTES,
    READ_BYTES,
    decoding,
    fit,
    match_columns,
    stored_leaf,
)
from hdfs_assets.formats.settings import choose_codec, choose_options
from hdfs_assets.schema.spark_json import from_spark_json
from hdfs_assets.schema.types import retyped, storable

_SUFFIXES = {"snappy": ".snappy", "zstd": ".zstd", "gzip": ".gz", "none": ""}
_JULIAN_DAY_0 = -2_440_588 * calendar.MICROS_PER_DAY


@dataclass(frozen=True)
class Parquet:
    """Parquet. With `legacy` it has INT96 timestamps and fixed-length decimals, for Hive 3."""

    compression: str
    legacy: bool = False
    name = "parquet"

    @classmethod
    def of(cls, compression: str | None, options: Mapping[str, Any]) -> "Parquet":
        codec = choose_codec("Parquet", compression, tuple(_SUFFIXES))
        return cls(codec, **choose_options("Parquet", options, {"legacy": bool}))

    @property
    def options(self) -> dict[str, Any]:
        return {"legacy": True} if self.legacy else {}

    @property
    def suffix(self) -> str:
        return f"{_SUFFIXES[self.compression]}.parquet"

    def check(self, schema: pa.Schema) -> None:
        storable(schema)

    def writer(self, sink: Sink, schema: pa.Schema) -> FileWriter:
        return Writer(sink, schema, self.compression, self.legacy)

    def schema(self, file: pa.NativeFile) -> pa.Schema:
        with decoding("Parquet"):
            reader = _open(file)
            # Like Spark, prefer its own note, which alone tells an interval from a number.
            with suppress(KeyError, ValueError, SchemaError):
                return from_spark_json(json.loads((reader.metadata.metadata or {})[SPARK_SCHEMA]))
            int96 = _int96_columns(reader)
            fields = [retyped(f, as_instant) if f.name in int96 else f for f in reader.schema_arrow]
        return storable(pa.schema(fields))

    def read(
        self,
        file: pa.NativeFile,
        schema: pa.Schema,
        all_columns: list[str] | None = None,
        trusted: bool = False,
    ) -> Iterator[pa.Table]:
        with decoding("Parquet"):
            reader = _open(file)
            names = match_columns(reader.schema_arrow.names, schema, all_columns, trusted)
            wanted, int96 = set(names.values()), _int96_columns(reader)
            # By number, because pyarrow takes the name "a.b" for a field of a struct as well.
            leaves = [at for at, path in enumerate(reader.reader.column_paths) if path[0] in wanted]
            julian = calendar.is_julian(reader.metadata.metadata or {})
            leaf = partial(_read_leaf, int96=bool(int96 & wanted), julian=julian)
            # Our own file has nothing to cast or check, unless a column was added since.
            plain = trusted and not (julian or int96 & wanted)
            row = 0
            for group in range(reader.num_row_groups):
                rows = _batch_rows(reader.metadata.row_group(group), leaves)
                large = reader.metadata.row_group(group).total_byte_size > READ_BYTES
                for batch in reader.reader.iter_batches(rows, [group], leaves, use_threads=large):
                    table = pa.Table.from_batches([batch])
                    if plain and schema.names and table.schema.equals(schema):
                        yield pa.Table.from_arrays(table.columns, schema=schema)
                    else:
                        yield fit(table, schema, names, row, leaf)
                    row += batch.num_rows


def _open(file: pa.NativeFile) -> pq.ParquetFile:
    return pq.ParquetFile(
        file,
        # Neighbouring columns come in one round trip, a row group at a time.
        pre_buffer=isinstance(file, pa.PythonFile),
        # The default, nanoseconds, wraps around after the year 2262.
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )


def _int96_columns(reader: pq.ParquetFile) -> set[str]:
    paths, columns = enumerate(reader.reader.column_paths), reader.schema
    return {path[0] for at, path in paths if columns.column(at).physical_type == "INT96"}


def _batch_rows(group: pq.RowGroupMetaData, leaves: list[int]) -> int:
    size = sum(group.column(at).total_uncompressed_size for at in leaves)
    # Dictionaries and runs of nulls make a file far smaller than its rows are in memory.
    row_bytes = max(size // max(group.num_rows, 1), 8 * len(leaves), 1)
    return int(min(max(BATCH_BYTES // row_bytes, 1), 1 << 17))


def _read_leaf(array: pa.Array, field: pa.Field, *, int96: bool, julian: bool) -> pa.Array:
    if int96 and array.type == pa.timestamp("us") and pa.types.is_timestamp(field.type):
        # INT96 doesn't say whether it is an instant or a wall-clock time, so the schema does.
        array = _unwrapped(array.view(pa.int64())).view(pa.timestamp("us", field.type.tz))
    return stored_leaf(array, field, julian=julian)


def _unwrapped(micros: pa.Array) -> pa.Array:
    """Mend Spark's farthest timestamps, whose INT96 parts are negative but read as unsigned."""
    if pc.min(micros).as_py() >= _JULIAN_DAY_0:
        return micros
    days_mended = pc.subtract(micros, 2**32 * calendar.MICROS_PER_DAY % 2**64)
    since_day_0 = pc.subtract(days_mended, _JULIAN_DAY_0)
    whole_days = pc.multiply(
        pc.divide(since_day_0, calendar.MICROS_PER_DAY), calendar.MICROS_PER_DAY
    )
    at_midnight = pc.equal(since_day_0, whole_days)
    mended = pc.if_else(at_midnight, days_mended, pc.subtract(days_mended, 2**64 // 1000))
    return pc.if_else(pc.less(micros, _JULIAN_DAY_0), mended, micros)
