"""CSV text to tables of text."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hdfs_assets.errors import DataError
from hdfs_assets.formats import csv_layout
from hdfs_assets.formats.csv_dialect import FORMULA, Dialect
from hdfs_assets.formats.text import blocks, escapes, real_quotes
from hdfs_assets.schema.arrays import any_true

_ADVICE = (
    "Check its quotes, and the format options quote and escape. Spark's files need preset spark."
)


class Records:
    """A CSV file's header and rows, as text. Columns go by their position."""

    def __init__(
        self, chunks: Iterator[bytes], dialect: Dialect, names: list[str], trusted: bool
    ) -> None:
        data = next(chunks, b"")
        if trusted:
            data = data.removeprefix(codecs.BOM_UTF8) if dialect.spreadsheet else data
            while not (first := re.match(_record_pattern(dialect), data)):
                if not (more := next(chunks, b"")):
                    break
                data += more
            layout = _declared_layout(first[0] if first else b"", dialect)
        else:
            if hint := re.match(rb"(?i)sep=(.)\r?\n", data):
                data, dialect = data[hint.end() :], replace(dialect, delimiter=hint[1].decode())
            layout = csv_layout.sniff(data, dialect, names)
        self.dialect = replace(dialect, delimiter=layout.delimiter)
        self.width = len(layout.cells)
        self.header = layout.cells if dialect.header else []
        if dialect.spreadsheet and self.header:
            self.header = _unguarded(pa.array(self.header)).to_pylist()
        # A space after each delimiter of the header isn't part of the values either.
        padded = self.width > 1 and all(cell.startswith(" ") for cell in self.header[1:])
        self._padded = padded and bool(self.header) and not trusted
        self._chunks = chain([data[layout.start :]], chunks)
        self._trusted = trusted

    def tables(self, positions: list[int]) -> Iterator[pa.Table]:
        """The rows, with these columns, each named by its position."""
        # Spark writes a row of nulls as bare delimiters; from a spreadsheet that is an empty row.
        tidy = not self._trusted and self.dialect.preset != "spark" and self.width > 1
        wanted = [str(at) for at in positions]
        whole = partial(_whole_records, self.dialect)
        for block in blocks(self._chunks, whole, self._trusted, _ADVICE):
            table = self._parse(block, [] if tidy else wanted or ["0"])
            table = (_without_empty_rows(table) if tidy else table).select(wanted)
            for at, name in enumerate(wanted):
                table = table.set_column(at, name, self._plain(table[name]))
            if table.num_rows:
                yield table

    def _plain(self, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        if self._padded:
            if any_true(pc.starts_with(texts, f" {self.dialect.quote}")):
                raise DataError("A space comes between a delimiter and a quote. Remove it.")
            texts = pc.utf8_trim(texts, " ")
            texts = pc.if_else(pc.equal(texts, self.dialect.null), None, texts)
        return _unguarded(texts) if self.dialect.spreadsheet else texts

    def _parse(self, block: bytes, columns: list[str]) -> pa.Table:
        dialect, names = self.dialect, [str(at) for at in range(self.width)]
        # Arrow would drop a byte order mark that starts a value, so a line to skip comes first.
        data = b"-\n" + _with_doubled_quotes(block, dialect)
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=1, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote,
                newlines_in_values=True,
                # With one column, an empty line is how a null is written.
                ignore_empty_lines=self.width > 1,
                invalid_row_handler=None if self._trusted else partial(_skip_blank, dialect),
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=columns,
                null_values=[dialect.null],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )


def _declared_layout(record: bytes, dialect: Dialect) -> csv_layout.Layout:
    """The layout of one of our files, from its first record."""
    field = b"(%b|.*?)(?:%b|\r?\n)" % (
        _quoted_pattern(dialect),
        re.escape(dialect.separator).encode(),
    )
    cells = [cell.decode() for cell in re.findall(field, record)]
    escaped = re.compile(re.escape(dialect.escape) + "(.)")
    cells = [escaped.sub(r"\1", c[1:-1]) if c.startswith(dialect.quote) else c for c in cells]
    return csv_layout.Layout(dialect.separator, cells, len(record) if dialect.header else 0)


def _quoted_pattern(dialect: Dialect) -> bytes:
    quote, escape = re.escape(dialect.quote), re.escape(dialect.escape)
    escaped = quote * 2 if quote == escape else rf"{escape}[\s\S]"
    return rf"{quote}(?>(?:[^{quote}{escape}]++|{escaped})*){quote}".encode()


def _record_pattern(dialect: Dialect) -> bytes:
    quote, edge = re.escape(dialect.quote), re.escape(dialect.separator) + r"\r\n"
    field = rf"(?<![^{edge}]){_quoted_pattern(dialect).decode()}(?=[{edge}])"
    # As in 5" nail. Where quotes are escaped it would hide where values end.
    stray = rf"|(?<=[^{edge}]){quote}" if dialect.quote == dialect.escape else ""
    return rf"(?>(?:[^{quote}\r\n]++|{field}{stray})*)(?:\r?\n|\r(?=[^\n]))".encode()


def _whole_records(dialect: Dialect, data: bytes) -> int:
    """The length of the well-formed records. Arrow's parser would let a broken quote pass."""
    if dialect.quote.encode() not in data and b"\n" in data:
        return data.rfind(b"\n") + 1
    match = re.match(b"(?:%b)*+" % _record_pattern(dialect), data)
    return match.end() if match else 0


def _with_doubled_quotes(block: bytes, dialect: Dialect) -> bytes:
    """The block in RFC 4180's quoting. Unlike Spark, Arrow would obey escapes outside quotes."""
    if dialect.escape == dialect.quote or dialect.escape.encode() not in block:
        return block
    data, quote, escape = (
        np.frombuffer(block, np.uint8).copy(),
        ord(dialect.quote),
        ord(dialect.escape),
    )
    found = escapes(data, escape)
    found = found[np.logical_xor.accumulate(real_quotes(data, quote, escape))[found]]
    escaped = data[found + 1]
    data[found[escaped == quote]] = quote
    return np.delete(data, found[escaped == escape]).tobytes()


def _skip_blank(dialect: Dialect, row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.replace(dialect.separator, "").strip() else "skip"


def _without_empty_rows(table: pa.Table) -> pa.Table:
    if not all(column.null_count for column in table.columns):
        return table
    return table.filter(reduce(pc.or_, (column.is_valid() for column in table.columns)))


def _unguarded(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, f"^'({FORMULA})", r"\1")
