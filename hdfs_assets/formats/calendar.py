"""Dates and timestamps that other programs would read as different ones."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from hdfs_assets.schema.arrays import Inexact

MICROS_PER_DAY = 86_400_000_000
# Days since 1970.
_YEAR_1, _YEAR_10000, _GREGORIAN_START, _YEAR_1900 = -719_162, 2_932_897, -141_427, -25_567


def require_four_digit_years(moments: pa.Array, what: str) -> None:
    """Raise `Inexact` for a date or timestamp outside the years 1 to 9999."""
    first, last = _day_range(moments)
    if first < _YEAR_1 or last >= _YEAR_10000:
        raise Inexact(f"is outside the years 1 to 9999, which is all that {what} can hold")


def is_julian(metadata: Mapping[bytes, bytes]) -> bool:
    """Whether a file's metadata says that Spark wrote it in its old, partly Julian calendar."""
    version = metadata.get(b"org.apache.spark.version", b"")
    return version.startswith((b"1.", b"2.")) or b"org.apache.spark.legacyDateTime" in metadata


def require_modern(moments: pa.Array) -> None:
    """Raise `Inexact` for a value that means something else in Spark's old calendar."""
    start = _GREGORIAN_START if pa.types.is_date(moments.type) else _YEAR_1900
    if _day_range(moments)[0] < start:
        raise Inexact(
            "is in the Julian calendar of Spark 2, and would be off by days or minutes. "
            "Rewrite the file with Spark 3 and the rebase mode CORRECTED"
        )


def _day_range(moments: pa.Array) -> tuple[int, int]:
    is_date = pa.types.is_date(moments.type)
    bounds = pc.min_max(moments.view(pa.int32() if is_date else pa.int64()))
    unit = 1 if is_date else MICROS_PER_DAY
    return (bounds["min"].as_py() or 0) // unit, (bounds["max"].as_py() or 0) // unit
