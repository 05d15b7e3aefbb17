"""Python source of a pandera model, as a starting point for a table's checks."""

import keyword
import re

import pyarrow as pa

from hdfs_assets.errors import ConfigError
from hdfs_assets.schema.spark_json import to_spark_type
from hdfs_assets.schema.types import children, spark_type, storable, walk

_SIMPLE = {
    pa.string(): "String",
    pa.binary(): "Binary",
    pa.bool_(): "Boolean",
    pa.int8(): "Int8",
    pa.int16(): "Int16",
    pa.int32(): "Int32",
    pa.int64(): "Int64",
    pa.float32(): "Float32",
    pa.float64(): "Float64",
    pa.date32(): "Date",
    pa.timestamp("us"): 'Datetime("us")',
    pa.timestamp("us", "UTC"): 'Datetime("us", "UTC")',
    pa.duration("us"): 'Duration("us")',
}


def pandera_source(schema: pa.Schema, class_name: str) -> str:
    """A module with a pandera model that declares this schema.

    Example:
        Path("checks.py").write_text(pandera_source(source.schema(), "FactTxn"))
    """
    import pandera.polars as pandera

    if not class_name.isidentifier() or keyword.iskeyword(class_name):
        raise ConfigError(f"{class_name!r} can't be the name of a Python class. Try FactTxn.")
    taken = {"object", "pa", "pl", *keyword.kwlist, *dir(pandera.DataFrameModel), *dir(type)}
    lines = ["import pandera.polars as pa", "import polars as pl", "", ""]
    lines.append(f"class {class_name}(pa.DataFrameModel):")
    names = set(schema.names)
    for field in storable(schema):
        if field.name.startswith("^") and field.name.endswith("$"):
            raise ConfigError(f"pandera takes the name {field.name!r} for a pattern. Rename it.")
        attribute = re.sub(r"[^A-Za-z0-9_]+", "_", field.name)
        if not attribute[:1].isalpha():
            attribute = f"column_{attribute.lstrip('_')}"
        while attribute in taken or (attribute != field.name and attribute in names):
            attribute += "_"
        taken.add(attribute)
        dtype = "object" if _has_map(field) else _dtype(field.type)
        lines.append(f"    {attribute}: {dtype}{_settings(field, attribute)}")
    return "\n".join(lines) + "\n"


def _has_map(field: pa.Field) -> bool:
    # pandera has no map type, so such a column is declared by its spark_type alone.
    return any(pa.types.is_map(inner.type) for inner in walk([field]))


def _settings(field: pa.Field, attribute: str) -> str:
    settings = [f"alias={field.name!r}"] if attribute != field.name else []
    if field.nullable:
        settings.append("nullable=True")
    if spark_type(field) or any(
        spark_type(f) or not f.nullable for f in walk(children(field.type))
    ):
        settings.append(f"metadata={ {'spark_type': to_spark_type(field)}!r}")
    return f" = pa.Field({', '.join(settings)})" if settings else ""


def _dtype(type_: pa.DataType) -> str:
    inner = [_dtype(child.type) for child in children(type_)]
    if pa.types.is_struct(type_):
        fields = (f"{name!r}: {dtype}" for name, dtype in zip(type_.names, inner, strict=True))
        return f"pl.Struct({{{', '.join(fields)}}})"
    if inner:
        return f"pl.List({inner[0]})"
    if pa.types.is_decimal(type_):
        return f"pl.Decimal({type_.precision}, {type_.scale})"
    return f"pl.{_SIMPLE[type_]}"
