"""The checks that every timed export runs: nullability, a range, and a set of values."""

import pandera.polars as pandera
import polars as pl

CURRENCIES = ["EUR", "USD", "GBP", "CHF", "JPY"]
PAYMENTS = pandera.DataFrameSchema(
    {
        "txn_id": pandera.Column(pl.String, nullable=False),
        "account_id": pandera.Column(pl.Int64, pandera.Check.in_range(1, 10**7)),
        "currency": pandera.Column(pl.String, pandera.Check.isin(CURRENCIES)),
    }
)
