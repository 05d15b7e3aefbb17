"""The `hdfs-assets` command. Each command imports what it needs, so that --help is quick."""

import gc
import logging
import os
import traceback
from typing import Any

import click

from hdfs_assets.cli import archive, catalog, doctor, export, sandbox, schema, table
from hdfs_assets.errors import HdfsAssetsError


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HdfsAssetsError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hdfs-assets")
@click.option("-q", "--quiet", is_flag=True, help="Log no progress.")
def main(quiet: bool) -> None:
    """Keep Apache Kudu tables' history on HDFS, checked and whole."""
    log = logging.getLogger("hdfs_assets")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.WARNING if quiet else logging.INFO)


for command in (
    sandbox.demo,
    sandbox.sandbox,
    schema.schema,
    doctor.doctor,
    export.export,
    export.refresh,
    archive.status,
    archive.verify,
    catalog.register,
    archive.retire,
    table.compact,
    table.recover,
    table.unseal,
    doctor.jars,
):
    main.add_command(command)


def run() -> None:
    """The command as a process of its own. It ends without shutting Python or Java down: that would
    outwait the HDFS client's sleep after a closed file, and can hang a JVM that is still starting.
    """
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    status = 1
    try:
        main(prog_name="hdfs-assets")
    except SystemExit as stop:
        if isinstance(stop.code, int):
            status = stop.code
        else:  # from a user's file of checks, before the command's work was done
            click.echo(stop.code, err=True)
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            print(end="", flush=True)
        finally:
            os._exit(status)
