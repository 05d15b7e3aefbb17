"""Rows to JSON lines.

Polars' JSON writer turns NaN and infinity into null, quotes decimals and refuses binary. So each
column is made into JSON text on its own, and Arrow joins the columns.
"""

import json

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from hdfs_assets.formats.text import iso_text, polars_text
from hdfs_assets.schema.arrays import (
    Inexact,
    any_true,
    convert_column,
    list_offsets,
    map_entries,
    text_bytes,
    text_scalar,
)
from hdfs_assets.schema.types import is_moment

_ESCAPES = {mark: json.dumps(mark)[1:-1] for mark in ('"', "\\", *map(chr, range(32)))}
_NULL, _NOTHING = text_scalar("null"), text_scalar("")

# A value's text, and the quote that still has to go around it.
Texts = tuple[pa.Array, str]


def encode(table: pa.Table, first_row: int) -> list[pa.Buffer]:
    """The lines for some rows."""
    pieces = []
    for batch in table.to_batches():
        if batch.num_rows:
            members = {
                name: convert_column(column, _values, name, first_row)[0]
                for name, column in zip(batch.schema.names, batch.columns, strict=True)
            }
            pieces.append(text_bytes(_objects(members, "\n")))
            first_row += batch.num_rows
    return pieces


def _join(*parts: str | pa.Array) -> pa.Array:
    given = [text_scalar(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*given, _NOTHING)


def _objects(members: dict[str, Texts], end: str = "") -> pa.Array:
    parts: list[str | pa.Array] = []
    before = "{"
    for name, (texts, quote) in members.items():
        if texts.null_count:
            texts, quote = _complete((texts, quote)), ""
        parts += [f"{before}{json.dumps(name, ensure_ascii=False)}:{quote}", texts]
        before = f"{quote},"
    return _join(*parts, before[:-1] + "}" + end)


def _complete(values: Texts) -> pa.Array:
    texts, quote = values
    return pc.coalesce(_join(quote, texts, quote) if quote else texts, _NULL)


def _values(array: pa.Array) -> Texts:
    type_ = array.type
    if pa.types.is_struct(type_):
        members = dict(zip(type_.names, map(_values, array.flatten()), strict=True))
        return pc.if_else(array.is_valid(), _objects(members), _NULL), ""
    if pa.types.is_map(type_):
        entries = map_entries(array)
        keys, items = entries.flatten().flatten()
        _require_distinct(keys, entries)
        pairs = _join('"', _values(keys)[0], '":', _complete(_values(items)))
        return _enclosed("{", entries, pairs, "}"), ""
    if pa.types.is_list(type_):
        return _enclosed("[", array, _complete(_values(array.flatten())), "]"), ""
    if pa.types.is_string(type_):
        return _escaped(array), '"'
    if pa.types.is_binary(type_):
        return pl.Series(array).bin.encode("base64").to_arrow().cast(pa.string()), '"'
    if is_moment(type_):
        return iso_text(array, "JSON"), '"'
    if pa.types.is_floating(type_) and any_true(pc.invert(pc.is_finite(array))):
        return pc.replace_substring_regex(polars_text(array), "^(NaN|-?Infinity)$", r'"\1"'), ""
    if pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        return polars_text(array), ""
    return array.cast(pa.string()), ""


def _enclosed(start: str, lists: pa.Array, items: pa.Array, end: str) -> pa.Array:
    grouped = pa.ListArray.from_arrays(list_offsets(lists), items, mask=lists.is_null())
    return _join(start, pc.binary_join(grouped, text_scalar(",")), end)


def _escaped(texts: pa.Array) -> pa.Array:
    data = np.frombuffer(text_bytes(texts), np.uint8) if len(texts) else np.empty(0, np.uint8)
    if not ((data < 32) | (data == ord('"')) | (data == ord("\\"))).any():
        return texts
    return pl.Series(texts).str.replace_many(_ESCAPES).to_arrow().cast(pa.string())


def _require_distinct(keys: pa.Array, entries: pa.Array) -> None:
    owners = np.repeat(np.arange(len(entries)), np.diff(np.from_dlpack(list_offsets(entries))))
    if pl.DataFrame({"map": owners, "key": pl.Series(keys)}).is_duplicated().any():
        raise Inexact("has a key twice, which a JSON object can't hold")
