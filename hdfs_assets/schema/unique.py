"""Finding repeated keys among more rows than fit in memory."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from hdfs_assets.schema.findings import MAX_SAMPLES, Failure, Findings, samples

ROWS_PER_PASS = 8_000_000

Hashes = NDArray[np.uint64]


def duplicates(
    read: Callable[[list[str]], Iterator[pa.Table]], key: list[str], rows: int
) -> Findings:
    """The rows whose key repeats an earlier row's. As in pandera, null equals null.

    Each pass keeps a share of the keys' hashes. Rows that share a hash are hashed again with
    another seed, so that a chance collision isn't reported.
    """
    findings = Findings()
    passes = -(-rows // ROWS_PER_PASS)
    for share in range(passes):
        hashes = (_hashes(table, 1) for table in read(key))
        suspects, count = _repeated(part[part % passes == share] for part in hashes)
        if count:
            repeated, count = _repeated(
                _hashes(table, 2)[np.isin(_hashes(table, 1), suspects)] for table in read(key)
            )
            findings += Findings(count, _examples(read(key), key, repeated[:MAX_SAMPLES]))
    return findings


def _hashes(table: pa.Table, seed: int) -> Hashes:
    frame = pl.DataFrame({str(at): pl.Series(column) for at, column in enumerate(table.columns)})
    return frame.hash_rows(seed).to_numpy()


def _repeated(parts: Iterable[Hashes]) -> tuple[Hashes, int]:
    """The hashes that occur more than once, and the number of repeats."""
    kept, total = [np.empty(0, np.uint64)], 0
    for part in parts:
        total += len(part)
        # Two copies show a repeat; keeping more would let one common key fill memory.
        part = np.sort(part)
        kept += [part[:2], part[2:][part[2:] != part[:-2]]]
    hashes = np.concatenate(kept)
    kept.clear()
    hashes.sort()
    repeats = hashes[1:][hashes[1:] == hashes[:-1]]
    return np.unique(repeats), total - (len(hashes) - len(repeats))


def _examples(tables: Iterator[pa.Table], key: list[str], wanted: Hashes) -> tuple[Failure, ...]:
    found: tuple[Failure, ...] = ()
    seen: set[int] = set()
    first_row = 0
    for table in tables:
        hashes, repeats = _hashes(table, 2), []
        for row in np.flatnonzero(np.isin(hashes, wanted))[: 2 * MAX_SAMPLES].tolist():
            if int(hashes[row]) in seen:
                repeats.append(row)
            seen.add(int(hashes[row]))
        found += samples(table, repeats, key, "unique", first_row)
        if len(found) >= MAX_SAMPLES:
            break
        first_row += table.num_rows
    return found[:MAX_SAMPLES]
