"""Rows to a Parquet file."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hdfs_assets.formats import calendar
from hdfs_assets.formats.base import Sink
from hdfs_assets.schema.cast import cast_field
from hdfs_assets.schema.spark_json import to_spark_json
from hdfs_assets.schema.types import retyped, walk

SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_SAMPLE_ROWS = 4096


class _Relay(io.RawIOBase):
    """Hands pages to the sink as they are made, but not the footer that pyarrow writes when an
    abandoned writer is garbage collected.
    """

    def __init__(self, sink: Sink) -> None:
        self._sink, self._passing = sink, False

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        if self._passing:
            self._sink.write(data)
        return len(data)

    @contextmanager
    def passing(self) -> Iterator[None]:
        self._passing = True
        try:
            yield
        finally:
            self._passing = False


class Writer:
    def __init__(self, sink: Sink, schema: pa.Schema, codec: str, legacy: bool) -> None:
        self._schema, self._relay = schema, _Relay(sink)
        self._codec, self._legacy = codec, legacy
        self._writer: pq.ParquetWriter | None = None
        self._rows = 0

    def write(self, table: pa.Table) -> None:
        if not table.num_rows:
            return
        if self._legacy:
            for field in self._schema:
                if any(pa.types.is_timestamp(inner.type) for inner in walk([field])):
                    cast_field(table[field.name], field, self._rows, _int96_leaf)
        with self._relay.passing():
            self._writer = self._writer or self._start(_repetitive_columns(table))
            self._writer.write_table(table, row_group_size=table.num_rows)
        self._rows += table.num_rows

    def close(self) -> None:
        with self._relay.passing():
            self._writer = self._writer or self._start([])
            self._writer.close()

    def _start(self, dictionaries: list[str]) -> pq.ParquetWriter:
        legacy, codec = self._legacy, self._codec
        writer = pq.ParquetWriter(
            self._relay,
            self._schema,
            # As Spark writes them. Older Impala reads neither of the newer encodings.
            version="1.0",
            data_page_version="1.0",
            compression=codec,
            compression_level=3 if codec == "gzip" else None,
            use_dictionary=dictionaries,
            use_deprecated_int96_timestamps=legacy,
            store_decimal_as_integer=not legacy,
            write_page_checksum=True,
            # Each page takes the GIL twice, so pages are few and large.
            write_batch_size=8192,
            max_rows_per_page=1 << 17,
        )
        # Spark reads INT96 only as an instant.
        seen = pa.schema(retyped(f, as_instant) for f in self._schema) if legacy else self._schema
        # Without a version of 3.1 or later, Spark refuses dates before 1582.
        notes = {
            SPARK_SCHEMA: json.dumps(to_spark_json(seen)),
            "org.apache.spark.version": "3.5.0",
        }
        writer.add_key_value_metadata(notes)
        return writer


def _repetitive_columns(table: pa.Table) -> list[str]:
    """The columns whose values repeat enough for a dictionary to be worth its hashing."""
    if table.num_rows < 4 * _SAMPLE_ROWS:  # a sample would cost more than it could save
        return [path for field in table.schema for path in _leaf_paths(field)]
    sample = table.slice((table.num_rows - _SAMPLE_ROWS) // 2, _SAMPLE_ROWS)
    names = []
    for field, column in zip(table.schema, sample.columns, strict=True):
        if pa.types.is_nested(field.type):
            names += _leaf_paths(field)
        elif len(column.unique()) <= 0.85 * (len(column) - column.null_count) + 1:
            names.append(field.name)
    return names


def _leaf_paths(field: pa.Field) -> list[str]:
    """Parquet's paths to the text in a column, which mostly repeats."""
    type_ = field.type
    if pa.types.is_map(type_):
        inner = [f.with_name(f"key_value.{f.name}") for f in (type_.key_field, type_.item_field)]
    elif pa.types.is_list(type_):
        inner = [type_.value_field.with_name("list.element")]
    elif pa.types.is_struct(type_):
        inner = list(type_)
    else:
        return [field.name] if pa.types.is_string(type_) else []
    return [f"{field.name}.{path}" for child in inner for path in _leaf_paths(child)]


def _int96_leaf(array: pa.Array, field: pa.Field) -> pa.Array:
    if pa.types.is_timestamp(field.type):
        calendar.require_four_digit_years(array, "legacy Parquet")
    return array


def as_instant(type_: pa.DataType) -> pa.DataType:
    return pa.timestamp("us", "UTC") if pa.types.is_timestamp(type_) else type_
