"""The ways in which a commit changes a partition, as entries of its draft."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from hdfs_assets.commit.area import KEPT_IN_ROOT
from hdfs_assets.commit.receipt import RECEIPT, Receipt
from hdfs_assets.commit.transaction import Draft
from hdfs_assets.errors import UnavailableError
from hdfs_assets.fs.base import write_bytes
from hdfs_assets.partitions.names import is_hidden
from hdfs_assets.table.definition import Definition
from hdfs_assets.table.files import StagedFile
from hdfs_assets.table.folders import Held


@dataclass(frozen=True)
class Changes:
    draft: Draft
    definition: Definition
    permission: int | None
    run_id: str | None = None

    def receipt(self, **fields: Any) -> Receipt:
        return Receipt(
            commit_id=self.draft.commit_id,
            run_id=self.run_id,
            written_at=datetime.now(UTC).isoformat(timespec="seconds"),
            table=self.definition.info,
            **fields,
        )

    def build(self, folder: str, files: Sequence[StagedFile], receipt: Receipt) -> None:
        """Gather a folder's new files and its receipt in the draft."""
        fs = self.draft.area.fs
        for file in files:
            target = self.draft.new(posixpath.join(folder, file.entry.name))
            fs.rename(file.path, target)
            if (found := fs.status(target)) and found.size != file.entry.size:
                raise UnavailableError(
                    f"{fs.url(file.path)} has {found.size:,} bytes of the {file.entry.size:,} "
                    "that were written, so nothing was published. Try again."
                )
        path = self.draft.new(posixpath.join(folder, RECEIPT))
        write_bytes(fs, path, receipt.to_bytes(), self.permission)

    def replace(
        self, held: Held, folder: str, files: Sequence[StagedFile], receipt: Receipt
    ) -> None:
        """Swap the partition's whole folder, and remove its other spellings."""
        draft = self.draft
        if not folder:
            self.build(folder, files, receipt)
            self.replace_root(keep_hidden=True)
            return
        draft.make_folder(folder, replacing=bool(held.folders))
        self.build(folder, files, receipt)
        for other in held.folders:
            if other != folder:
                draft.remove(other)

    def replace_root(self, *, keep_hidden: bool) -> None:
        """Swap the root's children for all that was built. Hadoop's .crc files always go."""
        draft, fs = self.draft, self.draft.area.fs
        old = {status.name for status in fs.children(draft.area.root)}.difference(KEPT_IN_ROOT)
        new = {status.name for status in fs.children(f"{draft.folder}/new")}
        for name in new:
            draft.put(name, replacing=name in old)
        for name in old - new:
            if not (keep_hidden and is_hidden(name)) or name.endswith(".crc"):
                draft.remove(name)

    def add(self, folder: str, files: Sequence[StagedFile], receipt: Receipt) -> None:
        """Put files beside those of an existing folder, and swap its receipt."""
        self.build(folder, files, receipt)
        for file in files:
            self.draft.put(posixpath.join(folder, file.entry.name), replacing=False)
        self.draft.put(posixpath.join(folder, RECEIPT), replacing=True)
