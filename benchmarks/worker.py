"""One side of a comparison, in a process of its own. It runs the jobs on its standard input."""

import json
import os
import sys
from typing import Any

# Spark's defaults would cut microseconds, and both sides must write the same rows.
MICROSECONDS = {"timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"}
TEXT_OPTIONS = {"csv": {"header": "true", "escape": '"'}, "json": {}}


def spark_session() -> Any:
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.extraClassPath": os.environ.get("SPARK_JARS", ""),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.session.timeZone": "UTC",
        "spark.hadoop.dfs.replication": "1",
    }
    cores = os.cpu_count()
    return SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()


def kudu_frame(job: dict[str, Any]) -> Any:
    options = {"kudu.master": job["masters"], "kudu.table": "fact_txn"}
    return spark_session().read.format("kudu").options(**options).load()


def kudu_spark(job: dict[str, Any]) -> None:
    from pyspark.sql import functions as f

    time = f.col("event_ts")
    frame = kudu_frame(job).withColumns(
        {"year": f.year(time), "month": f.month(time), "day": f.dayofmonth(time)}
    )
    options = TEXT_OPTIONS[job["format"]] | MICROSECONDS if job["format"] in TEXT_OPTIONS else {}
    writer = frame.write.mode("overwrite").partitionBy("year", "month", "day")
    writer.format(job["format"]).options(**options).save(job["path"])


def fingerprint(job: dict[str, Any]) -> list[int]:
    """What Spark reads from a folder: its rows, and the sum of their hashes."""
    schema = kudu_frame(job).schema.add("year", "int").add("month", "int").add("day", "int")
    reader = spark_session().read.format(job["format"]).schema(schema)
    frame = reader.options(**TEXT_OPTIONS.get(job["format"], {})).load(job["path"])
    return [int(n) for n in frame.selectExpr("count(*)", "sum(decimal(xxhash64(*) >> 32))").first()]


def ours(job: dict[str, Any]) -> int:
    import pandera.polars as pandera
    import polars as pl

    import hdfs_assets

    checks = pandera.DataFrameSchema(
        {
            "txn_id": pandera.Column(pl.String, nullable=False),
            "account_id": pandera.Column(pl.Int64, pandera.Check.in_range(1, 10**7)),
            "currency": pandera.Column(
                pl.String, pandera.Check.isin(["EUR", "USD", "GBP", "CHF", "JPY"])
            ),
        }
    )
    source = hdfs_assets.KuduTable("fact_txn", masters=job["masters"], timeout_ms=60_000)
    table = hdfs_assets.HdfsTable(
        job["path"],
        format=job["format"],
        partition_by="year, month, day",
        time_column="event_ts",
        checks=checks,
    )
    if job.get("refresh"):
        return hdfs_assets.refresh(source, table).files
    spark = spark_session() if job.get("on_spark") else None
    return hdfs_assets.export(source, table, mode="overwrite", spark=spark).rows


if __name__ == "__main__":
    for line in sys.stdin:
        job = json.loads(line)
        call = {"ours": ours, "kudu-spark": kudu_spark, "fingerprint": fingerprint}[job["run"]]
        print(f"\nresult {json.dumps(call(job))}", flush=True)
