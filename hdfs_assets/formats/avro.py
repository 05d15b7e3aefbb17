"""Avro container files, through the native half of polars-avro.

Its public API goes through Polars frames, which would make every field nullable.
"""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa

from hdfs_assets.errors import SchemaError
from hdfs_assets.formats import calendar
from hdfs_assets.formats.avro_write import CODECS, MAGIC, SYNC_BYTES, Writer
from hdfs_assets.formats.base import FileWriter, Sink, refuse_types
from hdfs_assets.formats.reading import (
    READ_BYTES,
    damaged,
    decoding,
    fit,
    match_columns,
    stored_leaf,
)
from hdfs_assets.formats.settings import choose_codec, choose_options
from hdfs_assets.schema.types import storable, walk

_BATCH_ROWS = 16_384


@dataclass(frozen=True)
class Avro:
    """Avro, with logical types, and nullability as declared."""

    compression: str
    name = "avro"
    suffix = ".avro"

    @classmethod
    def of(cls, compression: str | None, options: Mapping[str, Any]) -> "Avro":
        choose_options("Avro", options, {})
        return cls(choose_codec("Avro", compression, tuple(CODECS)))

    @property
    def options(self) -> dict[str, Any]:
        return {}

    def check(self, schema: pa.Schema) -> None:
        refuse_types(schema, "Avro", lambda t: pa.types.is_map(t) and t.key_type != pa.string())
        for field in walk(schema):
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", field.name):
                raise SchemaError(
                    f"Avro can't hold the name {field.name!r}. Its names have only ASCII letters, "
                    "digits and underscores, and start with no digit. Rename it, or use Parquet."
                )

    def writer(self, sink: Sink, schema: pa.Schema) -> FileWriter:
        self.check(schema)
        return Writer(sink, schema, self.compression)

    def schema(self, file: pa.NativeFile) -> pa.Schema:
        with _Reader(file).decoding() as reader:
            return storable(reader.schema())

    def read(
        self,
        file: pa.NativeFile,
        schema: pa.Schema,
        all_columns: list[str] | None = None,
        trusted: bool = False,
    ) -> Iterator[pa.Table]:
        with _Reader(file).decoding() as reader:
            found = reader.schema().names
            names = match_columns(found, schema, all_columns, trusted)
            leaf = partial(stored_leaf, julian=calendar.is_julian(reader.metadata))
            row = 0
            batches = reader.source.batch_iter(_BATCH_ROWS, list(names.values()) or found[:1])
            try:
                for batch in batches:
                    table = pa.Table.from_batches([pa.record_batch(batch)])
                    yield fit(table, schema, names, row, leaf)
                    row += table.num_rows
            finally:
                # Its destructor calls Python, which crashes if an exception is still unwinding.
                del batches


class _Reader(io.RawIOBase):
    """A file as the decoder sees it. It keeps the file's error, which the decoder would wrap."""

    def __init__(self, file: pa.NativeFile) -> None:
        from polars_avro._avro_rs import AvroSource

        self._file, self._size, self._position = file, file.size(), 0
        self._failure: BaseException | None = None
        self._buffered = io.BufferedReader(self, READ_BYTES)
        self.metadata = self._header()
        self.source = AvroSource([self._rewound], False, False)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        size = min(len(buffer), self._size - self._position)
        try:
            data = self._file.read_at(size, self._position) if size > 0 else b""
        except BaseException as error:
            self._failure = error
            raise
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def schema(self) -> pa.Schema:
        return pa.record_batch(self.source.schema()).schema

    @contextmanager
    def decoding(self) -> Iterator["_Reader"]:
        from polars_avro._avro_rs import AvroError

        with decoding("Avro", AvroError, ValueError):
            try:
                yield self
            except Exception as error:
                raise self._failure or error from None

    def _rewound(self) -> nullcontext[BinaryIO]:
        self._buffered.seek(0)
        return nullcontext(self._buffered)

    def _header(self) -> dict[bytes, bytes]:
        if self._buffered.read(4) != MAGIC:
            raise damaged("Avro", "it doesn't start as an Avro container does")
        metadata = {}
        while count := self._long():
            if count < 0:
                self._long()
            for _ in range(abs(count)):
                key = self._bytes()
                metadata[key] = self._bytes()
        # The decoder takes a cut for the end of the file. A whole one ends in its sync marker.
        marker = self._buffered.read(SYNC_BYTES)
        if len(marker) < SYNC_BYTES or marker != self._tail():
            raise damaged("Avro", "its last block is incomplete")
        return metadata

    def _tail(self) -> bytes:
        return bytes(self._file.read_at(SYNC_BYTES, self._size - SYNC_BYTES))

    def _long(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            if not (byte := self._buffered.read(1)):
                break
            value |= (byte[0] & 0x7F) << shift
            if byte[0] < 0x80:
                return (value >> 1) ^ -(value & 1)
        raise damaged("Avro", "its header is incomplete")

    def _bytes(self) -> bytes:
        if not 0 <= (size := self._long()) <= self._size:
            raise damaged("Avro", "its header is incomplete")
        return self._buffered.read(size)
