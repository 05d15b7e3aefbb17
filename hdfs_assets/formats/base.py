"""What every file format offers."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import pyarrow as pa

from hdfs_assets.errors import SchemaError
from hdfs_assets.schema.types import walk


class Sink(Protocol):
    """Where a file's bytes go."""

    def write(self, data: Any, /) -> object: ...


class FileWriter(Protocol):
    """Writes one file. It touches the sink only inside these calls, on the caller's thread."""

    def write(self, table: pa.Table) -> None:
        """Add rows that already have the file's schema."""

    def close(self) -> None:
        """Finish the file. The sink stays open."""


class FileFormat(Protocol):
    """A format with its settings. `file_format(name, compression, options)` builds it again."""

    @property
    def name(self) -> str: ...

    @property
    def compression(self) -> str: ...

    @property
    def options(self) -> dict[str, Any]:
        """The options that were set, as JSON can hold them."""

    @property
    def suffix(self) -> str:
        """The end of a file's name, as Spark spells it."""

    def check(self, schema: pa.Schema) -> None:
        """Raise `SchemaError` for a type or name that the format can't hold."""

    def writer(self, sink: Sink, schema: pa.Schema) -> FileWriter:
        """Start a file."""

    def schema(self, file: pa.NativeFile) -> pa.Schema:
        """The storable schema of a file that another program wrote."""

    def read(
        self,
        file: pa.NativeFile,
        schema: pa.Schema,
        all_columns: list[str] | None = None,
        trusted: bool = False,
    ) -> Iterator[pa.Table]:
        """The file's rows with exactly the columns of `schema`, cast exactly.

        `all_columns` lists, in order, every column that the table's files hold. A `trusted` file
        is one that we wrote with these settings, so nothing about it is guessed or forgiven.
        """


def refuse_types(schema: pa.Schema, name: str, refused: Callable[[pa.DataType], bool]) -> None:
    """Raise `SchemaError` if a column is, or holds, a type that the format refuses."""
    for column in schema:
        if any(refused(field.type) for field in walk([column])):
            raise SchemaError(
                f"{name} can't hold column {column.name!r} of type {column.type}. "
                "Use Parquet, or convert the column or leave it out."
            )
