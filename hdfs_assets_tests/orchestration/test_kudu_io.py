import dagster as dg
import polars as pl
import pyarrow as pa

from hdfs_assets import KuduIOManager, KuduResource
from hdfs_assets_tests import support
from hdfs_assets_tests.orchestration.runs import failure, made, run


def in_kudu(source, *assets):
    kudu = KuduResource(masters=source.masters)
    return dg.Definitions(assets, resources={"kudu_io": KuduIOManager(kudu=kudu), "kudu": kudu})


def test_an_asset_is_stored_in_a_new_table_and_compared_with_an_old_one(source, instance):
    frames = [pl.DataFrame(support.events([1])), pa.table({"id": [1], "colour": ["red"]})]
    own = {"table": source.name, "key": "id", "hash_by": "id", "hash_buckets": 2}

    @dg.asset(io_manager_key="kudu_io", metadata={"kudu": own})
    def events():
        return frames.pop(0)

    defs = in_kudu(source, events)
    assert made(run(defs, instance))[None]["rows_written"] == 10
    assert "colour" in failure(run(defs, instance))
    assert sorted(source.read().read_all()["id"].to_pylist()) == list(range(1_000_000, 1_000_010))


def test_a_source_loads_only_the_partitions_rows_in_its_zone(source, instance):
    seen = []
    support.load(source, support.events([1, 2, 3], rows=80), [1, 2, 3])
    tokyo = dg.DailyPartitionsDefinition("2025-09-01", timezone="Asia/Tokyo")
    own = {"table": source.name, "time_column": "ts", "filters": [["region", "=", "EU"]]}
    events = dg.AssetSpec("events", partitions_def=tokyo, metadata={"kudu": own})

    @dg.asset(partitions_def=tokyo)
    def report(events: pl.LazyFrame, kudu: KuduResource) -> None:
        seen.append(sorted(events.collect()["id"]))
        seen.append(kudu.table(source.name, columns="id").read().read_all().shape)

    assert run(in_kudu(source, events.with_io_manager_key("kudu_io"), report), instance, 2).success

    rows = support.events([1, 2, 3], rows=80).to_pylist()
    inside = [r for r in rows if support.day(1, 15) <= r["ts"] < support.day(2, 15)]
    assert seen == [[row["id"] for row in inside if row["region"] == "EU"], (240, 1)]
