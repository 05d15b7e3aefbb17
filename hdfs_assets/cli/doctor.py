"""`doctor`, and `jars` for a machine that can't download."""

import shutil
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hdfs_assets.cli import options
from hdfs_assets.cli.output import print_json, printable
from hdfs_assets.errors import ConfigError

if TYPE_CHECKING:
    from hdfs_assets.doctor import Finding

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red", "skip": None}


@click.command()
@click.argument("path", required=False)
@click.option("--defs", metavar="PATH", help="Check the exports of a defs.yaml or of a project.")
@click.option("--mode", help="The save mode of the export to PATH.")
@options.kudu_options
@options.settings_options
@options.place_options
@options.bounds_options
@click.option("--allow-shrink", is_flag=True, help="As for export.")
@options.json_option
def doctor(**given: Any) -> None:
    """Check that an export to PATH would work. Changes no data, and exits with 1 on a failure."""
    lines = []
    for name, findings in _of_definitions(given) if given["defs"] else _of_options(given):
        if given["defs"] and not given["as_json"]:
            click.secho(printable(name), bold=True)
        for one in findings:
            lines.append({"export": name, **asdict(one)})
            if not given["as_json"]:
                status = click.style(f"{one.status:4}", fg=_COLOURS[one.status])
                click.echo(f"{status}  {one.check:14}  {printable(one.text)}")
    if given["as_json"]:
        print_json(lines)
    if any(line["status"] == "fail" for line in lines):
        raise SystemExit(1)


def _of_options(given: options.Given) -> list[tuple[str, Iterable["Finding"]]]:
    if not (given["path"] and given["mode"]):
        raise click.UsageError("Give PATH, --table and --mode as for export, or else --defs.")
    from hdfs_assets.doctor import examine
    from hdfs_assets.partitions.scope import Slice

    source, table = options.kudu_table(given), options.hdfs_table(given)
    slices, more = [Slice(**options.bounds(given))], options.picked(given, ("mode", "allow_shrink"))
    return [(source.name, examine(source, table, slices=slices, **more))]


def _of_definitions(given: options.Given) -> list[tuple[str, Iterable["Finding"]]]:
    if given["path"] or given["name"] or given["mode"]:
        raise click.UsageError("With --defs the definitions say what to check: leave the rest out.")
    from hdfs_assets.doctor import examine
    from hdfs_assets.orchestration.discovery import FoundExport, exports_in
    from hdfs_assets.partitions.scope import Slice
    from hdfs_assets.threads import parallel

    if not (exports := exports_in(given["defs"])):
        raise ConfigError(f"{given['defs']} defines no KuduExportComponent.")
    asked = Slice(**options.bounds(given))

    def check(one: FoundExport) -> tuple[str, Iterable["Finding"]]:
        slices, shrink = [asked] if asked else one.slices, given["allow_shrink"]
        found = examine(one.source, one.table, mode=one.mode, slices=slices, allow_shrink=shrink)
        return one.name, list(found)

    return parallel(check, exports)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def jars(folder: Path) -> None:
    """Put the Kudu client's jars in FOLDER, for HDFS_ASSETS_JARS on a machine with no internet."""
    from hdfs_assets.jars import KUDU_CLIENT, resolve

    for jar in resolve(*KUDU_CLIENT):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if jar.resolve() != (folder / jar.name).resolve():
                shutil.copyfile(jar, folder / jar.name)
        except OSError as error:
            raise ConfigError(f"Could not write to {folder}: {error.strerror}.") from None
        click.echo(folder / jar.name)
