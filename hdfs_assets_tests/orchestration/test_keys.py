"""Every kind of partitions, against real tables."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import dagster as dg
import pyarrow as pa
import pytest

from hdfs_assets.errors import ConfigError, ScopeError
from hdfs_assets_tests.orchestration.runs import DAILY, export, failure, made, row_counts, run, sept
from hdfs_assets_tests.support import day, events, files_of, load, query, rows_by_day

REGIONS = {"type": "static", "partition_keys": ["EU", "US"]}
BY_REGION = {"partition_by": "region", "time_column": None}


def half_hours(source, first, hours):
    times = [first + timedelta(minutes=30 * n) for n in range(2 * hours)]
    source.write(pa.table({"ts": pa.array(times, pa.timestamp("us", "UTC"))}), key="ts")


def test_a_region_by_date_range_writes_only_its_own_keys(source, folder, instance):
    load(source, events([1, 2, 3]), [1, 2, 3])
    both = {"type": "multi", "dimensions": {"date": DAILY, "region": REGIONS}}
    defs = export(source, folder, partitions_def=both, partition_by="year, month, day, region")
    assert len(made(run(defs, instance, "2025-09-01|EU", "2025-09-03|US"))) == 6
    source.write(events([1, 2, 3], amount=2))

    result = run(defs, instance, "2025-09-02|US", "2025-09-03|US")

    assert row_counts(result) == {"2025-09-02|US": 5, "2025-09-03|US": 5}
    changed = query(folder, "SELECT DISTINCT day::INT, region FROM t WHERE amount = 2 ORDER BY 1")
    assert changed == [(2, "US"), (3, "US")]
    assert rows_by_day(folder) == {1: 10, 2: 10, 3: 10}


@pytest.mark.parametrize(("short_or_long", "hours"), [("2025-03-30", 23), ("2025-10-26", 25)])
def test_days_of_23_and_25_hours_hold_every_row_once(
    source, folder, instance, short_or_long, hours
):
    middle = date.fromisoformat(short_or_long)
    before, after = middle - timedelta(days=1), middle + timedelta(days=1)
    half_hours(source, datetime(2025, middle.month, middle.day - 2, tzinfo=UTC), 24 * 5)
    berlin = {"type": "daily", "start_date": "2025-01-01", "timezone": "Europe/Berlin"}
    defs = export(source, folder, partitions_def=berlin)

    result = run(defs, instance, str(before), str(after))

    assert row_counts(result) == {str(before): 48, str(middle): 2 * hours, str(after): 48}
    total = 96 + 2 * hours
    assert query(folder, "SELECT count(*), count(DISTINCT ts) FROM t") == [(total, total)]


def test_both_keys_of_a_repeated_hour_export_their_shared_folder(source, folder, instance):
    half_hours(source, datetime(2025, 10, 25, 22, tzinfo=UTC), 6)
    hourly = dg.HourlyPartitionsDefinition("2025-10-26-00:00", timezone="Europe/Berlin")
    keys = hourly.get_partition_keys()[:6]
    defs = export(source, folder, partitions_def=hourly, partition_by="year, month, day, hour")

    assert run(defs, instance, keys[0], keys[-1]).success
    assert row_counts(run(defs, instance, keys[3])) == {keys[3]: 4}
    found = query(folder, "SELECT hour::INT, count(*) FROM t GROUP BY 1 ORDER BY 1")
    assert found == [(0, 2), (1, 2), (2, 4), (3, 2), (4, 2)]


def test_a_monthly_key_covers_its_daily_folders(source, folder, instance):
    load(source, events([1, 30, 31]), [1, 30, 31])
    defs = export(source, folder, partitions_def={"type": "monthly", "start_date": "2025-09-01"})
    assert row_counts(run(defs, instance, "2025-09-01")) == {"2025-09-01": 20}
    assert rows_by_day(folder) == {1: 10, 30: 10}


def test_static_and_dynamic_keys_select_their_values(source, folder, instance):
    load(source, events([1], rows=5), [1])
    defs = export(source, folder, partitions_def=REGIONS, key_column="region", **BY_REGION)
    assert row_counts(run(defs, instance, "US")) == {"US": 2}

    instance.add_dynamic_partitions("regions", ["EU"])
    dynamic = {"type": "dynamic", "name": "regions"}
    defs = export(source, folder, partitions_def=dynamic, key_column="region", **BY_REGION)
    assert row_counts(run(defs, instance, "EU")) == {"EU": 3}
    found = query(folder, "SELECT region, count(*) FROM t GROUP BY 1 ORDER BY 1")
    assert found == [("EU", 3), ("US", 2)]


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"ts": [day(n).date() for n in (1, 2, 3)]}, {}),
        ({"ts": [20250901, 20250902, 20250903]}, {"time_format": "yyyymmdd"}),
        ({"ts": [int(day(n).timestamp()) for n in (1, 2, 3)]}, {"time_format": "epoch_seconds"}),
        ({"year": [2025] * 3, "month": [9] * 3, "day": [1, 2, 3]}, {"time_column": None}),
    ],
)
def test_time_can_be_held_in_any_usual_way(source, folder, instance, columns, settings):
    source.write(pa.table(columns | {"n": [1, 2, 3]}), key=list(columns))
    assert run(export(source, folder, **settings), instance, 2).success
    assert query(folder, "SELECT day::INT, n FROM t") == [(2, 2)]


def test_table_and_path_can_follow_a_static_key(source, folder, instance):
    for name, rows in (("EU", 3), ("US", 4)):
        load(replace(source, name=f"{source.name}_{name}"), events([1], rows), [1])
    follows = {"table": f"{source.name}_{{partition_key}}", "partitions_def": REGIONS}
    defs = export(source, f"{folder}/{{partition_key}}", **follows, partition_by=None)

    assert row_counts(run(defs, instance, "EU", "US")) == {"EU": 3, "US": 4}
    assert len(query(f"{folder}/US")) == 4


def test_a_table_for_each_day_goes_into_one_and_a_missing_one_fails_alone(source, folder, instance):
    for number in (1, 5):
        load(replace(source, name=f"{source.name}_2025090{number}"), events([number]), [number])
    result = run(export(source, folder, table=f"{source.name}_%Y%m%d"), instance, 1, 5)
    assert row_counts(result) == {sept(1): 10, sept(5): 10}
    assert "3 of 5 partitions failed" in failure(result)


def test_a_key_can_not_climb_out_of_its_path(source, tmp_path, instance):
    follows = {"table": f"{source.name}{{partition_key}}", "partition_by": None}
    load(replace(source, name=f"{source.name}.."), events([1]), [1])
    dots = dg.StaticPartitionsDefinition([".."])
    defs = export(source, f"{tmp_path}/a/b/{{partition_key}}", partitions_def=dots, **follows)
    assert "can't be part of" in failure(run(defs, instance, ".."))
    assert files_of(str(tmp_path)) == {}


@pytest.mark.parametrize(
    "settings",
    [
        {"partitions_def": {"type": "hourly", "start_date": "2025-09-01-00:00"}},
        {"partition_by": "year, month"},
        {"partition_by": None},
        {"partition_by": "year, month", "mode": "ignore"},
        {"timezone": "Asia/Tokyo"},
        {"timezone": "Europe/London", "partitions_def": DAILY | {"start_date": "2025-01-01"}},
        {"partitions_def": REGIONS, "key_column": "region"},
        {"mode": "overwrite_table"},
    ],
)
def test_keys_that_cover_part_of_a_folder_are_refused_at_load(source, folder, settings):
    with pytest.raises(ScopeError, match="partitions_def"):
        export(source, folder, **settings)
    export(source, folder, **settings | {"mode": "append"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"partitions_def": REGIONS}, "Set key_column"),
        ({"partitions_def": REGIONS, "table": "t_{partition_key}"}, "replace each other's rows"),
        ({"partitions_def": None, "table": "t_{partition_key}"}, "needs partitions_def"),
        ({"key_column": "region"}, "key_column needs"),
    ],
)
def test_keys_that_name_no_rows_are_refused_at_load(source, folder, settings, message):
    with pytest.raises(ConfigError, match=message):
        export(source, folder, **settings)
