"""Generated card payments, for the demo and the benchmark."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

FIRST_DAY = datetime(2025, 9, 1, tzinfo=UTC)
CURRENCIES = ["EUR", "USD", "GBP", "CHF", "JPY"]
STATUSES = ["settled", "pending", "refunded", "declined"]
SCHEMA = pa.schema(
    [
        pa.field("event_ts", pa.timestamp("us", "UTC"), nullable=False),
        pa.field("txn_id", pa.string(), nullable=False),
        pa.field("account_id", pa.int64(), nullable=False),
        pa.field("amount", pa.decimal128(18, 2), nullable=False),
        pa.field("currency", pa.string(), nullable=False),
        pa.field("channel", pa.string()),
        pa.field("status", pa.string()),
        pa.field("fx_rate", pa.float64()),
        pa.field("merchant_id", pa.int32()),
        pa.field("is_flagged", pa.bool_()),
        pa.field("note", pa.string()),
    ]
)


def payments(day: int, rows: int, seed: int = 0) -> pa.Table:
    """One day's payments in time order, always the same ones. Day 0 is 1 September 2025.

    Example:
        source.write(payments(0, 10_000), **partitioning(days=7))
    """
    random = np.random.default_rng([day, seed])
    start = int((FIRST_DAY + timedelta(days=day)).timestamp()) * 10**6

    def any_of(words: list[str], mask: Any = None) -> pa.Array:
        return pa.array(words).take(pa.array(random.integers(0, len(words), rows), mask=mask))

    ids = pa.array(random.integers(10**14, 10**15, rows)).cast(pa.string())
    cents = pa.array(random.lognormal(8, 1.2, rows).astype(np.int64) + 1)
    columns = [
        pa.array(start + np.sort(random.integers(0, 86_400 * 10**6, rows))),
        pc.binary_join_element_wise("T", ids, ""),
        pa.array(random.integers(1, 2_000_000, rows)),
        cents.cast(pa.decimal128(19)).cast(pa.decimal128(18)).view(pa.decimal128(18, 2)),
        any_of(CURRENCIES),
        any_of(["pos", "web", "app", "atm"]),
        any_of(STATUSES),
        pa.array(random.uniform(0.5, 1.5, rows).round(6)),
        pa.array(random.integers(1, 50_000, rows)),
        pa.array(random.random(rows) < 0.02),
        any_of(
            [f"Disputed by the cardholder, case {n}" for n in range(1000)],
            random.random(rows) > 0.05,
        ),
    ]
    return pa.table(columns, names=SCHEMA.names).cast(SCHEMA)


def partitioning(days: int, buckets: int = 4) -> dict[str, Any]:
    """Arguments of `KuduTable.write` for a table with hash buckets by daily ranges."""
    bounds = [FIRST_DAY + timedelta(days=day) for day in range(days + 1)]
    return {
        "key": ["event_ts", "txn_id"],
        "hash_by": "txn_id",
        "hash_buckets": buckets,
        "range_by": "event_ts",
        "ranges": list(pairwise(bounds)),
    }
