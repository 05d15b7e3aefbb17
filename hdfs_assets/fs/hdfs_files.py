"""Open files on HDFS."""

import io
import os
import threading
from concurrent.futures import wait
from contextlib import suppress

from hdfs_native import FileReader, FileWriter

from hdfs_assets.errors import HdfsAssetsError, UnavailableError
from hdfs_assets.fs.connection import Session
from hdfs_assets.threads import background

_WRITE_BYTES = 4 << 20
_READ_BYTES = 16 << 20
_SMALL_FILE_BYTES = 4 << 20


class HdfsOutput:
    def __init__(self, session: Session, path: str, writer: FileWriter) -> None:
        self._session, self._path = session, path
        # The raw writer: the wrapper's finalizer would close a file that we gave up on.
        self._writer = writer.inner
        writer.close = lambda: None  # type: ignore[method-assign]
        self._pending: list[bytes] = []
        self._pending_bytes = self._size = 0
        self._failed = False

    def write(self, data: bytes | memoryview, /) -> int:
        view = memoryview(data).cast("B")
        for start in range(0, len(view), _WRITE_BYTES):
            self._pending.append(bytes(view[start : start + _WRITE_BYTES]))
            self._pending_bytes += len(self._pending[-1])
            if self._pending_bytes >= _WRITE_BYTES // 4:
                self._send()
        return len(view)

    def _send(self) -> None:
        # After a failed write hdfs-native closes the file, cut short, without a word.
        if self._failed:
            raise UnavailableError(f"{self._path} is incomplete: an earlier write to it failed.")
        data, self._pending, self._pending_bytes = b"".join(self._pending), [], 0
        self._failed = True
        if data:
            self._session.call(f"write {self._path}", self._writer.write, data)
        self._failed = False
        self._size += len(data)

    def close(self) -> None:
        """Return once every DataNode has the whole file and the NameNode knows its length.

        If the DataNodes' own report to the NameNode comes a moment later, hdfs-native sleeps
        0.5 s before it gives up the lease. That goes on by itself, wherever the file has moved.
        """
        self._send()
        closing = background(self._writer.close)
        for pause in (0.004, 0.004, 0.008, 0.016, 0.032, 0.064, 0.128):
            if wait([closing], pause).done or not self._size:
                break
            with suppress(HdfsAssetsError, OSError):
                client = self._session.client
                if (
                    self._session.call("close", client.get_file_info, self._path, seconds=1).length
                    == self._size
                ):
                    # No daemon, so that the process doesn't exit with the lease.
                    threading.Thread(target=wait, args=([closing], 2), daemon=False).start()
                    return
        self._session.wait(f"close {self._path}", closing.result)

    def abandon(self) -> None:
        self._failed = True
        self._pending = []


class HdfsInput(io.RawIOBase):
    def __init__(self, session: Session, path: str, reader: FileReader) -> None:
        self._session, self._path, self._reader = session, path, reader
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, len(self._reader))[whence]
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        start, length = self._position, len(self._reader)
        end = length if size < 0 else min(length, start + size)
        self._position = max(start, end)
        return b"".join(
            self._session.call(
                f"read {self._path}", self._reader.read_range, at, min(_READ_BYTES, end - at)
            )
            for at in range(start, end, _READ_BYTES)
        )


def open_or_read(session: Session, path: str) -> FileReader | bytes:
    """A small file whole, in one round trip; of a large one, its reader."""
    reader = session.client.read(path)
    if len(reader) > _SMALL_FILE_BYTES:
        return reader
    return reader.read_range(0, len(reader)) if len(reader) else b""
