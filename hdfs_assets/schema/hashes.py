"""Hashes of whole rows. They are comparable only within one process."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


def row_hashes(table: pa.Table, *seeds: int) -> list[Hashes]:
    """One hash of each row for each seed."""
    import polars as pl

    # Under plain names, since Polars takes some column names for patterns.
    frame = pl.DataFrame({str(at): pl.Series(column) for at, column in enumerate(table.columns)})
    return [frame.hash_rows(seed).to_numpy() for seed in seeds]
