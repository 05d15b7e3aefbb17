"""Sealing partitions, so that no write can replace them, and unsealing them."""

from collections.abc import Sequence

from hdfs_assets.commit.area import Area
from hdfs_assets.commit.transaction import Draft, commit
from hdfs_assets.errors import ConflictError
from hdfs_assets.table.changes import Changes
from hdfs_assets.table.definition import Definition
from hdfs_assets.table.folders import Folders, Held
from hdfs_assets.table.settings import TableSettings


def set_seals(
    table: TableSettings, definition: Definition, seen: Sequence[Held], *, sealed: bool
) -> None:
    """One commit. Partitions are sealed only if they are still as they were seen."""
    area = Area.open(table.fs, table.root)

    def build(draft: Draft) -> None:
        changes = Changes(draft, definition, table.file_permission)
        now = Folders(area.fs, area.root, definition.layout).held(h.partition for h in seen)
        for before, held in zip(seen, now, strict=True):
            if sealed and held != before:
                raise ConflictError(
                    f"{table.url}/{before.folders[0]} changed meanwhile. Try again."
                )
            if held.receipt and held.sealed != sealed:
                changes.add(held.folders[0], [], held.receipt.model_copy(update={"sealed": sealed}))

    commit(area, build)
