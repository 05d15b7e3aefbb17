"""Filters as predicates of the Java client."""

from typing import Any

import pyarrow as pa

from hdfs_assets.kudu.jvm import java
from hdfs_assets.partitions.filters import Filter

_COMPARISONS = {
    "=": "EQUAL",
    "<": "LESS",
    "<=": "LESS_EQUAL",
    ">": "GREATER",
    ">=": "GREATER_EQUAL",
}
_BOXES = {
    pa.bool_(): "Boolean",
    pa.int8(): "Byte",
    pa.int16(): "Short",
    pa.int32(): "Integer",
    pa.int64(): "Long",
    pa.float32(): "Float",
    pa.float64(): "Double",
    pa.string(): "String",
}


def predicate(column: Any, kind: pa.DataType, one: Filter) -> Any:
    make = java("client.KuduPredicate")
    if one.op == "is null":
        return make.newIsNullPredicate(column)
    if one.op == "is not null":
        return make.newIsNotNullPredicate(column)
    values = _java_values(one.typed(kind))
    if one.op == "in":
        return make.newInListPredicate(column, java("java.util.ArrayList")(values))
    op = make.ComparisonOp.valueOf(_COMPARISONS[one.op])
    [value] = values
    if pa.types.is_temporal(kind) or pa.types.is_integer(kind):
        value = java("java.lang.Long")(int(value)).longValue()
    return make.newComparisonPredicate(column, op, value)


def _java_values(values: pa.Array) -> list[Any]:
    """Times go as numbers: Java's own dates would bring in the host's zone and calendar."""
    if pa.types.is_temporal(values.type):
        values = values.view(pa.int32() if pa.types.is_date(values.type) else pa.int64())
    if pa.types.is_decimal(values.type):
        return [java("java.math.BigDecimal")(format(v, "f")) for v in values.to_pylist()]
    if pa.types.is_binary(values.type):
        return [java("java.nio.ByteBuffer").wrap(value).array() for value in values.to_pylist()]
    return [java(f"java.lang.{_BOXES[values.type]}")(value) for value in values.to_pylist()]
