from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdfs_assets.errors import CastError, SchemaError, ScopeError
from hdfs_assets.partitions import routing
from hdfs_assets.partitions.filters import passing
from hdfs_assets.partitions.layout import Layout
from hdfs_assets.partitions.scope import Scope, Slice

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
ZONES = ["UTC", "Europe/Berlin", "America/Sao_Paulo", "Asia/Kathmandu", "Pacific/Kiritimati"]
YMD = ["year", "month", "day"]


@seeded
@given(
    st.lists(
        st.none()
        | st.datetimes(datetime(1880, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)),
        min_size=1,
    ),
    st.sampled_from(ZONES),
    st.integers(1, 4),
)
def test_each_row_goes_to_the_folder_of_its_wall_clock(times, zone, depth):
    rows = pa.table({"ts": pa.array(times, pa.timestamp("us", "UTC"))})
    layout = Layout.of(rows.schema, [*YMD, "hour"][:depth], "ts", None, zone)
    expected = Counter(
        (time.astimezone(ZoneInfo(zone)).timetuple() if time else (None,) * 4)[:depth]
        for time in times
    )
    assert routing.count(rows, layout) == expected


@pytest.mark.parametrize(("when", "hours"), [(date(2025, 3, 30), 23), (date(2025, 10, 26), 25)])
def test_days_of_23_and_25_hours_hold_every_row_once(when, hours):
    start = datetime(when.year, when.month, when.day - 1, tzinfo=UTC)
    rows = pa.table({"ts": [start + timedelta(hours=n) for n in range(72)]})
    layout = Layout.of(rows.schema, [*YMD, "hour"], "ts", None, "Europe/Berlin")
    scope = Scope.of(Slice(when, when + timedelta(days=1)), layout, rows.schema)
    counts = routing.count(rows, layout)
    assert sum(n for partition, n in counts.items() if scope.touches(partition)) == hours
    assert len(rows.filter(passing(rows, scope.filters()[0]))) == hours
    assert {tuple(part.values()) for part in scope.parts()} == {
        p for p in counts if scope.touches(p)
    }


@pytest.mark.parametrize(
    ("values", "time_format"),
    [
        ([date(2025, 9, 1), date(2025, 9, 2)], None),
        ([datetime(2025, 9, 1, 23, 59), datetime(2025, 9, 2)], None),
        ([20250901, 20250902], "yyyymmdd"),
        (["20250901", "20250902"], "yyyymmdd"),
        (["2025-09-01", "2025-09-02"], "yyyy-mm-dd"),
        ([1756763999, 1756764000], "epoch_seconds"),
        ([1756763999999, 1756764000000], "epoch_millis"),
        ([1756763999999999999, 1756764000000000000], "epoch_nanos"),
    ],
)
def test_every_kind_of_time_column_gives_the_same_days(values, time_format):
    rows = pa.table({"t": values})
    layout = Layout.of(rows.schema, YMD, "t", time_format, "Europe/Berlin")
    assert routing.count(rows, layout) == {(2025, 9, 1): 1, (2025, 9, 2): 1}
    [filters] = Scope.of_partition(layout, (2025, 9, 2)).filters()
    assert passing(rows, filters).to_pylist() == [False, True]


def test_the_first_and_last_day_of_the_calendar_have_folders():
    rows = pa.table({"ts": [datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)]})
    assert routing.count(rows, Layout.of(rows.schema, YMD, "ts")) == {
        (1, 1, 1): 1,
        (9999, 12, 31): 1,
    }


def test_a_time_column_of_the_wrong_type_or_value_is_named():
    rows = pa.table({"t": [20250901, 20250230]})
    with pytest.raises(SchemaError, match="'t' is of type int64"):
        Layout.of(rows.schema, YMD, "t")
    with pytest.raises(CastError, match="row 1: 20250230"):
        routing.count(rows, Layout.of(rows.schema, YMD, "t", "yyyymmdd"))


bounds = st.none() | st.dates(date(2023, 12, 1), date(2026, 2, 1))
DAYS = [date(2023, 11, 1) + timedelta(days=n) for n in range(900)]


@seeded
@given(bounds, bounds)
def test_a_window_on_year_month_and_day_columns_selects_each_of_its_days_once(start, end):
    rows = pa.table({name: [getattr(day, name) for day in DAYS] for name in YMD} | {"n": DAYS})
    layout = Layout.of(rows.schema, YMD)
    if start and end and start >= end:
        with pytest.raises(ScopeError):
            Scope.of(Slice(start, end), layout, rows.schema)
        return
    lists = Scope.of(Slice(start, end), layout, rows.schema).filters()
    found = [
        d
        for each in lists
        for d in (rows.filter(passing(rows, each)) if each else rows)["n"].to_pylist()
    ]
    assert sorted(found) == [day for day in DAYS if (start or date.min) <= day < (end or date.max)]
