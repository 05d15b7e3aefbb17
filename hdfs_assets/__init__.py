"""Apache Kudu tables as checked, partitioned Dagster assets on HDFS."""
