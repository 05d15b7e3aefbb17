"""What we add to Dagster's own cost: `python -m benchmarks.backfill`.

A year's backfill runs in turns with an asset that does nothing but record the same events.
"""

import argparse
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import dagster as dg
import pyarrow as pa

from hdfs_assets import KuduExportComponent, KuduTable
from hdfs_assets.defs.fact_txn import checks
from hdfs_assets.orchestration.internals import range_tags
from hdfs_assets.sandbox import Sandbox
from hdfs_assets.sandbox.payments import partitioning, payments

ROWS_A_DAY, TABLES = 1000, 200
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
EXAMPLE = Path(checks.__file__).parent
LOAD = """
import pathlib, dagster, many
tree = dagster.ComponentTree.from_module(many, pathlib.Path.cwd())
repository = tree.build_defs().get_repository_def()
repository.load_all_definitions()
print(len(repository.asset_graph.materializable_asset_keys))
"""


def backfill(defs: dg.Definitions, days: int) -> tuple[float, list[Any]]:
    """The seconds of one run on a new SQLite instance, and its asset events."""
    [spec] = [one for one in defs.resolve_all_asset_specs() if one.key == dg.AssetKey("fact_txn")]
    keys = spec.partitions_def.get_partition_keys()
    job = defs.resolve_implicit_global_asset_job_def()
    with dg.instance_for_test() as instance:
        began = time.perf_counter()
        result = job.execute_in_process(QUIET, instance, tags=range_tags(keys[0], keys[days - 1]))
        seconds = time.perf_counter() - began
    made = [one.step_materialization_data for one in result.get_asset_materialization_events()]
    passed = [one for one in result.get_asset_check_evaluations() if one.passed]
    if (len(made), len(passed)) != (days, 3 * days):
        raise SystemExit(f"Got {len(made)} materializations and {len(passed)} passed checks.")
    return seconds, [*(one.materialization for one in made), *passed]


def doing_nothing(ours: dg.Definitions, events: list[Any]) -> dg.Definitions:
    asset = ours.resolve_assets_def("fact_txn")

    @dg.multi_asset(
        specs=[dg.AssetSpec(asset.key, partitions_def=asset.partitions_def, skippable=True)],
        check_specs=list(asset.check_specs),
        can_subset=True,
    )
    def nothing() -> Iterator[Any]:
        yield from events

    return dg.Definitions([nothing])


def year(days: int, turns: int) -> None:
    with Sandbox() as box:
        rows = pa.concat_tables(payments(day, ROWS_A_DAY) for day in range(days))
        KuduTable("fact_txn", masters=box.masters).write(rows, **partitioning(days, buckets=2))
        times: list[tuple[float, float]] = []
        for turn in range(turns):
            ours = KuduExportComponent(
                masters=box.masters,
                table="fact_txn",
                path=f"{box.hdfs_url}/turn{turn}/fact_txn",
                mode="overwrite",
                partitions_def={"type": "daily", "start_date": "2025-09-01", "end_offset": days},
                time_column="event_ts",
                partition_by=["year", "month", "day"],
                schema_file=str(EXAMPLE / "schema_fact_txn.json"),
                checks=checks.FactTxn,
            ).definitions()
            seconds, events = backfill(ours, days)
            times.append((seconds, backfill(doing_nothing(ours, events), days)[0]))
            print(f"  turn {turn + 1}: {seconds:.1f} s, beside {times[-1][1]:.1f} s", flush=True)
    ours_s, nothing_s = map(median, zip(*times, strict=True))
    print(
        f"Backfill of {days} days of {ROWS_A_DAY:,} rows, with checks: {ours_s:.1f} s. The same "
        f"events alone: {nothing_s:.1f} s. Ratio: {ours_s / nothing_s:.2f} (aim: at most 2.5)."
    )


def loading(turns: int) -> None:
    with tempfile.TemporaryDirectory() as folder, socket.socket() as down:
        down.bind(("127.0.0.1", 0))  # held and not listening, so nothing can answer there
        address = f"127.0.0.1:{down.getsockname()[1]}"
        for number in range(TABLES):
            table = Path(folder, "many", f"table_{number}")
            table.mkdir(parents=True)
            (table / "defs.yaml").write_text(
                "type: hdfs_assets.KuduExportComponent\n"
                "attributes:\n"
                f"  masters: \"{{{{ env('NO_MASTERS', '{address}') }}}}\"\n"
                f"  table: impala::finance.table_{number}\n"
                f"  path: hdfs://{address}/data/table_{number}\n"
                "  mode: overwrite\n"
                "  partitions_def: {type: daily, start_date: '2025-09-01'}\n"
                "  time_column: event_ts\n"
                "  partition_by: [year, month, day]\n"
                f"  schema_file: {EXAMPLE / 'schema_fact_txn.json'}\n"
            )
        Path(folder, "many", "__init__.py").touch()
        times = []
        for _ in range(turns):
            began = time.perf_counter()
            command = [sys.executable, "-W", "ignore", "-c", LOAD]
            found = int(subprocess.check_output(command, cwd=folder))
            times.append(time.perf_counter() - began)
    print(
        f"Loading {found} tables from process start, with the servers down: "
        f"{median(times):.1f} s (aim: under 5 s)."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--turns", type=int, default=3, help="The figures are medians.")
    parser.add_argument("--only", choices=["backfill", "loading"])
    given = parser.parse_args()
    if given.only != "backfill":
        loading(given.turns)
    if given.only != "loading":
        year(given.days, given.turns)
