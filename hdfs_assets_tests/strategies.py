"""Hypothesis strategies for storable schemas and tables, and an exact comparison of tables."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)

AWKWARD = ["", " pad ", 'O"Neil, J', "a\nb", "a\r\nb", "\r", "\\", 'a\\"', "\\N", "NULL", "=1+1"]
AWKWARD += ["'=1", "'", "é😀", "\ufeffa", "#a", "a;b|c\td", "\x00", "007", "NaN"]
FLAT = [pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()]
FLAT += [pa.string(), pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")]

texts = st.sampled_from(AWKWARD) | st.text(max_size=8)
plain_names = st.from_regex(r"[a-z][A-Za-z0-9_]{0,5}", fullmatch=True)
any_names = plain_names | texts.filter(lambda name: name and "\x00" not in name)
decimals = st.integers(1, 38).flatmap(
    lambda p: st.integers(0, p).map(lambda s: pa.decimal128(p, s))
)


def fields(types, names):
    field = st.builds(pa.field, names, types, st.booleans())
    return st.lists(field, min_size=1, max_size=4, unique_by=lambda f: f.name.lower())


def schemas(format="parquet", names=None):
    """Storable schemas that the format can hold."""
    if names is None:
        names = plain_names if format == "avro" else any_names
    leaves = st.sampled_from(FLAT) | st.just(pa.string()) | decimals
    if format == "csv":
        return fields(leaves, names).map(pa.schema)
    more = [pa.binary()] if format == "json" else [pa.binary(), pa.duration("us")]
    keys = st.sampled_from([pa.string(), pa.int32()] if format == "parquet" else [pa.string()])

    def nest(inner):
        return (
            st.builds(pa.field, st.just("item"), inner, st.booleans()).map(pa.list_)
            | st.builds(pa.map_, keys, st.builds(pa.field, st.just("value"), inner, st.booleans()))
            | fields(inner, names).map(pa.struct)
        )

    return fields(st.recursive(leaves | st.sampled_from(more), nest, max_leaves=4), names).map(
        pa.schema
    )


def values(field):
    """Python values for a field."""
    present = _present(field.type)
    return st.none() | present if field.nullable else present


def _present(type_):
    is_ = pa.types
    if is_.is_struct(type_):
        return st.fixed_dictionaries({field.name: values(field) for field in type_})
    if is_.is_map(type_):
        entries = st.dictionaries(values(type_.key_field), values(type_.item_field), max_size=3)
        return entries.map(lambda found: list(found.items()))
    if is_.is_list(type_):
        return st.lists(values(type_.value_field), max_size=3)
    if is_.is_integer(type_):
        return st.integers(-(2 ** (type_.bit_width - 1)), 2 ** (type_.bit_width - 1) - 1)
    if is_.is_floating(type_):
        return st.floats(width=type_.bit_width)
    if is_.is_decimal(type_):
        limit = 10**type_.precision - 1
        return st.integers(-limit, limit).map(lambda n: Decimal(f"{n}e-{type_.scale}"))
    if is_.is_timestamp(type_):
        return st.datetimes(timezones=st.just(dt.UTC if type_.tz else None))
    if is_.is_duration(type_):
        return st.integers(-(10**17), 10**17)
    simple = {
        pa.bool_(): st.booleans(),
        pa.date32(): st.dates(),
        pa.binary(): st.binary(max_size=8),
    }
    return simple.get(type_, texts)


@st.composite
def tables(draw, schemas, max_rows=8):
    """Tables for a strategy of schemas. They are sliced and in two chunks, as real ones are."""
    schema = draw(schemas)
    row = st.fixed_dictionaries({field.name: values(field) for field in schema})
    table = pa.Table.from_pylist(draw(st.lists(row, min_size=1, max_size=max_rows + 1)), schema)
    cut = draw(st.integers(0, table.num_rows))
    return pa.concat_tables([table.slice(cut), table.slice(1, max(cut - 1, 0))])


def exact(table):
    """A table's rows in a form in which NaN equals NaN, and 0.0 differs from -0.0."""
    return [repr(row) for row in table.to_pylist()]
