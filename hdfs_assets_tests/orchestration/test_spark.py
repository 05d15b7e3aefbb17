import dagster as dg
import pytest

from hdfs_assets import HdfsIOManager, KuduIOManager, KuduResource, hdfs_asset
from hdfs_assets_tests import support
from hdfs_assets_tests.orchestration.runs import (
    BY_DAY,
    DAYS,
    Positive,
    export,
    failure,
    passed,
    row_counts,
    run,
    sept,
)
from hdfs_assets_tests.support import load, python, query, rows_by_day

pytestmark = pytest.mark.spark


@pytest.fixture
def lazy(spark):
    """dagster-pyspark's resource, which finds the tests' session."""
    from dagster_pyspark import LazyPySparkResource

    return LazyPySparkResource(spark_config={})


def test_an_export_runs_on_spark_and_both_its_assets_load_as_frames(
    source, folder, instance, spark
):
    from pyspark.sql import DataFrame

    seen = []

    @dg.asset(partitions_def=DAYS, ins={"raw": dg.AssetIn(["kudu", "events"])})
    def report(events: DataFrame, raw: DataFrame) -> None:
        seen.extend(sorted(row.id for row in frame.collect()) for frame in (events, raw))

    load(source, support.events([1, 2, 3]), [1, 2, 3])
    defs = export(source, folder, report, engine="Spark", checks=Positive)
    spark.sparkContext.setJobGroup("export", "")
    result = run(defs, instance, 1, 2, only=["events"])

    assert spark.sparkContext.statusTracker().getJobIdsForGroup("export")
    assert row_counts(result) == {sept(1): 10, sept(2): 10}
    assert rows_by_day(folder) == {1: 10, 2: 10}
    assert run(defs, instance, 2, only=["report"]).success
    assert seen == [list(range(2_000_000, 2_000_010))] * 2


def test_spark_is_not_started_for_checks_alone(source, folder):
    load(source, support.events([1]), [1])
    support.daily(folder).write(support.events([1]), mode="overwrite")
    code = """
import sys, dagster, pyspark
from hdfs_assets import KuduTable
from hdfs_assets_tests.orchestration.runs import export, passed, run
defs = export(KuduTable(sys.argv[1], masters=sys.argv[2]), sys.argv[3], engine="spark")
result = run(defs, dagster.DagsterInstance.ephemeral(), 1, checks=["row_count"])
print(passed(result, "row_count"), pyspark.SparkContext._gateway)
"""
    assert python(code, source.name, source.masters, folder) == "{'2025-09-01': True} None\n"


def test_frames_pass_through_both_io_managers(source, folder, instance, spark, lazy):
    from pyspark.sql import DataFrame

    own = {"table": source.name, "key": "ts, id", "time_column": "ts"}

    @dg.asset(io_manager_key="kudu_io", metadata={"kudu": own}, partitions_def=DAYS)
    def raw() -> DataFrame:
        rows = support.events([1, 2]).to_pylist()
        return spark.createDataFrame(rows, "ts timestamp, id long, amount int, region string")

    @hdfs_asset(mode="overwrite", checks=Positive, partitions_def=DAYS, **BY_DAY)
    def events(raw: DataFrame) -> DataFrame:
        return raw.withColumn("amount", raw.amount * 2)

    @hdfs_asset(mode="append", partitions_def=DAYS, **BY_DAY)
    def europe(events: DataFrame) -> DataFrame:
        return events.where("region = 'EU'").drop("year", "month", "day")

    kudu_io = KuduIOManager(kudu=KuduResource(masters=source.masters), spark=lazy)
    resources = {"kudu_io": kudu_io, "hdfs_io": HdfsIOManager(base_path=folder, spark=lazy)}
    result = run(dg.Definitions([raw, events, europe], resources=resources), instance, 2)

    assert passed(result, "schema") == {sept(2): True}
    assert source.read().read_all().sort_by("id").to_pylist() == support.events([1, 2]).to_pylist()
    assert query(f"{folder}/europe", "SELECT count(*), sum(amount), max(id) FROM t") == [
        (5, 10, 2_000_008)
    ]


def test_a_spark_input_without_the_resource_says_what_to_set(source, folder, instance):
    from pyspark.sql import DataFrame

    @dg.asset(partitions_def=DAYS)
    def report(events: DataFrame) -> None: ...

    load(source, support.events([1]), [1])
    assert "spark_resource" in failure(run(export(source, folder, report), instance, 1))
