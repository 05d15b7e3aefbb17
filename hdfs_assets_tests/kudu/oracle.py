"""Generated tables of every Kudu type, and the Java client's own row-wise reader."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
from hypothesis import strategies as st

from hdfs_assets.kudu.jvm import java


def _decimals(precision, scale):
    limit = 10**precision - 1
    return st.integers(-limit, limit).map(lambda n: Decimal(f"{n}e-{scale}"))


def _integers(bits):
    return st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


VALUES = {
    "bool": (pa.bool_(), st.booleans()),
    "int8": (pa.int8(), _integers(8)),
    "int16": (pa.int16(), _integers(16)),
    "int32": (pa.int32(), _integers(32)),
    "int64": (pa.int64(), _integers(64)),
    "float": (pa.float32(), st.floats(width=32)),
    "double": (pa.float64(), st.floats()),
    "string": (pa.string(), st.text(max_size=8)),
    "binary": (pa.binary(), st.binary(max_size=8)),
    "date": (pa.date32(), st.dates()),
    "timestamp": (pa.timestamp("us", "UTC"), st.datetimes(timezones=st.just(UTC))),
    "decimal9": (pa.decimal128(9, 2), _decimals(9, 2)),
    "decimal18": (pa.decimal128(18, 0), _decimals(18, 0)),
    "decimal38": (pa.decimal128(38, 10), _decimals(38, 10)),
}
SCHEMA = pa.schema(
    [pa.field("id", pa.int32(), False), *((name, kind) for name, (kind, _) in VALUES.items())]
)


def tables(size):
    row = st.fixed_dictionaries({name: st.none() | values for name, (_, values) in VALUES.items()})
    return st.lists(row, min_size=1, max_size=size).map(
        lambda rows: pa.Table.from_pylist([{"id": n} | row for n, row in enumerate(rows)], SCHEMA)
    )


def _cell(row, field):
    name, kind = field.name, field.type
    if row.isNull(name):
        return None
    if pa.types.is_timestamp(kind):
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(row.getLong(name)))
    if pa.types.is_date(kind):
        return date(1970, 1, 1) + timedelta(days=int(row.getInt(name)))
    value = row.getObject(name)
    if pa.types.is_decimal(kind):
        return Decimal(str(value.toPlainString()))
    if pa.types.is_floating(kind):
        return float(value)
    return {pa.bool_(): bool, pa.string(): str, pa.binary(): bytes}.get(kind, int)(value)


def row_by_row(source):
    handle = source.open()
    schema = handle.description.schema
    scanner = handle.connection.client.newScannerBuilder(handle.table)
    scanner = scanner.readMode(java("client.AsyncKuduScanner").ReadMode.READ_AT_SNAPSHOT).build()
    return pa.Table.from_pylist(
        [{f.name: _cell(row, f) for f in schema} for row in scanner], schema
    )


def same(left, right):
    """Equal to the bit, so NaN equals NaN and 0.0 is not -0.0."""
    return repr(left.sort_by("id").to_pylist()) == repr(right.sort_by("id").to_pylist())
