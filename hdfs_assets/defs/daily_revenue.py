"""An asset of your own, downstream of an export and of another team's files."""

import os

import dagster as dg
import pandera.polars as pa
import polars as pl

from hdfs_assets import HdfsIOManager, hdfs_asset


class Revenue(pa.DataFrameModel):
    payments: pl.Int64 = pa.Field(gt=0)
    euros: pl.Float64 = pa.Field(ge=0)


@hdfs_asset(
    path="finance/daily_revenue",
    mode="overwrite",
    partition_by="date",
    checks=Revenue,
    partitions_def=dg.DailyPartitionsDefinition("2025-09-01", "2025-09-08"),
    ins={"fact_txn": dg.AssetIn(metadata={"columns": ["event_ts", "currency", "amount"]})},
    group_name="finance",
    automation_condition=dg.AutomationCondition.any_deps_match(
        dg.AutomationCondition.data_version_changed()
    ).since_last_handled()
    & ~dg.AutomationCondition.any_deps_missing()
    & ~dg.AutomationCondition.in_progress(),
    backfill_policy=dg.BackfillPolicy.single_run(),
)
def daily_revenue(fact_txn: pl.LazyFrame, fx_rates: pl.LazyFrame) -> pl.LazyFrame:
    """Payments and their worth in euros, by day and currency."""
    return (
        fact_txn.with_columns(date=pl.col("event_ts").dt.date())
        .join(fx_rates, on=["date", "currency"], how="left")
        .group_by("date", "currency")
        .agg(
            payments=pl.len().cast(pl.Int64),
            euros=(pl.col("amount").cast(pl.Float64) * pl.col("in_euros")).sum().round(2),
        )
    )


@dg.definitions
def defs() -> dg.Definitions:
    url = os.environ.get("HDFS_URL", "hdfs://set-HDFS_URL.invalid")
    manager = HdfsIOManager(base_path=f"{url}/data")
    return dg.Definitions(assets=[daily_revenue], resources={"hdfs_io": manager})
