"""What every payment must satisfy before it is published."""

import pandera.polars as pa
import polars as pl


class FactTxn(pa.DataFrameModel):
    account_id: pl.Int64 = pa.Field(gt=0)
    currency: pl.String = pa.Field(isin=["EUR", "USD", "GBP", "CHF", "JPY"])
    fx_rate: pl.Float64 = pa.Field(gt=0, lt=1000, nullable=True)
