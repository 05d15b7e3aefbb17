"""What is in a table's folders. Folders are matched by the value that their names spell."""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from hdfs_assets.commit.receipt import RECEIPT, Receipt, load
from hdfs_assets.errors import SchemaError
from hdfs_assets.fs.base import FileSystem, Status
from hdfs_assets.partitions import names
from hdfs_assets.partitions.layout import Layout, Partition, sort_key
from hdfs_assets.partitions.scope import Scope
from hdfs_assets.threads import parallel


@dataclass(frozen=True)
class Held:
    """What one partition holds. It has several folders if it is spelled in several ways."""

    partition: Partition
    folders: tuple[str, ...]
    files: dict[str, int]  # sizes of the data files, by their paths in the table
    flagged: bool  # it has a _SUCCESS, ours or not
    receipt: Receipt | None

    @classmethod
    def nothing(cls, partition: Partition) -> "Held":
        return cls(partition, (), {}, False, None)

    @property
    def exists(self) -> bool:
        """Whether anything was written here, if only that there are no rows."""
        return bool(self.files or self.flagged)

    @property
    def vouched_for(self) -> bool:
        """Whether the receipt speaks for exactly the files that are there."""
        if self.receipt is None:
            return False
        folder = self.folders[0]
        return self.files == {posixpath.join(folder, f.name): f.size for f in self.receipt.files}

    @property
    def rows(self) -> int | None:
        """None where no receipt can tell."""
        return self.receipt.rows if self.receipt and self.vouched_for else None

    @property
    def has_data(self) -> bool:
        return bool(self.files if self.rows is None else self.rows)

    @property
    def sealed(self) -> bool:
        return bool(self.receipt and self.receipt.sealed)


class Folders:
    """Lists only the folders that it must, and each of them once."""

    def __init__(self, fs: FileSystem, root: str, layout: Layout) -> None:
        self.fs, self.root, self.layout = fs, root, layout
        self._listed: dict[str, list[Status]] = {}
        self._parsed: dict[str, dict[Any, list[str]]] = {}

    def children(self, folder: str) -> list[Status]:
        if folder not in self._listed:
            self._listed[folder] = self.fs.children(f"{self.root}/{folder}".rstrip("/"))
        return self._listed[folder]

    def _subfolders(self, folder: str, depth: int) -> dict[Any, list[str]]:
        if folder not in self._parsed:
            field = self.layout.fields[depth]
            by_value: dict[Any, list[str]] = {}
            for status in self.children(folder):
                if names.is_hidden(status.name):
                    continue
                path = posixpath.join(folder, status.name)
                column, text = names.split(status.name) or ("", "")
                if not status.is_folder or column.lower() != field.name.lower():
                    raise self._stray(path)
                try:
                    by_value.setdefault(names.parse(text, field.type), []).append(path)
                except ValueError:
                    raise SchemaError(
                        f"{self.fs.url(self.root)}/{path} is no value of type {field.type}."
                    ) from None
            self._parsed[folder] = by_value
        return self._parsed[folder]

    def _stray(self, path: str) -> SchemaError:
        return SchemaError(
            f"{self.fs.url(self.root)}/{path} doesn't belong in a table partitioned by "
            f"{self.layout.columns or 'nothing'}. Move it away, or correct partition_by."
        )

    def _spellings(self, partition: Partition) -> list[str]:
        if not partition:
            return [""]
        return [
            folder
            for parent in self._spellings(partition[:-1])
            for folder in self._subfolders(parent, len(partition) - 1).get(partition[-1], [])
        ]

    def folder_for(self, partition: Partition, *, padded: bool) -> str:
        """Where a partition is, or goes. At each level a spelling that is there wins."""
        if existing := self._spellings(partition):
            return existing[0]
        name = names.folder_name(
            self.layout.fields[len(partition) - 1], partition[-1], padded=padded
        )
        return posixpath.join(self.folder_for(partition[:-1], padded=padded), name)

    def within(self, scopes: Sequence[Scope]) -> list[Partition]:
        """The partitions that have a folder and that any of the scopes touches."""
        level: dict[Partition, Sequence[Scope]] = {(): scopes} if scopes else {}
        for depth in range(len(self.layout.fields)):
            parents = [(prefix, folder) for prefix in level for folder in self._spellings(prefix)]
            parallel(self.children, [folder for _, folder in parents], self.fs.overlap)
            level = {
                (*prefix, value): touching
                for prefix, folder in parents
                for value in self._subfolders(folder, depth)
                if (touching := [s for s in level[prefix] if s.touches((*prefix, value))])
            }
        return sorted(level, key=sort_key)

    def held(self, partitions: Iterable[Partition], *, receipts: bool = True) -> list[Held]:
        found = [(partition, self._spellings(partition)) for partition in partitions]
        return parallel(lambda pair: self._held(*pair, receipts), found, self.fs.overlap)

    def _held(self, partition: Partition, folders: list[str], receipts: bool) -> Held:
        files: dict[str, int] = {}
        flagged, found = [], {}
        for folder in folders:
            for status in self.children(folder):
                path = posixpath.join(folder, status.name)
                if status.name == RECEIPT:
                    flagged.append(folder)
                    if receipts and status.size:
                        found[folder] = load(Receipt, self.fs, f"{self.root}/{path}")
                elif not names.is_hidden(status.name):
                    if status.is_folder:
                        raise self._stray(path)
                    files[path] = status.size
        folders = sorted(folders, key=lambda folder: found.get(folder) is None)  # ours first
        receipt = found.get(folders[0]) if folders else None
        return Held(partition, tuple(folders), files, bool(flagged), receipt)
