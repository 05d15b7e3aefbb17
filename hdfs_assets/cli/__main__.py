from hdfs_assets.cli import run

run()
