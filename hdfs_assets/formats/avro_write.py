"""Rows to an Avro container file.

polars-avro encodes the blocks and we compress them, since its checksum for Snappy takes longer
than all of the encoding.
"""

import io
import re
import zlib
from collections.abc import Callable

import pyarrow as pa

from hdfs_assets.formats.base import Sink
from hdfs_assets.schema.batches import slices

MAGIC = b"Obj\x01"
SYNC_BYTES = 16
# Each codec's name in the file, and the pieces that it makes of a block.
CODECS: dict[str, tuple[bytes, Callable[[memoryview], list[bytes | memoryview]]]] = {
    "snappy": (b"snappy", lambda rows: [pa.compress(rows, "snappy"), zlib.crc32(rows).to_bytes(4)]),
    "deflate": (b"deflate", lambda rows: [zlib.compress(rows, wbits=-zlib.MAX_WBITS)]),
    "zstd": (b"zstandard", lambda rows: [pa.compress(rows, "zstd")]),
    "none": (b"null", lambda rows: [rows]),
}
_BLOCK_BYTES = 1 << 20
_COUNT_AND_SIZE = re.compile(rb"([\x80-\xff]*[\x00-\x7f])[\x80-\xff]*[\x00-\x7f]")


class Writer:
    def __init__(self, sink: Sink, schema: pa.Schema, compression: str) -> None:
        self._sink, (name, self._compress) = sink, CODECS[compression]
        header, self._marker = _encoded(pa.Table.from_batches([], schema))
        codec = _sized(b"avro.codec")
        metadata = (
            header[0].removeprefix(MAGIC).replace(codec + _sized(b"null"), codec + _sized(name))
        )
        # Without a version of 3.1 or later, Spark refuses dates before 1582.
        version = _long(1) + _sized(b"org.apache.spark.version") + _sized(b"3.5.0")
        sink.write(MAGIC + version + metadata + self._marker)

    def write(self, table: pa.Table) -> None:
        # Each batch becomes a block, which readers hold whole and split files at.
        for part in slices(table, _BLOCK_BYTES):
            (_, *blocks), _ = _encoded(part)
            for block in blocks:
                head = _COUNT_AND_SIZE.match(block)
                assert head
                if head[1] == _long(0):  # Java's reader would take it for the end of the file
                    continue
                pieces = self._compress(memoryview(block)[head.end() :])
                size = _long(sum(map(len, pieces)))
                self._sink.write(b"".join([head[1], size, *pieces, self._marker]))

    def close(self) -> None:
        """Nothing is held back: each block ends in the marker."""


def _encoded(table: pa.Table) -> tuple[list[bytes], bytes]:
    """The header and blocks of a plain file with these rows, and the marker that ends each."""
    from polars_avro._avro_rs import AvroBuffSink

    file = io.BytesIO()
    encoder = AvroBuffSink(file, table.slice(0, 0), None)
    encoder.write(table)
    encoder.close()
    data = file.getvalue()
    return data.split(data[-SYNC_BYTES:])[:-1], data[-SYNC_BYTES:]


def _long(value: int) -> bytes:
    """A number that isn't negative, in Avro's zigzag form: doubled, and seven bits to a byte."""
    value, data = 2 * value, bytearray()
    while value >= 0x80:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*data, value])


def _sized(data: bytes) -> bytes:
    return _long(len(data)) + data
