"""Odd but real uses, which must give the right rows or an error that says why not."""

import uuid
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hdfs_assets import HdfsTable
from hdfs_assets.errors import ConfigError, DataError, ExistsError, SchemaError, ScopeError
from hdfs_assets_tests.support import daily, day, events, files_of


def test_a_pandas_date_column_works_in_windows(folder):
    frame = pd.DataFrame({"date": pd.to_datetime(["2025-09-01", "2025-09-02"]), "n": [1, 2]})
    table = HdfsTable(folder, partition_by="date")
    assert len(table.write(frame, mode="overwrite", start=day(1), end=day(4)).written) == 3
    assert table.read("n", start=day(2)).read_all()["n"].to_pylist() == [2]


def test_a_window_on_a_month_that_is_no_month_is_refused(folder):
    table = HdfsTable(folder, partition_by="year, month")
    table.write(pa.table({"year": [2025], "month": [202509], "n": [1]}), mode="append")
    with pytest.raises(ScopeError, match="month=202509 is no period"):
        table.read(start=day(1))


def test_bounds_are_read_in_the_readers_zone_unless_the_folders_have_one(tmp_path):
    HdfsTable(tmp_path / "flat").write(events([1, 2], 100), mode="append")
    tokyo = HdfsTable(tmp_path / "flat", time_column="ts", timezone=ZoneInfo("Asia/Tokyo"))
    assert len(tokyo.read(start="2025-09-02").read_all()) == 132
    daily(tmp_path / "hours", partition_by="hour").write(events([1]), mode="append")
    with pytest.raises(SchemaError, match="has timezone 'UTC'"):
        daily(tmp_path / "hours", partition_by="hour", timezone="Asia/Tokyo").write(
            events([1]), mode="append"
        )


def test_one_named_file_removes_nothing_else_of_its_folder(tmp_path):
    (tmp_path / "_notes.txt").write_text("mine")
    table = HdfsTable(tmp_path, file_name="tuesday.csv")
    table.write(events([1]), mode="error_if_exists")
    assert (tmp_path / "tuesday.csv").read_text().startswith("ts,id,amount,region")
    (tmp_path / "monday.csv").write_text("mine")
    with pytest.raises(ExistsError, match=r"also holds monday\.csv"):
        table.write(events([1]), mode="overwrite")
    assert sorted(files_of(str(tmp_path))) == [
        "_SUCCESS",
        "_notes.txt",
        "monday.csv",
        "tuesday.csv",
    ]


def test_a_write_can_not_make_another_programs_folders_unreadable(folder):
    Path(folder, "year=2024/store=A1").mkdir(parents=True)
    pq.write_table(pa.table({"n": [1]}), f"{folder}/year=2024/store=A1/0.parquet")
    with pytest.raises(SchemaError, match="store=A1"):
        HdfsTable(folder).write(pa.table({"n": [2], "year": [2025], "store": [1]}), mode="append")


def test_a_delta_table_is_not_taken_for_plain_parquet(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    pq.write_table(events([1]), tmp_path / "0.parquet")
    with pytest.raises(DataError, match="_delta_log"):
        HdfsTable(tmp_path).read()


def test_nothing_to_verify_proves_nothing(folder):
    daily(folder).write(events([1]), mode="append", write_id=uuid.uuid4())
    assert not daily(folder).verify(start="2030-01-01")


@pytest.mark.parametrize(
    "wrong", [{"where": "region='EU'"}, {"start": pd.NaT}, {"data": pd.Series([1])}]
)
def test_arguments_of_the_wrong_kind_are_named(folder, wrong):
    with pytest.raises(ConfigError):
        daily(folder).write(**{"data": events([1]), "mode": "append"} | wrong)
