"""Control totals: for each column how many values it has, and for exact numbers their sum."""

import pyarrow as pa
import pyarrow.compute as pc

from hdfs_assets.commit.receipt import Total


def totals_of(rows: pa.Table) -> dict[str, Total]:
    return {
        name: Total(count=len(column) - column.null_count, sum=_exact_sum(column))
        for name, column in zip(rows.column_names, rows.columns, strict=True)
    }


def _exact_sum(column: pa.ChunkedArray) -> int:
    """Arrow's sums wrap around without a word, so widen the type wherever one could."""
    kind = column.type
    if column.null_count == len(column):
        return 0
    if pa.types.is_decimal(kind):
        if kind.precision > 28:
            column = column.cast(pa.decimal256(76, kind.scale))
    elif not pa.types.is_integer(kind):
        return 0
    elif kind == pa.int64():
        largest = max(map(abs, pc.min_max(column).as_py().values()))
        if largest * len(column) >= 2**63:
            column = column.cast(pa.decimal128(38))
    top, bottom = pc.sum(column).as_py().as_integer_ratio()
    return int(top * 10 ** getattr(kind, "scale", 0) // bottom)
