"""The example's definitions. They take their servers from KUDU_MASTERS and HDFS_URL."""
