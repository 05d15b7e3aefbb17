"""Printing tables, for people and for programs."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from hdfs_assets.table.results import WriteResult


def size(count: int) -> str:
    amount, units = float(count), ["B", "KB", "MB", "GB", "TB"]
    while amount >= 1000 and len(units) > 1:
        amount, units = amount / 1024, units[1:]
    return f"{amount:.0f} B" if units[0] == "B" else f"{amount:.1f} {units[0]}"


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
    return printable(text)


def printable(text: str) -> str:
    """Values come from the data, and must not steer the terminal."""
    return "".join(char if char.isprintable() else " " for char in text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(len(line[at]) for line in lines) for at in range(len(header))]
    right = [name.endswith(("rows", "files", "size")) for name in header]
    for line in lines:
        cells = zip(line, widths, right, strict=True)
        click.echo("  ".join(c.rjust(w) if r else c.ljust(w) for c, w, r in cells).rstrip())


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def print_result(result: "WriteResult", nothing: str) -> None:
    if not result.partitions:
        click.echo(nothing)
        return
    print_table(
        ["partition", "status", "rows", "files", "size"],
        ([p.folder or ".", p.status, p.rows, p.files, size(p.bytes)] for p in result.partitions),
    )
    click.echo(f"Wrote {result.rows:,} rows in {result.files:,} files, {size(result.bytes)}.")
