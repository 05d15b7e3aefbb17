"""Exact conversion of text to numbers, booleans, dates and timestamps.

Each function raises `Inexact` or `ArrowInvalid` if any value of the array has no exact form.
"""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hdfs_assets.schema.arrays import Inexact, any_true, from_numpy, text_bytes
from hdfs_assets.schema.types import MAX_PRECISION

WIDEST = 76
_ZONE = r"\d:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"

NO_ZONE = "has no time zone, and none is guessed. Give it one, or declare timestamp_ntz"
HAS_ZONE = "has a time zone, which would be lost. Remove it, or declare a timestamp with a zone"


def parse(texts: pa.Array, type_: pa.DataType) -> pa.Array:
    """The values that `texts` spell. Space around a value is ignored."""
    with suppress(Inexact, pa.ArrowInvalid):
        return _parse(texts, type_)
    return _parse(pc.utf8_trim_whitespace(texts), type_)


def _parse(texts: pa.Array, type_: pa.DataType) -> pa.Array:
    if pa.types.is_integer(type_):
        return _integers(texts, type_)
    if pa.types.is_decimal(type_):
        return _decimals(texts, type_)
    if pa.types.is_floating(type_):
        return _floats(texts, type_)
    if pa.types.is_timestamp(type_):
        return _timestamps(texts, type_)
    if pa.types.is_date(type_):
        return _dates(texts, type_)
    if pa.types.is_boolean(type_):
        return texts.cast(type_)
    raise Inexact(f"is text, which can't become {type_}")


def _holds(texts: pa.Array, letter: bytes) -> bool:
    data = text_bytes(texts).to_pybytes()
    return letter in data or letter.upper() in data


def _integers(texts: pa.Array, type_: pa.DataType) -> pa.Array:
    # Arrow would read 0xFFFFFFFF as -1.
    if not _holds(texts, b"x"):
        with suppress(pa.ArrowInvalid):
            return texts.cast(type_)
    return _decimals(texts, pa.decimal128(20, 0)).cast(type_)


def _decimals(texts: pa.Array, type_: pa.DataType) -> pa.Array:
    # Arrow's parser wraps around on overflow, so it only sees values that are known to fit.
    longest = pc.max(pc.binary_length(texts)).as_py() or 0
    if longest + type_.scale <= MAX_PRECISION and not _holds(texts, b"e"):
        return texts.cast(type_)
    largest = pc.max(pc.abs(texts.cast(pa.float64()))).as_py() or 0
    if longest > WIDEST or largest > 2 * 10 ** (type_.precision - type_.scale):
        raise pa.ArrowInvalid("too many digits")
    return texts.cast(pa.decimal256(WIDEST, type_.scale)).cast(type_)


def _floats(texts: pa.Array, type_: pa.DataType) -> pa.Array:
    values = texts.cast(type_)
    zero, gapless = from_numpy(np.array([0, 2.0 ** (53 if type_.bit_width == 64 else 24)]))
    extreme = pc.or_(pc.is_inf(values), pc.equal(values, zero))
    if any_true(pc.match_substring_regex(texts.filter(extreme), r"^[^eE]*[1-9]")):
        raise Inexact(f"is out of the range of {type_}")
    # A fraction means its nearest float, but a whole number such as an id must keep its digits.
    large = texts.filter(pc.greater_equal(pc.abs(values), gapless))
    whole = large.filter(pc.match_substring_regex(large, r"^[+-]?\d{1,70}$"))
    wide, floats = pa.decimal256(WIDEST, 0), whole.cast(type_)
    changed = [pc.not_equal(whole.cast(wide), f.cast(wide)) for f in (floats, floats.cast("str"))]
    if any_true(pc.and_(*changed)):
        raise Inexact(f"has more digits than {type_} holds")
    return values


def _timestamps(texts: pa.Array, type_: pa.DataType) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return texts.cast(type_)
    texts = pc.replace_substring_regex(texts, r"(\.\d{6})0+(\D|$)", r"\1\2")
    texts = pc.replace_substring_regex(texts, r" ?(UTC|GMT|z)$", "Z")
    texts = pc.replace_substring_regex(texts, r" ([+-]\d\d(:?\d\d)?)$", r"\1")
    dated = texts.filter(pc.match_substring_regex(texts, r"^\d{4}-\d\d-\d\d"))
    zoned = pc.match_substring_regex(dated, _ZONE)
    if any_true(pc.invert(zoned) if type_.tz else zoned):
        raise Inexact(NO_ZONE if type_.tz else HAS_ZONE)
    return texts.cast(type_)


def _dates(texts: pa.Array, type_: pa.DataType) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return texts.cast(type_)
    return pc.replace_substring_regex(texts, r"[T ]00:00(:00(\.0+)?)?$", "").cast(type_)
