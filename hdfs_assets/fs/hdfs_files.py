"""Open files on HDFS."""

import asyncio
import io
import os
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from hdfs_native import AsyncFileWriter, FileReader

from hdfs_assets.errors import HdfsAssetsError, UnavailableError
from hdfs_assets.fs.connection import PAUSE_SECONDS, Session
from hdfs_assets.fs.failures import CutOffError

T = TypeVar("T")

_WRITE_BYTES = 4 << 20
_READ_BYTES = 16 << 20
_SMALL_FILE_BYTES = 4 << 20


_loops = threading.local()


def awaited(call: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Files are written through the asynchronous client, because only its close can be hurried.
    Nor has it a finalizer that would close a file that we gave up on.
    """
    if not hasattr(_loops, "loop"):
        _loops.loop = asyncio.new_event_loop()

    async def run() -> T:
        return await call(*args)

    loop: asyncio.AbstractEventLoop = _loops.loop
    return loop.run_until_complete(run())


class HdfsOutput:
    def __init__(self, session: Session, path: str, writer: AsyncFileWriter) -> None:
        self._session, self._path = session, path
        self._writer = writer
        self._pending: list[bytes] = []
        self._pending_bytes = self._size = 0
        self._failed = self._hurried = False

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
        size = self._size + len(data)
        try:
            if data:
                self._session.once(f"write {self._path}", awaited, self._writer.write, data)
        except CutOffError:
            self._session.call(f"write {self._path}", self._resume, data)
        self._failed, self._size = False, size

    def _resume(self, data: bytes) -> None:
        """A request for the next block was cut off, and the writer has forgotten the last one."""
        kept = self._recovered(self._size, self._size + len(data))
        self._writer = awaited(self._session.writing.append, self._path)
        awaited(self._writer.write, data[kept - self._size :])

    def _recovered(self, least: int, most: int) -> int:
        """Have the NameNode close the file with what the DataNodes hold, and give its length."""
        session, what = self._session, f"close {self._path}"
        deadline = time.monotonic() + session.connection.timeout_s
        while not self._closed_by_namenode():
            if time.monotonic() > deadline:
                raise UnavailableError(f"HDFS could not {what} after a broken call. Try again.")
            time.sleep(PAUSE_SECONDS)
        length = session.call(what, session.client.get_file_info, self._path).length
        if not least <= length <= most:
            raise UnavailableError(f"{self._path} lost bytes in a broken call. Try again.")
        return length

    def _closed_by_namenode(self) -> bool:
        session = self._session
        with suppress(FileExistsError):  # its last block isn't reported yet
            return session.call(f"close {self._path}", session.client.recover_lease, self._path)
        return False

    def close(self) -> None:
        """Return once the NameNode has closed the file."""
        self._send()
        try:
            self._session.once(f"close {self._path}", awaited, self._close)
        except (HdfsAssetsError, FileNotFoundError) as error:
            # A call that we cancelled may have closed it, and then the next one is refused.
            if not (self._hurried or isinstance(error, CutOffError)):
                raise
            self._recovered(self._size, self._size)

    async def _close(self) -> None:
        """If the DataNodes' report reaches the NameNode after the first `complete`, hdfs-native
        sleeps 0.5 s before the second. Once the length shows, the last block is committed and
        only that call is left, so cancel the sleep and make it now.
        """
        closing = asyncio.ensure_future(self._writer.close())
        for pause in (0.004, 0.004, 0.004, 0.008, 0.016, 0.032, 0.064, 0.128):
            await asyncio.wait([closing], timeout=pause)
            if closing.done() or not self._size:
                break
            with suppress(RuntimeError, OSError):
                found = await self._session.writing.get_file_info(self._path)
                if found.length == self._size and closing.cancel():
                    await asyncio.wait([closing])
                    closing, self._hurried = asyncio.ensure_future(self._writer.close()), True
        await closing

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
