"""The data that the example code location expects."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa

from hdfs_assets.errors import NotFoundError
from hdfs_assets.kudu.table import KuduTable
from hdfs_assets.sandbox.box import Sandbox
from hdfs_assets.sandbox.payments import CURRENCIES, FIRST_DAY, partitioning, payments
from hdfs_assets.table.hdfs_table import HdfsTable

DAYS, ROWS_A_DAY = 7, 25_000
DATES = [(FIRST_DAY + timedelta(days=day)).date() for day in range(DAYS)]


@contextmanager
def example_sandbox(folder: Path, *, kudu: bool) -> Iterator[tuple[Sandbox, dict[str, str]]]:
    """The servers, with the variables that point the example at them, which are set meanwhile."""
    with Sandbox(folder, kudu=kudu) as box:
        home = box.folder / "dagster"
        home.mkdir(exist_ok=True)
        if not (settings := home / "dagster.yaml").exists():
            settings.write_text("telemetry:\n  enabled: false\nnux:\n  enabled: false\n")
        env = box.env | {"HDFS_URL": box.hdfs_url, "DAGSTER_HOME": str(home)}
        # The caller's own KUDU_MASTERS may be a real cluster, so it is replaced in any case.
        env["KUDU_MASTERS"] = box.masters if kudu else "no-kudu-here.invalid"
        with patch.dict(os.environ, env):
            yield box, env


def has_samples(masters: str) -> bool:
    try:
        KuduTable("customer", masters=masters).schema()  # the last one to be loaded
    except NotFoundError:
        return False
    return True


def load_kudu(masters: str) -> None:
    week = pa.concat_tables(payments(day, ROWS_A_DAY) for day in range(DAYS))
    KuduTable("fact_txn", masters=masters).write(week, **partitioning(DAYS, buckets=2))
    numbers = range(1, 1001)
    customers = {
        "customer_id": list(numbers),
        "name": [f"Customer {number}" for number in numbers],
        "country": [("DE", "FR", "GB", "US")[number % 4] for number in numbers],
        "active": [number % 10 > 0 for number in numbers],
    }
    KuduTable("customer", masters=masters).write(pa.table(customers), key="customer_id")


def load_rates(hdfs_url: str) -> None:
    """What another team would deliver each day."""
    for date in DATES:
        rates = {"currency": CURRENCIES, "in_euros": [1, 0.86, 1.15, 1.07, 0.0058]}
        rows = pa.table(rates | {"date": [date] * len(CURRENCIES)})
        table = HdfsTable(f"{hdfs_url}/data/raw/fx_rates/{date}")
        if table.fs.status(table.root) is None:
            table.write(rows, mode="overwrite")
