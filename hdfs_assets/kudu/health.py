"""What Kudu's masters know about a table's servers and size. No row is read."""

from hdfs_assets.kudu.java import JavaHandle


def tablet_servers(handle: JavaHandle) -> list[str]:
    """The addresses of all that hold a replica."""
    with handle.calling("find the tablets of"):
        tokens = handle.builder(()).includeTableMetadata(False).build()
        replicas = (replica for token in tokens for replica in token.getTablet().getReplicas())
        return sorted({f"{one.getRpcHost()}:{one.getRpcPort()}" for one in replicas})


def live_rows(handle: JavaHandle) -> int:
    """This lags by some seconds, and is 0 where Kudu keeps no count."""
    with handle.calling("measure"):
        return max(0, int(handle.table.getTableStatistics().getLiveRowCount()))
