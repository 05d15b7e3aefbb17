"""A range of keys in one run, in chunks that are reported as each one ends."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence

from hdfs_assets.errors import DataError, ExistsError, HdfsAssetsError, NotFoundError, ScopeError
from hdfs_assets.orchestration.keys import Key
from hdfs_assets.orchestration.outcomes import Done, Failed
from hdfs_assets.orchestration.plan import Export

log = logging.getLogger(__name__)

# An export has a fixed cost, which small partitions should share and large ones needn't.
CHUNK_SECONDS = 10
MAX_CHUNK = 64
MAX_GROWTH = 8
MAX_ERRORS_IN_A_ROW = 3


def in_chunks(
    export: Export, keys: Sequence[Key], work: Callable[[Sequence[Key]], list[Done | Failed]]
) -> Iterator[list[Done | Failed]]:
    """A bad key fails alone. A fault that isn't any key's, such as a dead server, ends it all."""
    at, size, errors = 0, 1, 0
    while at < len(keys):
        chunk = keys[at : at + size]
        if any(map(export.alone, chunk)):
            chunk = chunk[:1]
        began = time.monotonic()
        try:
            outcomes, errors = work(chunk), 0
        except HdfsAssetsError as error:
            size = 1
            errors = 0 if _of_one_key(export, error) else errors + 1
            if errors >= MAX_ERRORS_IN_A_ROW:
                log.error("Giving up, with %s of %s partitions left", len(keys) - at, len(keys))
                raise
            if len(chunk) > 1:
                log.warning("Trying %s partitions one by one, after: %s", len(chunk), error)
                continue
            outcomes = [Failed.by(chunk[0], error)]
        else:
            growth = min(CHUNK_SECONDS / (time.monotonic() - began), MAX_GROWTH)
            size = max(1, min(int(len(chunk) * growth), MAX_CHUNK))
        at += len(chunk)
        yield outcomes
        if len(keys) > 1:
            log.info("%s of %s partitions done, up to %s", at, len(keys), chunk[-1].name)


def _of_one_key(export: Export, error: HdfsAssetsError) -> bool:
    missing = export.follows_key and isinstance(error, NotFoundError)
    return missing or isinstance(error, DataError | ExistsError | ScopeError)
