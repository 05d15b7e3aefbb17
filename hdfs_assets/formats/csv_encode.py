"""Rows to CSV text."""

import codecs
import io
from functools import partial

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from hdfs_assets.formats.csv_dialect import FORMULA, Dialect
from hdfs_assets.formats.text import iso_text, polars_text
from hdfs_assets.schema.arrays import any_true, convert_column
from hdfs_assets.schema.types import is_moment


def head(dialect: Dialect, names: list[str]) -> bytes:
    """What comes before the first row."""
    # Excel takes a file without a byte order mark for a local code page.
    mark = codecs.BOM_UTF8 if dialect.spreadsheet else b""
    if not dialect.header:
        return mark
    cells = _quoted(pl.Series(names, dtype=pl.String), dialect)
    return mark + (dialect.separator.join(cells) + dialect.newline).encode()


def encode(dialect: Dialect, table: pa.Table, first_row: int) -> list[bytes]:
    """The lines for some rows."""
    # Polars' own quoting is faster, but knows no escape and doesn't quote the null marker.
    standard = dialect.escape == dialect.quote and not dialect.null and not dialect.preset
    columns: dict[str, pl.Series] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        series = _series(name, column, first_row)
        is_text = pa.types.is_string(column.type)
        columns[str(len(columns))] = (
            _quoted(series, dialect) if is_text and not standard else series
        )
    text = io.BytesIO()
    pl.DataFrame(columns).write_csv(
        text,
        include_header=False,
        separator=dialect.separator,
        line_terminator=dialect.newline,
        quote_char=dialect.quote,
        quote_style="necessary" if standard else "never",
        null_value=dialect.null,
    )
    return [text.getvalue()]


def _series(name: str, column: pa.ChunkedArray, first_row: int) -> pl.Series:
    if is_moment(column.type):
        texts = convert_column(column, partial(iso_text, what="CSV"), name, first_row)
        return pl.Series(pa.chunked_array(texts))
    if pa.types.is_floating(column.type) and any_true(pc.is_inf(column)):
        return pl.Series(polars_text(column))
    return pl.Series(column)


def _quoted(texts: pl.Series, dialect: Dialect) -> pl.Series:
    quote, escape = dialect.quote, dialect.escape
    if dialect.spreadsheet:
        # All text is quoted, since a spreadsheet may split at another delimiter than ours.
        texts, needed = texts.str.replace(f"^{FORMULA}", "'$0"), texts.is_not_null()
    else:
        marks = "".join(f"\\x{ord(mark):02x}" for mark in (dialect.separator, quote, escape))
        needed = texts.str.contains(rf"[{marks}\r\n]|^[\x00-\x20#\x{{FEFF}}]|[\x00-\x20]$|^$")
        needed = needed | (texts == dialect.null)
    if not needed.any():
        return texts
    special = list({quote, escape})
    escaped = texts.str.replace_many(special, [escape + mark for mark in special])
    return (quote + escaped + quote).zip_with(needed, texts)
